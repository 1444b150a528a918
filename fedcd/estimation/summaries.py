"""Summarise the variables in each group of patients, without learning a small count exactly.

Where the sites add noise, the table of each variable by group first comes with it. Exact sums are
then asked for only where they rest on enough patients. That holds for the patients in no group too,
as their figures are the overall ones less those of the groups.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcd.estimation.cohort import Cohort, answer
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.model.small_counts import LEAST_SHOWN
from fedcd.study.arrays import Floats2, Ints
from fedcd.sums.estimation.arm_tables import MOST_CONDITIONS, ConditionCounts
from fedcd.sums.estimation.group_summary import GroupSummary
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.exact_moments import Variation
from fedcd.sums.summary import VariableSummary

_CLEAR_OF_NOISE = 4
"""In standard deviations of the noise, how far above every small count a large one must seem."""


class Summaries(NamedTuple):
    patients: int
    overall: list[VariableSummary]
    by_group: list[list[VariableSummary]]
    noisy: Collection[int] = ()
    """The variables whose counts by group have the sites' noise in them."""


def summarise_groups(
    cohort: Cohort,
    groups: Sequence[Condition],
    noise: float,
    outcomes: Collection[int] = (),
    may_decline: bool = False,
) -> Plan[Summaries]:
    """One round, and one more before it if the sites add noise.

    Args:
        groups: Conditions on the cohort's first variable.
        noise: Its standard deviation in a pooled cell.
        outcomes: The variables that stay exact, as their figures by group are the estimate.
    """

    def ask(only_counted: Sequence[Collection[int]]) -> Plan[Summaries]:
        requests = [
            GroupSummary(
                **cohort.fields,
                group=group,
                only_counted=tuple(sorted(places)),
                may_decline=may_decline,
            )
            for group, places in zip((None, *groups), only_counted, strict=True)
        ]
        answers = yield from together(list(map(answer, requests)))
        overall, *by_group = (r.read(a.fields) for r, a in zip(requests, answers, strict=True))
        return Summaries(int(answers[0]["patients"]), overall, by_group)

    if not (noise and groups):
        return (yield from ask([()] * (1 + len(groups))))
    guarded = {place for place in range(1, len(cohort.variables)) if place not in outcomes}
    measured = {place for place in guarded if cohort.variables[place].continuous}
    first: list[Plan[Any]] = [
        ask([measured, *[guarded] * len(groups)]),
        _noisy_tables(cohort, groups, sorted(guarded - measured)),
    ]
    counted, tables = yield from together(first)

    observed = np.array([[summary.observed for summary in group] for group in counted.by_group])
    everyone = np.array([summary.observed for summary in counted.overall])
    noisy = {
        place
        for place, table in tables.items()
        if _may_hold_small_count(table, counted.overall[place], observed[:, place], noise)
    }
    few = observed < LEAST_SHOWN
    others = everyone - (observed * ~few).sum(axis=0)
    merged = {place for place in measured if 0 < others[place] < LEAST_SHOWN}
    exact = yield from ask([merged, *(noisy | {p for p in measured if row[p]} for row in few)])

    for place in merged:
        variation = _merged([group[place] for group in exact.by_group])
        exact.overall[place] = exact.overall[place]._replace(variation=variation)
    for place in noisy:
        counts = np.maximum(tables[place], 1e-6) * (counted.overall[place].level_counts > 0)
        counts *= (observed[:, place] / np.maximum(counts.sum(axis=1), 1e-9))[:, None]
        for group, row in zip(exact.by_group, counts, strict=True):
            group[place] = group[place]._replace(level_counts=row)
    return exact._replace(noisy=noisy)


def _noisy_tables(
    cohort: Cohort, groups: Sequence[Condition], places: Sequence[int]
) -> Plan[dict[int, Floats2]]:
    """For each of these categorical variables, its counts by group and level."""
    sizes = [len(cohort.variables[place].levels) for place in places]
    cells = [
        Condition(variable=place, levels=(level,))
        for place, size in zip(places, sizes, strict=True)
        for level in range(size)
    ]
    requests = [
        ConditionCounts(
            **cohort.fields,
            groups=tuple(groups),
            conditions=tuple(cells[at : at + MOST_CONDITIONS]),
        )
        for at in range(0, len(cells), MOST_CONDITIONS)
    ]
    answers = yield from together(list(map(answer, requests)))
    counts = np.hstack([np.zeros((len(groups), 0)), *(part["counts"] for part in answers)])
    return dict(zip(places, np.split(counts, np.cumsum(sizes), axis=1), strict=False))


def _may_hold_small_count(
    table: Floats2, overall: VariableSummary, observed: Ints, noise: float
) -> bool:
    """An empty cell counts too, as the noise hides the difference. A whole empty line does not."""
    occurring, largest_small = overall.level_counts > 0, LEAST_SHOWN - 1
    cells = table[observed > 0][:, occurring]
    if (cells < largest_small + _CLEAR_OF_NOISE * noise).any():
        return True
    in_no_group = overall.level_counts[occurring] - cells.sum(axis=0)
    least = largest_small + _CLEAR_OF_NOISE * noise * len(cells) ** 0.5
    return bool(overall.observed > observed.sum() and (in_no_group < least).any())


def _merged(groups: Sequence[VariableSummary]) -> Variation | None:
    """The mean and the deviation over the groups that show theirs."""
    if not (shown := [(g.observed, *g.variation[:2]) for g in groups if g.variation]):
        return None
    sizes, means, deviations = np.array(shown).T
    mean = np.average(means, weights=sizes)
    variance = np.average(deviations**2 + (means - mean) ** 2, weights=sizes)
    return Variation(float(mean), float(variance**0.5), float(variance), 0.0)
