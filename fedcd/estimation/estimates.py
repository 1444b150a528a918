"""Estimates and intervals, from the summed totals and the summed products of their influence."""

import math
from collections.abc import Iterator, Mapping
from statistics import NormalDist

import numpy as np

from fedcd.discovery.validation.measures import p_values
from fedcd.estimation.design import Summary
from fedcd.estimation.fitting import Fitted
from fedcd.federation.plan import Plan
from fedcd.model.effects import (
    Arm,
    Baseline,
    Effect,
    Estimate,
    EValue,
    Heterogeneity,
    Interval,
    Measure,
    SiteEffect,
)
from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.effects.requests import (
    HETEROGENEITY,
    SQUARED_WEIGHT_UNIT,
    TOTALS,
    TREATMENT,
    InfluenceSums,
)
from fedcd.sums.wire import from_fixed

Z = NormalDist().inv_cdf(0.975)
_LOG_RISK_RATIO_PER_DEVIATION = 0.91
"""Turns a standardised difference into an approximate risk ratio (VanderWeele and Ding 2017)."""
_LARGEST_LOG = 700
"""Keeps the end of an interval of a ratio finite."""


def _interval(
    estimate: float, variance: float, least: float = -math.inf, most: float = math.inf
) -> Interval:
    reach = Z * math.sqrt(max(variance, 0))
    low, middle, high = np.clip(
        [estimate - reach, estimate, estimate + reach], least, most
    ).tolist()
    return Interval(estimate=middle, low=low, high=high)


def _effect(measure: Measure, estimate: float, variance: float) -> Effect:
    """A ratio is given by its logarithm."""
    most = {"risk_difference": 1, "mean_difference": math.inf}.get(measure, _LARGEST_LOG)
    ends = dict(_interval(estimate, variance, -most, most))
    if measure.endswith("ratio"):
        ends = {key: math.exp(value) for key, value in ends.items()}
    p_value = math.erfc(abs(estimate) / math.sqrt(2 * max(variance, 1e-300)))
    return Effect(measure=measure, p_value=p_value, **ends)


def estimate(summary: Summary, fitted: Fitted, kind: type[InfluenceSums]) -> Plan[Estimate]:
    """One more round, for the influence of the patients on the totals."""
    parts, design, asked = fitted.parts, fitted.design, summary.asked.question
    sites, patients, complete, _, *squared_weights = parts["counts"].tolist()
    width = 1 + len(fitted.inverse_hessian)
    stacked = np.concatenate([parts["totals"], parts.get("curves", [])]).reshape(-1, width)
    treatment_slope = np.eye(width - 1)[design.propensity_columns]
    directions = np.vstack([treatment_slope, stacked[:, 1:]]) @ fitted.inverse_hessian
    request = kind(
        **fitted.fields, rows=round(patients), directions=directions.ravel().view(np.int64)
    )
    answers = yield request
    sums = {name: from_fixed(own) for name, own in request.split(answers.sums).items()}

    # Fitting shrinks the residuals, by about one patient for each slope.
    inflation = complete / max(complete - design.sizes["outcome"] + 1, 1)
    unit, origin = (
        (design.outcome.deviation, design.outcome.mean) if asked.kind == "continuous" else (1, 0)
    )
    totals = np.append(patients, stacked[: 2 * len(TOTALS), 0])
    products = sums["products"].reshape(len(totals), -1) * patients * inflation * unit**2

    def means(numerator: str, denominator: str | None = None) -> tuple[Floats, Floats2]:
        """The two arms' ratios of totals, and their covariance by the delta method."""
        above = 1 + 2 * TOTALS.index(numerator) + np.arange(2)
        below = (
            1 + 2 * TOTALS.index(denominator) + np.arange(2) if denominator else np.zeros(2, int)
        )
        ratios, places = totals[above] / totals[below], np.eye(len(totals))
        gradient = (places[above] - ratios[:, None] * places[below]) / totals[below, None]
        return origin + unit * ratios, gradient @ products @ gradient.T

    arms, covariance = means("doubly robust")
    standardised, of_standardised = means("standardised")
    estimators = {
        "crude": _difference(*_crude(summary)),
        "weighted": _difference(*means("weighted", "weights")),
        "standardised": _difference(
            standardised, of_standardised * complete / max(complete - sites, 1)
        ),
        "doubly robust": _difference(arms, covariance),
    }
    measure: Measure = "mean_difference" if asked.kind == "continuous" else "risk_difference"
    effects = [_effect(measure, *estimators["doubly robust"])]
    if asked.kind != "continuous" and arms.min() > 0:
        gradient = np.array([-1, 1]) / arms
        effects.append(
            _effect("risk_ratio", math.log(arms[1] / arms[0]), gradient @ covariance @ gradient)
        )
    if asked.kind == "survival":
        # Weights call for the sandwich. Without any, this is the usual variance of a Cox model.
        usual = treatment_slope @ fitted.inverse_hessian @ treatment_slope
        variance = usual if complete == patients else sums["hazard"][0] / patients * inflation
        effects.append(_effect("hazard_ratio", fitted.slopes["outcome"][0], variance))

    limits = (-math.inf, math.inf) if asked.kind == "continuous" else (0, 1)
    risks = stacked[2 * len(TOTALS) :, 0].reshape(-1, 2) / patients
    variances = (sums["curves"].reshape(-1, 2) - risks**2) / patients * inflation

    def arm(k: int) -> Arm:
        outcome = _interval(arms[k], covariance[k, k], *limits)
        # A doubly robust curve can dip by chance, so no risk is let above a later one.
        rising = np.minimum.accumulate(np.append(risks[:, k], arms[k])[::-1])[:0:-1]
        curve = [_interval(*pair, 0, 1) for pair in zip(rising, variances[:, k], strict=True)]
        weight = totals[1 + 2 * TOTALS.index("weights") + k]
        return Arm(
            level=summary.asked.variables[TREATMENT].levels[(asked.control, asked.treated)[k]],
            rows=round(summary.arms["rows"][k]),
            events=None if asked.kind == "continuous" else round(summary.arms["events"][k]),
            effective_rows=weight**2 / squared_weights[k] / SQUARED_WEIGHT_UNIT,
            outcome=outcome,
            curve=[*curve, outcome] if curve else [],
            overlap=parts.get("overlap", np.zeros(0)).reshape(2, -1)[k].round().tolist(),
        )

    own = {site: getattr(answer, "own", [None])[0] for site, answer in answers.by_site.items()}
    return Estimate(
        effects=effects,
        estimators={name: _interval(*pair) for name, pair in estimators.items()},
        control=arm(0),
        treated=arm(1),
        times=asked.grid.tolist() if len(risks) else [],
        patients=round(patients),
        complete=round(complete),
        baseline=list(_baseline(summary, fitted)),
        site_effects=[
            SiteEffect(site=site, **dict(_interval(unit * pair[0], unit**2 * pair[1])))
            for site, pair in own.items()
            if pair
        ],
        heterogeneity=_heterogeneity(
            dict(zip(HETEROGENEITY, sums["heterogeneity"], strict=True)), patients
        ),
        e_value=_e_value(effects, unit),
    )


