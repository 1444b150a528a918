"""Find the patients who have no counterpart in the other arm.

A smooth model of the treatment gives such patients a moderate propensity, and so hides them. They
are looked for in the counts themselves: by the ranges and levels of each covariate, and of pairs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, pairwise
from typing import Any, NamedTuple

import numpy as np

from fedcd.estimation.cohort import Cohort, answer
from fedcd.estimation.question import Question
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.text import listing, number_text, toml_array, toml_key
from fedcd.sums.estimation.arm_tables import MOST_PAIRED_CONDITIONS, ConditionCounts, PairCounts
from fedcd.sums.estimation.predictors import Condition

EXTREME_ODDS = 50
"""Where an arm is this many times rarer than usual, the other arm has no counterpart."""
BEYOND_NOISE = 2.5
"""In standard deviations of the sites' noise. A smaller count may be that of an empty cell."""
_LEAST_EXPECTED = 15
"""Where fewer patients of an arm would be expected, to have none can be chance."""
_NOTICEABLE, _TOO_MANY, _TOO_MANY_OF_A_PAIR = 0.02, 0.05, 0.1
"""Shares of the patients. Pairs are so many that the corner of one is more often nearly empty."""
_FAR = 10
"""A value is far out if it is this many times further from the median than the outer twentieth."""
_ROWS_FOR_A_COLUMN = 10


class Gap(NamedTuple):
    """Patients among whom one arm is all but absent."""

    conditions: tuple[Condition, ...]
    absent_arm: int
    share: float
    """Of all patients."""
    share_of_other_arm: float


@dataclass(frozen=True)
class Positivity:
    gaps: Sequence[Gap] = ()
    """The largest for each arm that has one."""
    far_values: Sequence[tuple[Condition, float]] = ()
    """The far ranges of measurements that are not empty, each with its patients."""

    @property
    def regions(self) -> list[tuple[Condition, ...]]:
        """The patients whom a smooth model cannot follow, and who so get a column of their own."""
        far = [(range_,) for range_, rows in self.far_values if rows >= _ROWS_FOR_A_COLUMN]
        return [*(gap.conditions for gap in self.gaps), *far]


def search_positivity(question: Question, covariates: Sequence[int]) -> Plan[Positivity]:
    cohort = question.cohort
    covariates = [place for place in covariates if cohort.scales[place].width]
    if not covariates:
        return Positivity()
    fields = {**cohort.fields, "groups": (question.arm(0), question.arm(1))}
    bins = {place: _bins(cohort, place) for place in covariates}
    far = [range_ for place in covariates for range_ in _far_ranges(cohort, place)]
    coarse = [side for place in covariates for side in _coarse(cohort, place)]
    coarse = coarse[:MOST_PAIRED_CONDITIONS]
    plans: list[Plan[Any]] = [
        answer(ConditionCounts(**fields, conditions=(*chain(*bins.values()), *far))),
        answer(PairCounts(**fields, conditions=tuple(coarse))),
    ]
    singles, pairs = yield from together(plans)
    gaps: list[Gap] = []
    far_values = []
    if not singles["declined"]:
        *tables, far_counts = np.split(
            singles["counts"], np.cumsum(list(map(len, bins.values()))), 1
        )
        for conditions, table in zip(bins.values(), tables, strict=True):
            gaps += _single_gaps(conditions, table, singles.noise)
        least = BEYOND_NOISE * singles.noise * 2  # Two cells are added, and many ranges are tried.
        far_values = [
            (range_, n) for range_, n in zip(far, far_counts.sum(axis=0), strict=True) if n > least
        ]
    if not pairs["declined"]:
        gaps += _pair_gaps(coarse, pairs["counts"], pairs.noise)
    # One variable is the plainer account, unless a pair covers clearly more patients.
    gaps.sort(key=lambda gap: -round(gap.share / len(gap.conditions), 9))
    largest = (next((gap for gap in gaps if gap.absent_arm == arm), None) for arm in (0, 1))
    return Positivity([gap for gap in largest if gap], far_values)


