"""The sections of effect.json, from the estimates and the diagnostics."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fedcd.estimation.arms import Arms
from fedcd.estimation.design import Design, Subgroups
from fedcd.estimation.estimates import MAIN, Estimates, as_effect, equality_p_value
from fedcd.estimation.question import OUTCOME, TREATMENT
from fedcd.estimation.regression import Pooled, pool
from fedcd.model.effects import (
    Arm,
    Baseline,
    Effect,
    EValue,
    Heterogeneity,
    InteractionTest,
    Interval,
    RestrictedMean,
    Subgroup,
    TippingPoint,
)
from fedcd.sums.estimation.estimators import Quantity
from fedcd.sums.estimation.predictors import Predictor

_LOG_RISK_RATIO_PER_DEVIATION = 0.91
"""Turns a standardised difference into an approximate risk ratio (VanderWeele and Ding 2017)."""
_SIDES = ((1, 0), (0, 1))
_DIFFERENCE = (-1, 1)
_OTHER_ESTIMATORS = (Quantity(estimator="weighted"), Quantity(estimator="standardised"))

Figures = Mapping[str, Any]
"""The fields of a `Diagnostics` request."""


def _curve(arms: Arms) -> list[Quantity]:
    periods = arms.survival.follow_up.periods if arms.survival else 0
    return [*(Quantity(period=k) for k in range(periods - 1)), MAIN] if periods else []


def reported_quantities(arms: Arms, subgroups: Subgroups) -> list[Quantity]:
    within = (
        Quantity(subgroup=subgroup) for levels in subgroups.values() for subgroup in levels.values()
    )
    return list(dict.fromkeys([MAIN, *_OTHER_ESTIMATORS, *_curve(arms), *within]))


def estimators(estimates: Estimates) -> dict[str, Interval]:
    if not estimates.quantities:
        return {}
    differences: dict[str, Pooled] = {
        q.estimator: estimates.combination({q: _DIFFERENCE}) for q in (*_OTHER_ESTIMATORS, MAIN)
    }
    return {
        name: p.interval() for name, p in {"crude": estimates.arms.crude(), **differences}.items()
    }


def arm_section(estimates: Estimates, figures: Figures | None, arm: int) -> Arm:
    arms, survival = estimates.arms, estimates.arms.survival
    events = survival.events if survival and figures else arms.events
    observed = {
        "level": arms.question.cohort.variables[TREATMENT].levels[arms.question.arm_levels[arm]],
        "rows": round(arms.rows[arm]),
        "events": None if events is None else round(events[arm]),
    }
    if figures is None:
        return Arm(**observed, effective_rows=arms.rows[arm], outcome=None)
    limits = (-math.inf, math.inf) if events is None else (0, 1)
    curve = [estimates.combination({point: _SIDES[arm]}) for point in _curve(arms)]
    # A doubly robust curve can dip by chance, so no risk is let above a later one.
    rising = np.minimum.accumulate([point.estimate for point in curve][::-1])[::-1]
    squares = max(figures["squared_weights"][arm] * estimates.fits.rows, 1e-9)
    return Arm(
        **observed,
        effective_rows=figures["weights"][arm] ** 2 / squares,
        outcome=estimates.combination({MAIN: _SIDES[arm]}).interval(*limits),
        curve=[p._replace(estimate=r).interval(0, 1) for p, r in zip(curve, rising, strict=True)],
        at_risk=survival.at_risk[arm].round().tolist() if survival else [],
        overlap=[] if figures["overlap_declined"] else figures["overlap"][arm].round().tolist(),
    )


def restricted_mean(estimates: Estimates) -> RestrictedMean | None:
    """The area above each curve of risk, by the trapezoid rule."""
    if not (estimates.arms.survival and estimates.quantities):
        return None
    follow_up = estimates.arms.survival.follow_up
    widths = np.full(follow_up.periods, follow_up.horizon / follow_up.periods)
    widths[-1] /= 2

    def area(sides: tuple[int, int]) -> Pooled:
        pairs = zip(_curve(estimates.arms), widths, strict=True)
        lost = estimates.combination({point: tuple(-w * np.array(sides)) for point, w in pairs})
        return lost._replace(estimate=lost.estimate + sum(sides) * follow_up.horizon)

    control, treated, difference = map(area, (*_SIDES, _DIFFERENCE))
    return RestrictedMean(
        control=control.interval(),
        treated=treated.interval(),
        difference=difference.interval(),
        p_value=difference.p_value,
    )


def proportional_hazards_p_value(estimates: Estimates) -> float | None:
    """Tests for a trend over the periods in the difference between the arms' baselines."""
    if not (estimates.arms.survival and estimates.quantities):
        return None
    model, parameters, inverse_hessians, *_ = estimates.fits.by_name["outcome"]
    periods, count = model.baselines // 2, model.baselines
    # The model in which that difference is a straight line is fitted to these baselines by one
    # step of generalised least squares.
    trend = np.column_stack([np.ones(periods), np.linspace(-1, 1, periods)])
    line = np.block([[np.eye(periods), 0 * trend], [np.eye(periods), trend]])
    weighted = line.T @ np.linalg.inv(inverse_hessians[:, :count, :count])
    covariances = np.linalg.inv(weighted @ line)
    slopes = (covariances @ weighted @ parameters[:, :count, None])[:, -1, 0]
    return pool(slopes, covariances[:, -1, -1]).p_value


