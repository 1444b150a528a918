"""Answers to the requests behind `fedcd effect`."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.blocks import (
    Basis,
    Block,
    DeclinedItems,
    Members,
    OwnFigures,
    RegressionSums,
    smallest_counts,
)
from fedcd.sums.effects import requests as effects
from fedcd.sums.effects.cohort import Cohort, cohort_of, in_either_arm
from fedcd.sums.effects.estimators import OUTCOME_MODELS, Estimators, Total, has_enough_rows
from fedcd.sums.effects.models import Censoring, OutcomeHazard, slope_sums
from fedcd.sums.effects.requests import ARM, BANDS, OUTCOME, OVERLAP_BINS, TIME, TOTALS, TREATMENT
from fedcd.sums.exact_moments import to_digits
from fedcd.sums.regression.kernel import LOGISTIC
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed

_ROWS_A_BAND = 5
"""A site with fewer in each fifth of a measurement has no say in where its spline bends."""
_LEAST_FOR_OWN_ESTIMATE = 10
"""The patients in each arm, and with and without the event, that a site's own estimate needs.
With fewer, its variance is too rough to weight a test."""
_LARGEST_VALUE = 1e40
"""Keeps a sum of squares within what `to_digits` can write."""


def _basis(
    request: effects.AboutEffect,
    rows: int,
    places: Sequence[int],
    counts: Sequence[float] | Floats = (),
) -> Basis:
    """One item over the variables at `places`. It lets `counts` of patients be worked out."""
    return Basis(
        np.array([rows]),
        len(places),
        smallest=partial(smallest_counts, np.ravel(counts)),
        members=partial(Members.of, request.variables, [places]),
    )


def _exact(basis: Basis, figures: Sequence[float] | Floats) -> RegressionSums:
    digits = np.array([to_digits(np.array([figure], float)) for figure in figures], np.int64)
    return RegressionSums(basis, digits.ravel(), digits.size)


def _measurement(seen: Floats) -> list[float]:
    count, mean = len(seen), float(seen.sum() / max(len(seen), 1))
    banded = count * (count >= BANDS * _ROWS_A_BAND)
    bands = (
        [band.mean() for band in np.array_split(np.sort(seen), BANDS)] if banded else [0] * BANDS
    )
    within = float(((seen - mean) ** 2).sum())
    return [count, count * mean, count * mean**2, within, banded, *(banded * b for b in bands)]


def _follow_up(times: Floats, events: Floats, grid: Floats) -> tuple[dict[str, float], Floats]:
    """The figures of `ARM` by Kaplan-Meier and Greenwood, and the survivors lost by each time."""
    moments, failed = np.unique(times[(events == 1) & (times <= grid[-1])], return_counts=True)
    at_risk = len(times) - np.searchsorted(np.sort(times), moments)
    survivors = len(times) * np.prod(1 - failed / at_risk)
    figures = {
        "total": len(times) - survivors,
        "squares": survivors**2 * (failed / at_risk / np.maximum(at_risk - failed, 1)).sum(),
        "events": failed.sum(),
        "censored": ((events == 0) & (times < grid[-1])).sum(),
    }
    return figures, survivors * (times.max(initial=0) < grid)


def arm_summary(view: View, request: effects.ArmSummary) -> list[Block]:
    found, asked = in_either_arm(view, request), request.question
    answer: list[Block] = []
    for place, (variable, row) in enumerate(zip(request.variables, found, strict=True)):
        seen = row[~np.isnan(row)].clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        if variable.continuous:
            answer.append(_exact(_basis(request, len(seen), [place]), _measurement(seen)))
        else:
            counts = np.bincount(seen.astype(int), minlength=len(variable.levels)).astype(float)
            answer.append(_exact(_basis(request, len(seen), [place], counts), counts))

    arms = [found[:, (found[TREATMENT] == arm) & ~np.isnan(found[OUTCOME])] for arm in (0, 1)]
    figures, cells = [], []
    for own in arms:
        rows, outcomes = own.shape[1], own[OUTCOME].clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        named = {
            "rows": rows,
            "total": outcomes.sum(),
            "squares": outcomes @ outcomes,
            "events": outcomes.sum() if asked.kind == "binary" else 0,
            "censored": 0,
            "complete": (~np.isnan(own).any(axis=0)).sum(),
            "comparable": rows * all(arm.size for arm in arms),
        }
        lost = np.zeros(0)
        if asked.kind == "survival":
            in_time, lost = _follow_up(own[TIME], outcomes, asked.grid)
            named |= in_time
        figures += [*(named[key] for key in ARM), *lost]
        cells += [named["events"], rows - named["events"], named["censored"]]
    basis = _basis(request, sum(own.shape[1] for own in arms), range(asked.first_covariate), cells)
    patients = found.shape[1]
    return [
        *answer,
        _exact(_basis(request, patients, [TREATMENT]), [patients]),
        _exact(basis, figures),
    ]


def _modelled(cohort: Cohort, request: effects.Modelled, counts: Floats | None = None) -> Basis:
    """The basis of a statistic of all the variables. It shows at least the sizes of the arms."""
    covariates = [term.variable for term in request.design.covariates]
    places = [*range(request.question.first_covariate), *covariates]
    return _basis(
        request, cohort.rows, places, cohort.arms.sum(axis=1) if counts is None else counts
    )


def _block(basis: Basis, values: Floats | Floats2) -> RegressionSums:
    return RegressionSums(basis, to_fixed(np.ravel(values)), values.size)


def _level_counts(cohort: Cohort, design: effects.Design) -> Floats:
    """The patients of each arm at each level of each categorical covariate."""
    counts, start = [cohort.arms.sum(axis=1)], 0
    for term in design.covariates:
        if not term.numeric:
            own = cohort.covariates[start : start + term.straight] @ cohort.arms.T
            counts += [*own, counts[0] - own.sum(axis=0)]
        start += term.straight
    return np.ravel(counts)


def model_sums(view: View, request: effects.ModelSums) -> list[Block]:
    cohort, asked = cohort_of(view, request), request.question
    basis = _modelled(cohort, request, _level_counts(cohort, request.design))
    answer: list[Block] = []
    for model, slopes in request.by_model(request.slopes.view(np.float64)).items():
        if not len(slopes) or not has_enough_rows(cohort, len(slopes)):
            sums = np.zeros(request.lengths()[model])
        elif model == "propensity":
            inputs = cohort.covariates[: len(slopes)]
            sums = slope_sums(LOGISTIC, inputs, cohort.treated, cohort.weights, slopes)
        elif asked.horizon is None:
            kind = OUTCOME_MODELS[asked.kind]
            sums = slope_sums(kind, cohort.inputs, cohort.outcomes, cohort.weights, slopes)
        elif model == "outcome":
            sums = OutcomeHazard(cohort, slopes).sums()
        else:
            sums = Censoring(cohort, asked.horizon, slopes).sums()
        answer.append(_block(basis, sums))
    return answer


def _events_by_step(cohort: Cohort, grid: Floats) -> Floats:
    """The events in each arm between the times of the grid, which the curves would show."""
    if not len(grid):
        return np.zeros(0)
    steps = np.searchsorted(grid, cohort.times[cohort.ranks])
    return np.ravel(
        [np.bincount(steps, arm * cohort.outcomes, len(grid) + 1) for arm in cohort.arms]
    )


def effect_totals(view: View, request: effects.EffectTotals) -> list[Block]:
    cohort, design = cohort_of(view, request), request.design
    parts: dict[str, Floats] = {name: np.zeros(size) for name, size in request.lengths().items()}
    del parts["declined"]
    if cohort.rows:
        estimators = Estimators(cohort, request)
        chances, (low, high) = estimators.propensity.fitted, request.extreme
        weights = cohort.weights * estimators.propensity.inverse
        extreme = ((chances < low) | (chances > high)).sum()
        effective = (weights**2).sum(axis=1) / effects.SQUARED_WEIGHT_UNIT
        parts["counts"] = np.array([1, cohort.patients, cohort.rows, extreme, *effective])
        totals = np.ravel([[each.value, *each.of_slopes] for each in estimators.totals()])
        parts["totals"], parts["curves"] = np.split(totals, [len(parts["totals"])])
        columns = [np.ones(cohort.rows), *cohort.covariates[: design.straight]]
        balance = [[cohort.arms @ c, cohort.arms @ c**2, weights @ c] for c in columns]
        parts["balance"] = np.ravel(np.transpose(balance))
        bins = np.minimum(chances * OVERLAP_BINS, OVERLAP_BINS - 1).astype(int)
        parts["overlap"] = np.ravel([np.bincount(bins, arm, OVERLAP_BINS) for arm in cohort.arms])
    shown = {
        "curves": _events_by_step(cohort, request.question.grid),
        "balance": _level_counts(cohort, design),
        "overlap": parts["overlap"],
    }
    blocks = [_block(_modelled(cohort, request, shown.get(k)), own) for k, own in parts.items()]
    return [*map(DeclinedItems, blocks), *blocks]


def _own_estimate(
    cohort: Cohort, arms: Sequence[Total], binary: bool
) -> tuple[float, float] | None:
    """The site's own difference and its variance, with the shared slopes taken as known."""
    sizes = [
        *cohort.arms.sum(axis=1),
        *[cohort.outcomes.sum(), (1 - cohort.outcomes).sum()] * binary,
    ]
    difference = (arms[1].value - arms[0].value) / cohort.patients
    influence = cohort.missingness.influence(arms[1].of_rows - arms[0].of_rows) - difference
    variance = (influence @ influence + sum(arm.lost_variance for arm in arms)) / cohort.patients**2
    # A variance near 0 comes from an outcome that is constant here, and tells nothing.
    enough = min(sizes) >= _LEAST_FOR_OWN_ESTIMATE and variance * cohort.patients > 1e-6
    return (difference, float(variance)) if enough else None