def _bins(cohort: Cohort, place: int) -> list[Condition]:
    if not cohort.variables[place].continuous:
        levels = range(len(cohort.variables[place].levels))
        return [Condition(variable=place, levels=(level,)) for level in levels]
    knots = cohort.scales[place].knots
    cuts = [None, *(knots[1:-1] or knots[:1]), None]
    return [Condition(variable=place, above=a, up_to=b) for a, b in pairwise(cuts)]


def _far_ranges(cohort: Cohort, place: int) -> list[Condition]:
    scale = cohort.scales[place]
    if len(scale.knots) < 6:
        return []
    low, median, high = scale.knots[1], np.interp(0, scale.scores, scale.knots), scale.knots[-2]
    reach = _FAR * max(high - median, median - low)
    ends = (float(f"{end:.3g}") for end in (median - reach, median + reach))
    return [
        Condition(variable=place, up_to=next(ends)),
        Condition(variable=place, above=next(ends)),
    ]


def _coarse(cohort: Cohort, place: int) -> list[Condition]:
    """First the condition that the value is known, and then the sides of a few splits."""
    summary, scale = cohort.summaries[place], cohort.scales[place]
    if not cohort.variables[place].continuous:
        common = np.flatnonzero(summary.level_counts >= _TOO_MANY_OF_A_PAIR * summary.observed)
        sides = [Condition(variable=place, levels=(level,)) for level in common.tolist()]
    else:
        nearest = {np.abs(np.array(scale.scores) - score).argmin() for score in (-0.6, 0, 0.6)}
        cuts = [scale.knots[k] for k in sorted(nearest)]
        sides = [
            Condition(variable=place, **{end: cut}) for cut in cuts for end in ("up_to", "above")
        ]
    return [Condition(variable=place), *sides]


def _is_absent(
    counts: Floats, totals: Floats, arm: int, noise: float, least: float = _LEAST_EXPECTED
) -> Any:
    """Whether an arm has next to none of the patients that its share of `totals` would give it.

    `counts` and `totals` run over the arms first. `noise` is the deviation of that in a count. It
    can hide an empty cell, so that much is let pass, and more patients must be expected.
    """
    expected = counts.sum(axis=0) * totals[arm] / np.maximum(totals.sum(axis=0), 1)
    return (expected >= least * (1 + noise)) & ((counts[arm] - noise) * EXTREME_ODDS <= expected)


def _gap(conditions: tuple[Condition, ...], counts: Floats, totals: Floats, arm: int) -> Gap:
    return Gap(conditions, arm, counts.sum() / totals.sum(), counts[1 - arm] / totals[1 - arm])


def _single_gaps(bins: Sequence[Condition], table: Floats2, noise: float) -> Iterator[Gap]:
    totals = table.sum(axis=1)
    for arm in (0, 1):
        candidates: list[tuple[Condition, Floats2]] = []
        if bins[0].levels:
            lacking = np.flatnonzero(_is_absent(table, totals[:, None], arm, noise, least=3))
            merged = bins[0].model_copy(update={"levels": tuple(lacking.tolist())})
            candidates.append((merged, table[:, lacking]))
        else:
            for first, end in combinations(range(len(bins) + 1), 2):
                at_the_ends = table[arm, [first, end - 1]].max() - noise
                if at_the_ends * EXTREME_ODDS <= table[:, first:end].sum():
                    merged = bins[first].model_copy(update={"up_to": bins[end - 1].up_to})
                    candidates.append((merged, table[:, first:end]))
        for condition, cells in candidates:
            counts, deviation = cells.sum(axis=1), noise * cells.shape[1] ** 0.5
            noticeable = counts.sum() >= _NOTICEABLE * totals.sum()
            if noticeable and _is_absent(counts, totals, arm, deviation):
                yield _gap((condition,), counts, totals, arm)


