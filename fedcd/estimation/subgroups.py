"""The subgroups of `--by`: the levels or declared bins that have patients in both arms."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from fedcd.estimation.arms import Arms
from fedcd.estimation.cohort import Cohort
from fedcd.estimation.design import Subgroups
from fedcd.federation.plan import Plan
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Variable
from fedcd.study.text import quoted, toml_key
from fedcd.sums.estimation.arm_tables import ConditionCounts
from fedcd.sums.estimation.predictors import Condition

_LEAST_IN_AN_ARM, _MOST_SUBGROUPS = 5, 50


def groups_of(cohort: Cohort, place: int) -> dict[str, Condition]:
    """By their labels, the levels of a variable, or the bins that the study gives a measurement."""
    variable = cohort.variables[place]
    if not variable.continuous:
        return {
            label: Condition(variable=place, levels=(k,)) for k, label in enumerate(variable.levels)
        }
    spec = cohort.study.spec(variable.name)
    if not isinstance(spec.bins, tuple):
        raise InputError(
            f"{variable.name!r} is a measurement, and --by needs groups. Give it cut points in the "
            f"study file, such as `bins = [65]` under [variables.{toml_key(variable.name)}]."
        )
    tops = spec.bins if spec.closed == "right" else np.nextafter(spec.bins, -np.inf).tolist()
    labels = Variable.binned(variable.name, spec.bins, spec.closed).levels
    return {
        label: Condition(variable=place, above=low, up_to=high)
        for label, low, high in zip(labels, (None, *tops), (*tops, None), strict=True)
    }


def find_subgroups(
    arms: Arms, names: Sequence[str], notices: list[Notice]
) -> Plan[tuple[Subgroups, dict[str, dict[str, int]]]]:
    """The subgroups, and the patients who are known to be in each."""
    question, cohort = arms.question, arms.question.cohort
    places = list(map(cohort.place, names))
    candidates = {cohort.variables[place].name: groups_of(cohort, place) for place in places}
    conditions = tuple(chain.from_iterable(levels.values() for levels in candidates.values()))
    if not conditions:
        return {}, {}
    if len(conditions) > _MOST_SUBGROUPS:
        raise InputError(
            f"--by gives {len(conditions)} subgroups, and the limit is {_MOST_SUBGROUPS}. Name "
            "fewer variables, or merge levels with `recode` in the study file."
        )
    groups = question.arm(0), question.arm(1)
    answers = yield ConditionCounts(**cohort.fields, groups=groups, conditions=conditions)
    if answers["declined"]:
        raise InputError(
            "A site's policy does not allow the sizes of the subgroups. Merge small ones."
        )
    counts, subgroups, sizes = iter(answers["counts"].T), {}, {}
    for name, levels in candidates.items():
        by_arm = {label: next(counts) for label in levels}
        kept = {label: levels[label] for label in levels if by_arm[label].min() >= _LEAST_IN_AN_ARM}
        if small := [label for label in levels if label not in kept and by_arm[label].any()]:
            text = (
                f"There is no estimate for {name} = {quoted(small)}, with under {_LEAST_IN_AN_ARM} "
                "patients in an arm. Those patients count in the overall estimate."
            )
            notices.append(note("small-subgroup", text, name))
        if kept:
            subgroups[name], sizes[name] = (
                kept,
                {label: round(by_arm[label].sum()) for label in kept},
            )
    return subgroups, sizes