def influence_sums(view: View, request: effects.InfluenceSums) -> dict[str, Block]:
    cohort, own = cohort_of(view, request), None
    parts: dict[str, Floats] = {name: np.zeros(size) for name, size in request.lengths().items()}
    if cohort.rows:
        estimators, weighting = Estimators(cohort, request), cohort.missingness
        of_hazard, *directions = request.each_direction
        pairs = zip(directions, estimators.totals(), strict=False)
        influences = (
            (total, weighting.influence(total.of_rows + estimators.through_slopes(direction)))
            for direction, total in pairs
        )
        totals, main = zip(*islice(influences, 2 * len(TOTALS)), strict=True)
        stacked = np.array([np.ones(cohort.patients), *main])
        products = stacked @ stacked.T + np.diag([0, *(total.lost_variance for total in totals)])
        parts["products"] = products / request.rows
        parts["curves"] = np.array([i @ i + t.lost_variance for t, i in influences]) / request.rows
        on_hazard = weighting.influence(estimators.through_slopes(of_hazard))
        parts["hazard"] = np.array([on_hazard @ on_hazard * request.rows])
        if own := _own_estimate(cohort, totals[:2], request.question.kind != "continuous"):
            moments = own[0] ** np.arange(3) / own[1] / request.rows
            parts["heterogeneity"] = np.append(1, moments)
    basis = _modelled(cohort, request)
    answer: dict[str, Block] = {name: _block(basis, values) for name, values in parts.items()}
    if isinstance(request, effects.InfluenceAndOwnEffect):
        answer["own"] = OwnFigures(basis, [own])
    return answer


ANSWERS = {
    effects.ArmSummary: arm_summary,
    effects.ModelSums: model_sums,
    effects.EffectTotals: effect_totals,
    effects.InfluenceSums: influence_sums,
    effects.InfluenceAndOwnEffect: influence_sums,
}