def _difference(arms: Floats, covariance: Floats2) -> tuple[float, float]:
    contrast = np.array([-1.0, 1.0])
    return float(contrast @ arms), float(contrast @ covariance @ contrast)


def _crude(summary: Summary) -> tuple[Floats, Floats2]:
    """The arms as they are, with no regard to site, covariates or missing values."""
    rows, total, squares = (summary.arms[key] for key in ("rows", "total", "squares"))
    if summary.asked.question.kind == "survival":
        return total / rows, np.diag(squares / rows**2)
    return total / rows, np.diag((squares - total**2 / rows) / np.maximum(rows - 1, 1) / rows)


def _baseline(summary: Summary, fitted: Fitted) -> Iterator[Baseline]:
    if "balance" not in fitted.parts:
        return
    # The axes are the arm, the kind of sum, and the column. The first column is the constant.
    sums = fitted.parts["balance"].reshape(2, 3, -1)
    columns = iter(np.transpose(sums[..., 1:] / sums[..., :1]))
    for term in fitted.design.covariates:
        variable = summary.asked.variables[term.variable]
        own = [next(columns) for _ in range(term.straight)]
        lines: dict[int | None, Floats2] = {None: own[0]}
        if not term.numeric:
            by_level = dict(zip(term.levels, own, strict=True))
            by_level[summary.commonest(term.variable)] = 1 - np.sum(own, axis=0)
            # Of two levels, the second says it all.
            lines = {k: by_level[k] for k in sorted(by_level)[len(by_level) == 2 :]}
        for level, (mean, square, weighted) in lines.items():
            variance = np.maximum(square - mean**2, 0)
            spread = max(math.sqrt(variance.mean()), 1e-9)
            rows = sums[:, 0, 0]
            yield Baseline(
                variable=variable.name,
                level=None if level is None else variable.levels[level],
                means=tuple(term.mean + term.deviation * mean),
                deviations=tuple(
                    term.deviation * np.sqrt(variance * rows / np.maximum(rows - 1, 1))
                ),
                before=(mean[1] - mean[0]) / spread,
                after=(weighted[1] - weighted[0]) / spread,
            )


def _heterogeneity(sums: Mapping[str, float], patients: float) -> Heterogeneity | None:
    if (sites := round(sums["sites"])) < 2:
        return None
    q = max(patients * (sums["square"] - sums["estimate"] ** 2 / sums["precision"]), 0)
    (p_value,) = p_values(np.array([[q, sites - 1]]))
    return Heterogeneity(
        sites=sites, q=q, p_value=p_value, i_squared=max(1 - (sites - 1) / max(q, 1e-9), 0)
    )


def _e_value(effects: list[Effect], deviation: float) -> EValue | None:
    """The least risk ratio that a hidden confounder needs with both treatment and outcome."""
    found = {
        effect.measure: np.array([effect.estimate, effect.low, effect.high]) for effect in effects
    }
    if "mean_difference" in found:
        logs = _LOG_RISK_RATIO_PER_DEVIATION * found["mean_difference"] / deviation
    elif "risk_ratio" in found:
        logs = np.log(found["risk_ratio"])
    else:
        return None
    nearest = 0 if logs[1] <= 0 <= logs[2] else np.abs(logs[1:]).min()
    ratios = np.exp([abs(logs[0]), nearest])
    of_estimate, of_interval = ratios + np.sqrt(ratios * (ratios - 1))
    return EValue(estimate=of_estimate, interval=of_interval)