def _pair_gaps(conditions: Sequence[Condition], counts: Floats, noise: float) -> Iterator[Gap]:
    variables = [condition.variable for condition in conditions]
    known = [variables.index(variable) for variable in variables]
    totals = counts[:, known][:, :, known]
    large = counts.sum(axis=0) >= _TOO_MANY_OF_A_PAIR * totals.sum(axis=0)
    large &= totals.sum(axis=0) >= totals.sum(axis=0).max() / 2
    for arm in (0, 1):
        for a, b in np.argwhere(np.triu(large & _is_absent(counts, totals, arm, noise))).tolist():
            if variables[a] != variables[b] and a != known[a] and b != known[b]:
                yield _gap((conditions[a], conditions[b]), counts[:, a, b], totals[:, a, b], arm)


def in_words(cohort: Cohort, conditions: Sequence[Condition]) -> str:
    parts = []
    for condition in conditions:
        variable = cohort.variables[condition.variable]
        ends: Mapping[str, float | None] = {"above": condition.above, "up to": condition.up_to}
        ranges = (f"{word} {number_text(end)}" for word, end in ends.items() if end is not None)
        levels = listing(variable.levels[level] for level in condition.levels)
        parts.append(f"{variable.name} {f'= {levels}' if levels else ' and '.join(ranges)}")
    return " and ".join(parts)


def _restriction(cohort: Cohort, gap: Gap) -> str:
    """How to leave the gap's patients out, with the line for the study file if one will do."""
    (condition, *more), rule = gap.conditions, None
    variable = cohort.variables[condition.variable]
    knots = cohort.scales[condition.variable].knots
    if condition.levels:
        kept = (label for k, label in enumerate(variable.levels) if k not in condition.levels)
        rule = toml_array(kept)
    elif condition.up_to is None and condition.above is not None:
        rule = f"{{ max = {number_text(condition.above)} }}"
    elif condition.above is None and not any(cut % 1 for cut in knots[1:-1]):
        rule = f"{{ min = {number_text((condition.up_to or 0) + 1)} }}"  # Whole numbers.
    line = f", as `{toml_key(variable.name)} = {rule}`" if rule and not more else ""
    return f"leave them out under [eligibility] in the study file{line}"


def check_positivity(question: Question, positivity: Positivity, estimand: str) -> Iterator[Notice]:
    """Refuse an average that would rest on extrapolation. Lesser faults are yielded."""
    cohort = question.cohort
    for gap in positivity.gaps:
        share = gap.share_of_other_arm if estimand == "treated" else gap.share
        if estimand == "overlap" or (estimand == "treated" and gap.absent_arm == 1):
            continue
        names = [cohort.variables[condition.variable].name for condition in gap.conditions]
        text = (
            f"Of the patients with {in_words(cohort, gap.conditions)} ({gap.share:.0%} of all), "
            f"next to none have {question.arm_name(gap.absent_arm)}."
        )
        if share < _TOO_MANY:
            yield note("extrapolated", f"{text} For them the estimate is an extrapolation.", *names)
            continue
        whom = "the treated" if estimand == "treated" else "all patients"
        only_treated_absent = all(other.absent_arm for other in positivity.gaps)
        raise InputError(
            f"The arms do not overlap. {text} So the data cannot say what that arm would do for "
            f"them, and there is no average over {whom}. "
            f"Use --estimand {'treated' if only_treated_absent else 'overlap'}, or "
            f"{_restriction(cohort, gap)}."
        )
    for condition, _ in positivity.far_values:
        yield note(
            "far-values",
            f"Some patients have {in_words(cohort, [condition])}, far from all others. Such a "
            "value counts only by its rank. If it is in another unit or stands for missing, "
            "correct it, or keep it out with the variable's `range` in the study file.",
            cohort.variables[condition.variable].name,
        )
