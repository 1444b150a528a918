"""The subgroups of `--by`: the levels or declared bins that have patients in both arms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fedcd.estimation.arms import Arms
from fedcd.estimation.cohort import Cohort, answer
from fedcd.estimation.design import Subgroups
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Variable
from fedcd.study.text import quoted, toml_key
from fedcd.sums.estimation.arm_tables import ConditionCounts
from fedcd.sums.estimation.predictors import Condition

_LEAST_IN_AN_ARM, _MOST_SUBGROUPS = 5, 50


def grouping(cohort: Cohort, place: int) -> Variable:
    """A categorical variable as it is, or a measurement in the bins that the study gives it."""
    variable = cohort.variables[place]
    spec = cohort.study.spec(variable.name)
    if not variable.continuous:
        return variable
    if not isinstance(spec.bins, tuple):
        raise InputError(
            f"{variable.name!r} is a measurement, and --by needs groups. Give it cut points in the "
            f"study file, such as `bins = [65]` under [variables.{toml_key(variable.name)}]."
        )
    return Variable.binned(variable.name, spec.bins, spec.closed)


def conditions(cohort: Cohort, place: int) -> dict[str, Condition]:
    """The condition of each group of `grouping`, by its label."""
    groups = grouping(cohort, place)
    if groups.cuts is None or not cohort.variables[place].continuous:
        return {
            label: Condition(variable=place, levels=(k,)) for k, label in enumerate(groups.levels)
        }
    tops = groups.cuts if groups.closed == "right" else np.nextafter(groups.cuts, -np.inf).tolist()
    return {
        label: Condition(variable=place, above=low, up_to=high)
        for label, low, high in zip(groups.levels, (None, *tops), (*tops, None), strict=True)
    }


def find_subgroups(
    arms: Arms, names: Sequence[str], notices: list[Notice]
) -> Plan[tuple[Subgroups, dict[str, dict[str, int]]]]:
    """The subgroups, and the patients who are known to be in each."""
    question, cohort = arms.question, arms.question.cohort
    places = list(map(cohort.place, names))
    candidates = {cohort.variables[place].name: conditions(cohort, place) for place in places}
    every = tuple(chain.from_iterable(levels.values() for levels in candidates.values()))
    if not every:
        return {}, {}
    if len(every) > _MOST_SUBGROUPS:
        raise InputError(
            f"--by gives {len(every)} subgroups, and the limit is {_MOST_SUBGROUPS}. Name "
            "fewer variables, or merge levels with `recode` in the study file."
        )
    groups = question.arm(0), question.arm(1)
    grouped = replace(cohort, variables=tuple(grouping(cohort, place) for place in places))
    plans: list[Plan[Any]] = [
        answer(ConditionCounts(**cohort.fields, groups=groups, conditions=every)),
        grouped.with_summaries(),
    ]
    answers, grouped = yield from together(plans)
    if answers["declined"]:
        raise InputError(
            "A site's policy does not allow the sizes of the subgroups. Merge small ones."
        )
    counts, subgroups, sizes = iter(answers["counts"].T), {}, {}
    for (name, levels), summary in zip(candidates.items(), grouped.summaries, strict=True):
        by_arm = {label: next(counts).round() for label in levels}
        patients = dict(zip(levels, map(round, summary.level_counts), strict=True))
        kept = {label: levels[label] for label in levels if by_arm[label].min() >= _LEAST_IN_AN_ARM}
        if small := [label for label in levels if label not in kept and patients[label]]:
            text = (
                f"There is no estimate for {name} = {quoted(small)}, with under {_LEAST_IN_AN_ARM} "
                "patients in an arm. Those patients count in the overall estimate."
            )
            notices.append(note("small-subgroup", text, name))
        if kept:
            subgroups[name], sizes[name] = kept, patients
    return subgroups, sizes
