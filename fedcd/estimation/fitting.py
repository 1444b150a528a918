"""Fit the shared slopes of the models, and add up the estimators under them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedcd.estimation.design import Summary
from fedcd.federation.newton import SLOPE_RIDGE, Newton, unpack
from fedcd.federation.plan import Plan
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.study.study_file import Study
from fedcd.sums.effects.requests import (
    MODELS,
    OUTCOME,
    TREATMENT,
    Design,
    EffectTotals,
    Model,
    ModelSums,
)
from fedcd.sums.regression.layout import ROWS
from fedcd.sums.wire import from_fixed

_MOST_STEPS = 8
"""Newton's method needs about five. With more, a run could pass 15 rounds."""
_CONVERGED = 1e-3
"""When a step would gain less likelihood, it is taken unseen and leaves a millionth of that."""
_UNSETTLED = 0.5
"""A step that would still gain this much moves the slopes by one standard error."""
EXTREME_ODDS = 50
"""A patient whose odds of treatment are this far from the usual has no match in the other arm."""
_NO_OVERLAP = 0.2
"""The share of such patients at which an estimate would be mostly extrapolation."""
_SEPARATED = 0.05
"""A model that leaves less of the outcome's entropy than this predicts it almost perfectly."""


@dataclass(frozen=True)
class Fitted:
    design: Design
    fields: dict[str, Any]
    """The fields of a `Modelled` request."""
    slopes: dict[Model, Floats]
    inverse_hessian: Floats2
    """Over all the slopes. It is zero between two models."""
    fitted_rows: int
    """The complete rows at the sites that had enough to take part in the outcome model."""
    parts: dict[str, Floats]
    """The parts of the `EffectTotals` that no site declined."""


def fit(study: Study, summary: Summary, design: Design) -> Plan[Fitted]:
    asked = summary.asked
    fields = {
        "study": study,
        "variables": asked.variables,
        "question": asked.question,
        "design": design,
    }
    fits = {model: Newton(np.zeros(size)) for model, size in design.sizes.items() if size}
    hessians: dict[Model, Floats2] = {}

    def trial() -> dict[str, Any]:
        return {**fields, "slopes": np.concatenate([f.trial for f in fits.values()]).view(np.int64)}

    for _ in range(_MOST_STEPS):
        request = ModelSums(**trial())
        sums = request.split((yield request).sums)
        for model, newton in fits.items():
            point, ridge = unpack(newton.trial, from_fixed(sums[model])), SLOPE_RIDGE
            hessians[model] = point.hessian + ridge * np.eye(len(point.theta))
            loss = point.loss + ridge * float(point.theta @ point.theta) / 2
            gradient = point.gradient + ridge * point.theta
            newton.take(point._replace(loss=loss, gradient=gradient, hessian=hessians[model]))
        if all(newton.remaining < _CONVERGED for newton in fits.values()):
            break

    odds = (
        summary.arms["rows"][1]
        / summary.arms["rows"][0]
        * np.array([1 / EXTREME_ODDS, EXTREME_ODDS])
    )
    totals = EffectTotals(**trial(), extreme=tuple(odds / (1 + odds)))
    (_, declined), *others = totals.split((yield totals).sums).items()
    parts = {k: from_fixed(own) for (k, own), out in zip(others, declined, strict=True) if not out}
    fitted_rows = round(from_fixed(sums["outcome"])[ROWS])
    _check(summary, fits, parts, fitted_rows)

    inverse, start = np.zeros((len(totals.slopes),) * 2), 0
    for hessian in hessians.values():
        own = slice(start, start := start + len(hessian))
        inverse[own, own] = np.linalg.inv(hessian)
    slopes = {model: fits[model].trial if model in fits else np.zeros(0) for model in MODELS}
    return Fitted(design, trial(), slopes, inverse, fitted_rows, parts)


def _check(
    summary: Summary, fits: dict[Model, Newton], parts: dict[str, Floats], fitted_rows: int
) -> None:
    treatment, outcome = (summary.asked.variables[v].name for v in (TREATMENT, OUTCOME))
    if "counts" not in parts or "totals" not in parts:
        raise InputError(
            "A site's policy does not allow the sums behind the estimate. Use secure aggregation "
            "over 3 or more sites, or adjust for fewer variables."
        )
    _, _, complete, extreme, *_ = parts["counts"]
    if not complete:
        raise InputError(
            "No site has complete patients in both arms. Leave out the covariate with most holes."
        )
    if fitted_rows < complete / 2:
        raise InputError(
            f"Most patients are at sites that have fewer complete rows than the models have slopes "
            f"({len(fits['outcome'].trial)}). Adjust for fewer variables, or merge small sites."
        )
    if extreme > _NO_OVERLAP * complete:
        raise InputError(
            f"The arms do not overlap: for {extreme / complete:.0%} of the patients, the site and "
            f"the covariates all but decide {treatment!r}, so nobody like them is in the other "
            "arm. Look for a covariate that separates the arms or follows the treatment, or keep "
            "only the patients who could have had either."
        )
    risk = summary.arms["events"].sum() / summary.arms["rows"].sum()
    separated = summary.asked.question.kind == "binary" and (
        fits["outcome"].loss / fits["outcome"].rows
        < -_SEPARATED * (risk * np.log(risk) + (1 - risk) * np.log1p(-risk))
    )
    unsettled = [model for model, newton in fits.items() if newton.remaining > _UNSETTLED]
    if separated or unsettled:
        names = {"propensity": repr(treatment), "outcome": repr(outcome), "censoring": "censoring"}
        raise InputError(
            f"The covariates predict {names[(unsettled or ['outcome'])[0]]} almost perfectly for "
            "some patients (separation), so its model does not settle. Leave out a covariate that "
            "follows the treatment or copies the outcome, or merge rare levels."
        )
