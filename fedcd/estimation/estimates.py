"""Risks, means and their contrasts, from the sites' totals and the products of their influence."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedcd.estimation.arms import Arms
from fedcd.estimation.design import Design
from fedcd.estimation.imputation import Imputed
from fedcd.estimation.regression import Fits, Pooled, fit, joint_p_value, pool
from fedcd.federation.plan import Plan
from fedcd.model.effects import Effect, Measure
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.study.settings import EffectSettings
from fedcd.sums.estimation.completed import as_bits
from fedcd.sums.estimation.effect_totals import EffectTotals, InfluenceProducts
from fedcd.sums.estimation.estimators import Quantity

MAIN = Quantity()


def as_effect(measure: Measure, pooled: Pooled) -> Effect:
    """A ratio is given by its logarithm."""
    limit = 1 if measure == "risk_difference" else math.inf
    interval = pooled.ratio() if measure.endswith("ratio") else pooled.interval(-limit, limit)
    return Effect(measure=measure, p_value=pooled.p_value, **dict(interval))


@dataclass(frozen=True)
class Estimates:
    """All that one set of covariates gives on some data sets."""

    arms: Arms
    design: Design
    fits: Fits
    quantities: Sequence[Quantity] = ()
    values: Floats = field(default_factory=lambda: np.zeros(0))
    """By data set, quantity and arm, in the outcome's unit."""
    covariances: Floats = field(default_factory=lambda: np.zeros(0))
    """For each data set, among those values in that order."""

    def _variances(self, gradients: Floats) -> Floats:
        """For each data set, the covariance of some functions with these derivatives."""
        flat = gradients.reshape(len(gradients), gradients.shape[1], -1)
        return np.asarray(flat @ self.covariances @ flat.swapaxes(1, 2))

    def combination(self, weights: dict[Quantity, tuple[float, float]]) -> Pooled:
        """A weighted sum of quantities, with a weight for each arm."""
        gradients = np.zeros_like(self.values)
        for quantity, by_arm in weights.items():
            gradients[:, self.quantities.index(quantity)] = by_arm
        estimates = (gradients * self.values).sum(axis=(1, 2))
        return pool(estimates, self._variances(gradients[:, None])[:, 0, 0], self._freedom)

    @property
    def _freedom(self) -> float:
        return max(self.fits.rows - self.design.columns - 2, 3)

    def contrasts(self, quantities: Sequence[Quantity], measure: Measure) -> tuple[Floats2, Floats]:
        """For each data set, a measure for each quantity, and their covariance.

        Raises:
            ArithmeticError: A risk ratio is asked for, and some risk is not above 0.
        """
        places = list(map(self.quantities.index, quantities))
        values, signs = self.values[:, places], np.array([-1.0, 1.0])
        gradients = np.zeros((len(values), len(places), *self.values.shape[1:]))
        if measure == "risk_ratio" and values.min() <= 0:
            raise ArithmeticError
        for k, place in enumerate(places):
            gradients[:, k, place] = signs / values[:, k] if measure == "risk_ratio" else signs
        estimates = (np.log(values) if measure == "risk_ratio" else values) @ signs
        return estimates, self._variances(gradients)

    def slopes(self, name: str, count: int = 1) -> tuple[Floats2, Floats]:
        """The first slopes of a model, and their covariance, for each data set."""
        model, parameters, inverse_hessians, *_ = self.fits.by_name[name]
        first = slice(model.baselines, model.baselines + count)
        return parameters[:, first], inverse_hessians[:, first, first]

    def measures(
        self, quantities: Sequence[Quantity] = (MAIN,), conditional: str = "conditional"
    ) -> dict[Measure, tuple[Floats2, Floats]]:
        """Every measure that the outcome has, for each of the quantities."""
        measures: dict[Measure, tuple[Floats2, Floats]] = {}
        if self.quantities and self.arms.events is None:
            measures["mean_difference"] = self.contrasts(quantities, "mean_difference")
        elif self.quantities:
            measures["risk_difference"] = self.contrasts(quantities, "risk_difference")
            with suppress(ArithmeticError):
                measures["risk_ratio"] = self.contrasts(quantities, "risk_ratio")
        if conditional in self.fits.by_name:
            ratio: Measure = "hazard_ratio" if self.arms.survival else "odds_ratio"
            measures[ratio] = self.slopes(conditional, len(quantities))
        return measures

    def pooled(self, measure: Measure, estimates: Floats, variances: Floats) -> Pooled:
        by_likelihood = measure in ("hazard_ratio", "odds_ratio")
        return pool(estimates, variances, math.inf if by_likelihood else self._freedom)

    def overall(self) -> dict[Measure, Pooled]:
        return {
            measure: self.pooled(measure, estimates[:, 0], covariances[:, 0, 0])
            for measure, (estimates, covariances) in self.measures().items()
        }

    @property
    def effects(self) -> list[Effect]:
        return [as_effect(*pair) for pair in self.overall().items()]


def equality_p_value(estimates: Floats2, covariances: Floats) -> float:
    """Of the hypothesis that some estimates all have the same value."""
    differences = np.diff(np.eye(estimates.shape[1]), axis=0)
    return joint_p_value(estimates @ differences.T, differences @ covariances @ differences.T)


def effect_fields(
    arms: Arms, design: Design, fits: Fits, settings: EffectSettings
) -> dict[str, Any]:
    """Those of an `AboutEffect` request. Whoever asks for a form of model gets no boosting."""
    return fits.fields(*design.marginal) | {
        "arm_levels": arms.question.arm_levels,
        "estimand": settings.estimand,
        "boosting": settings.knots is None,
        "seed": settings.seed,
    }


def estimate(
    arms: Arms,
    design: Design,
    data: Imputed,
    settings: EffectSettings,
    quantities: Sequence[Quantity] = (MAIN,),
) -> Plan[Estimates]:
    """Fit the models, and then take two rounds for the totals and their variance."""
    fits = yield from fit(data, design.starts)
    if not design.marginal:
        return Estimates(arms, design, fits)
    fields = effect_fields(arms, design, fits, settings)
    fields["quantities"] = tuple(quantities)
    request = EffectTotals(**fields)
    totals = yield request
    if totals["declined"] and data.complete_in:
        raise InputError("The sites' policies allow no sums over these patients.")
    weights = np.maximum(totals["weights"], 1e-9)
    ratios, derivatives = totals["terms"] / weights, request.by_model(totals["derivatives"])
    directions = np.concatenate(
        [
            along @ fits.by_name[name].inverse_hessians[:, None]
            for name, along in derivatives.items()
        ],
        axis=-1,
    )
    answers = yield InfluenceProducts(
        **fields, estimates=as_bits(ratios), directions=as_bits(directions), patients=fits.rows
    )
    # Fitting shrinks the residuals, by about one patient for each slope.
    outcome = fits.by_name["outcome"].model
    inflation = fits.rows / max(fits.rows - outcome.size + outcome.baselines, fits.rows / 2)
    scales = design.unit / weights.reshape(len(weights), -1)
    covariances = answers["products"] * fits.rows * inflation * scales[:, :, None] * scales[:, None]
    return Estimates(
        arms, design, fits, quantities, design.origin + design.unit * ratios, covariances
    )