def subgroup_sections(
    estimates: Estimates, subgroups: Subgroups, patients: Mapping[str, Mapping[str, int]]
) -> tuple[list[Subgroup], list[InteractionTest]]:
    sections, tests = [], []
    for name, levels in subgroups.items():
        quantities = [Quantity(subgroup=condition) for condition in levels.values()]
        measures = estimates.measures(quantities, f"conditional {name}")
        for k, level in enumerate(levels):
            effects = [
                as_effect(measure, estimates.pooled(measure, values[:, k], covariances[:, k, k]))
                for measure, (values, covariances) in measures.items()
            ]
            sections.append(
                Subgroup(
                    variable=name, level=level, patients=patients[name][level], effects=effects
                )
            )
        tests += [
            InteractionTest(variable=name, measure=measure, p_value=equality_p_value(*pair))
            for measure, pair in measures.items()
            if len(levels) > 1
        ]
    return sections, tests


def compared_columns(arms: Arms, design: Design) -> tuple[Predictor, ...]:
    """Balance is judged on normal scores, and on every level of a categorical covariate."""
    cohort, compared = arms.question.cohort, []
    for place in (predictor.variable or 0 for predictor in design.covariates):
        scale = cohort.scales[place]
        if scale.levels:
            levels = sorted([*scale.levels, cohort.reference(place)])
            # Of two levels only the later is shown, as the other is its mirror image.
            scale = scale.model_copy(update={"levels": tuple(levels[len(levels) == 2 :])})
        compared.append(Predictor(variable=place, term=scale))
    return tuple(compared)


def baseline(arms: Arms, compared: Sequence[Predictor], figures: Figures) -> Iterator[Baseline]:
    """The means are those of the observed values, and the balance that of the imputed ones."""
    rows = np.maximum(figures["patients"], 1)[:, None]
    means = figures["totals"] / rows
    spread = np.sqrt(np.maximum(figures["squares"] / rows - means**2, 0).mean(axis=0)).clip(1e-9)
    weighted = figures["weighted_totals"] / np.maximum(figures["weights"], 1e-9)[:, None]
    balance = zip(
        *(np.diff(by_arm, axis=0)[0] / spread for by_arm in (means, weighted)), strict=True
    )
    for predictor in compared:
        place = predictor.variable or 0
        variable = arms.question.cohort.variables[place]
        for level in predictor.term.levels or [None]:
            if level is None:
                centres, deviations = np.array([arms.moments(arm, place) for arm in (0, 1)]).T
            else:
                counts = np.array([arm[place].level_counts for arm in arms.summaries])
                centres = counts[:, level] / counts.sum(axis=1)
                deviations = np.sqrt(centres * (1 - centres))
            before, after = next(balance)
            yield Baseline(
                variable=variable.name,
                level=None if level is None else variable.levels[level],
                means=tuple(centres),
                deviations=tuple(deviations),
                before=before,
                after=after,
            )


def heterogeneity(figures: Figures, patients: int) -> Heterogeneity | None:
    from scipy.special import chdtrc

    sites, precision, total, squares = figures["heterogeneity"]
    if (sites := round(sites)) < 2:
        return None
    q = max(patients * (squares - total**2 / precision), 0)
    i_squared = max(1 - (sites - 1) / max(q, 1e-9), 0)
    return Heterogeneity(sites=sites, q=q, p_value=chdtrc(sites - 1, q), i_squared=i_squared)


def tipping_points(arms: Arms, difference: Effect, figures: Figures) -> Iterator[TippingPoint]:
    """The estimate moves in proportion to a shift in the outcomes that were imputed in one arm."""
    nearest = min(difference.low, difference.high, key=abs)
    shares = figures["weights_of_imputed_outcomes"] / np.maximum(figures["weights"], 1e-9)
    for arm, share in enumerate(shares):
        if share > 0 and not arms.survival:
            shift = -nearest / share * _DIFFERENCE[arm]
            risk = arms.moments(arm, OUTCOME)[0]
            yield TippingPoint(
                arm=("control", "treated")[arm],
                missing=round(arms.summaries[arm][TREATMENT].observed - arms.rows[arm]),
                shift=shift if arms.events is None or 0 <= risk + shift <= 1 else None,
            )


def e_value(effects: Sequence[Effect], deviation: float) -> EValue | None:
    """The least risk ratio that a hidden confounder needs with both treatment and outcome."""
    ends = {
        effect.measure: np.array([effect.estimate, effect.low, effect.high]) for effect in effects
    }
    if "mean_difference" in ends:
        logs = _LOG_RISK_RATIO_PER_DEVIATION * ends["mean_difference"] / deviation
    elif "risk_ratio" in ends:
        logs = np.log(ends["risk_ratio"])
    else:
        return None
    nearest = 0 if logs[1] <= 0 <= logs[2] else np.abs(logs[1:]).min()
    ratios = np.exp([abs(logs[0]), nearest])
    of_estimate, of_interval = ratios + np.sqrt(ratios * (ratios - 1))
    return EValue(estimate=of_estimate, interval=of_interval)


def across_sets(
    effects: Sequence[Effect], alternatives: Sequence[Sequence[Effect]]
) -> list[Effect]:
    """The data cannot choose among adjustment sets, so each interval spans those of them all."""
    widened = []
    for effect in effects:
        same = [
            effect,
            *(e for of_set in alternatives for e in of_set if e.measure == effect.measure),
        ]
        null = effect.measure.endswith("ratio")
        agree = len({other.estimate > null for other in same}) == 1
        span = {
            "low": min(other.low for other in same),
            "high": max(other.high for other in same),
            "p_value": max(other.p_value for other in same) if agree else 1.0,
        }
        widened.append(effect.model_copy(update=span))
    return widened
