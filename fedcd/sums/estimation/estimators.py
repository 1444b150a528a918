"""Each patient's term in the estimators of an arm's risk or mean, and their influence on it.

With e the chance of an arm, m the outcome that the model expects in it, and Y the outcome, a
patient adds m to the standardised estimator. One who is in the arm adds Y / e to the weighted
estimator, and the doubly robust one adds (Y - m) / e to m (Robins et al. 1994). For a time to an
event, each period has such a residual, which is also divided by the chance of being followed that
long.

A patient's influence includes their part in fitting the models of treatment and outcome. So an
interval holds when one of the two is wrong, and where the outcome has to be extrapolated.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.arrays import Floats, Floats2
from fedcd.study.settings import Estimand
from fedcd.sums.estimation.boosting import Correction, boost
from fedcd.sums.estimation.derivatives import WithModels
from fedcd.sums.estimation.models import Inputs, Sensitivity, SiteFit
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.view import View
from fedcd.sums.wire import Record

_LEAST_PROPENSITY = 0.002
_LEAST_FOLLOWED = 0.02
"""No chance of an arm, or of still being followed, counts as less than these."""
_MOST_LEVERAGE = 0.8

Estimator = Literal["doubly robust", "standardised", "weighted"]


class Quantity(Record):
    """A risk or a mean that is estimated in each arm."""

    estimator: Estimator = "doubly robust"
    period: int = Field(default=-1, ge=-1)
    """The risk is that by the end of this period. The default is the last."""
    subgroup: Condition | None = None


class Contribution(NamedTuple):
    """A quantity in one arm is the sum of `terms` over the sum of `weights`, over all sites."""

    terms: Floats
    weights: Floats
    sensitivities: dict[str, Sensitivity]
    """Those of the sum of `terms` to each model that it depends on."""


class AboutEffect(WithModels):
    """Its models are "propensity" and "outcome", and for a time "competing" and "censoring"."""

    arm_levels: tuple[int, int]
    """The control arm and the treated one, among the levels of the propensity's outcome."""
    estimand: Estimand
    boosting: bool
    seed: int = Field(ge=0, lt=2**63)

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if not {"propensity", "outcome"} <= self.models.keys():
            raise ValueError("a model is lacking")
        if any(model.family in ("cox", "ordinal") for model in self.models.values()):
            raise ValueError("a model predicts no risk")
        return self

    def each_estimators(self, view: View) -> Iterator["Estimators"]:
        """The trees of boosting are grown on the first data set, and correct them all."""
        outcome, correction = self.models["outcome"], None
        features = sorted(outcome.variables - {outcome.outcome})
        for number, (values, parameters) in enumerate(self.with_parameters(view)):
            fits = {name: SiteFit(m, values, parameters[name]) for name, m in self.models.items()}
            if not number and self.boosting and not outcome.follow_up and len(features) > 1:
                correction = self._correction(view, values[features].T, fits["outcome"])
            yield Estimators(self, values, fits, correction, features)

    def _correction(self, view: View, features: Floats2, fit: SiteFit) -> Correction | None:
        slot = f"boosting of {sorted(fit.model.variables)} in {self.complete_in}"
        key = view.sample, self.variables, fit.model, self.parameters.tobytes(), self.seed
        rng = view.rng("boosting", self.seed)
        return view.data.keep(slot, key, lambda: boost(features, fit.residuals[:, 0], rng))


class Estimators:
    """On one data set of one site. Pairs run over the arms, the control arm first."""

    def __init__(
        self,
        request: AboutEffect,
        values: Floats2,
        fits: dict[str, SiteFit],
        correction: Correction | None,
        features: list[int],
    ) -> None:
        self.values, self.fits, self.boosted = values, fits, correction is not None
        self._estimand, propensity = request.estimand, fits["propensity"]
        treated = propensity.outcomes[:, 0]
        self.propensity = chance = propensity.fitted[:, 0]
        self.in_arm = np.array([1 - treated, treated])
        # The estimand averages over patients in proportion to a function of their propensity. The
        # second function of each pair also corrects for the error in that (Li et al. 2018).
        tilt, self.weights = {
            "all": (np.ones_like(chance), np.ones_like(chance)),
            "treated": (chance, treated),
            "overlap": (chance * (1 - chance), (treated - chance) ** 2),
        }[request.estimand]
        self.arm_weights = self.in_arm * tilt / np.maximum([1 - chance, chance], _LEAST_PROPENSITY)
        """They make each arm stand for the patients of the estimand."""

        self._residuals = {name: fit.residuals for name, fit in fits.items()}
        self._inputs: list[dict[str, Inputs]] = []
        self._predicted: list[dict[str, Floats2]] = []
        for level in request.arm_levels:
            supposed = values.copy()
            supposed[propensity.model.outcome] = level
            names: list[str] = [name for name in ("outcome", "competing") if name in fits]
            inputs = {name: SiteFit.inputs_of(fits[name].model, supposed) for name in names}
            self._inputs.append(inputs)
            self._predicted.append({name: fits[name].predict(inputs[name]) for name in names})
            if correction:
                self._predicted[-1]["trees"] = correction(supposed[features].T)[:, None]
        if correction:
            by_trees = np.where(treated[:, None], *(p["trees"] for p in self._predicted[::-1]))
            self._residuals["outcome"] = self._residuals["outcome"] - by_trees
        self._followed = self._chance_of_being_followed()

    def _chance_of_being_followed(self) -> Floats2:
        """At the middle of each period."""
        if "censoring" not in self.fits:
            return np.ones_like(self.fits["outcome"].fitted)
        hazards = self.fits["censoring"].fitted
        at_start = np.cumprod(np.insert(1 - hazards[:, :-1], 0, 1, axis=1), axis=1)
        return np.asarray(np.maximum(at_start * (1 - hazards / 2), _LEAST_FOLLOWED))

    def _expected(self, arm: int, periods: int) -> tuple[Floats, Floats2, dict[str, Floats2]]:
        """The risk by some periods, the chance of reaching each, and the effect of its hazards.

        That effect is the derivative of the risk along a period's hazard, for a patient who reaches
        the period. An outcome without a time is the case of one period.
        """
        predicted = self._predicted[arm]
        hazards = predicted["outcome"][:, :periods]
        competing = predicted.get("competing", np.zeros_like(hazards))[:, :periods]
        passing = (1 - hazards) * (1 - competing)
        later = np.zeros_like(hazards)  # The risk that is left to one who passes the period.
        for k in range(periods - 1, 0, -1):
            later[:, k - 1] = hazards[:, k] + passing[:, k] * later[:, k]
        reaching = np.ones_like(hazards)
        reaching[:, 1:] = np.cumprod(passing[:, :-1], axis=1)
        effects = {"outcome": 1 - (1 - competing) * later}
        if "competing" in predicted:
            effects["competing"] = -later
        return hazards[:, 0] + passing[:, 0] * later[:, 0], reaching, effects

    def contribution(self, quantity: Quantity, arm: int) -> Contribution:
        outcome = self.fits["outcome"]
        periods = quantity.period % outcome.fitted.shape[1] + 1
        inside = quantity.subgroup.holds(self.values) if quantity.subgroup else 1.0
        weights, arm_weights = self.weights * inside, self.arm_weights[arm] * inside
        residual_weights = arm_weights[:, None] / self._followed[:, :periods]
        if quantity.estimator == "weighted":
            terms = (residual_weights * outcome.outcomes[:, :periods]).sum(axis=1)
            return Contribution(terms, arm_weights, {})
        robust = quantity.estimator == "doubly robust"
        expected, reaching, effects = self._expected(arm, periods)
        if robust and self.boosted:
            expected = expected + self._predicted[arm]["trees"][:, 0]
        corrections, sensitivities = np.zeros(len(expected)), {}
        for name, effect in effects.items():
            fit, predicted = self.fits[name], self._predicted[arm]
            exposure = weights[:, None] * reaching
            if name == "competing":
                exposure = exposure * (1 - predicted["outcome"][:, :periods])
            if robust:
                residuals = self._residuals[name][:, :periods]
                corrections += (residual_weights * effect * residuals).sum(axis=1)
                exposure = exposure - residual_weights * fit.at_risk[:, :periods]
            derivatives = np.zeros_like(fit.fitted)
            derivatives[:, :periods] = (
                exposure * effect * fit.variance(predicted[name][:, :periods])
            )
            sensitivities[name] = fit.sensitivity(derivatives, self._inputs[arm][name])
        if robust:
            sensitivities["propensity"] = self._to_propensity(corrections)
        return Contribution(weights * expected + corrections, weights, sensitivities)

    def _to_propensity(self, corrections: Floats) -> Sensitivity:
        fit, chance = self.fits["propensity"], self.propensity
        of_log_tilt = {"all": 0 * chance, "treated": 1 - chance, "overlap": 1 - 2 * chance}
        derivatives = corrections * (of_log_tilt[self._estimand] - fit.residuals[:, 0])
        return fit.sensitivity(derivatives[:, None], fit.inputs)

    def influence(
        self, part: Contribution, estimate: float, directions: dict[str, Floats]
    ) -> Floats:
        """Each patient's influence on the sum of the terms, around the estimate."""
        influence = part.terms - estimate * part.weights
        for name, (_, to_site_score) in part.sensitivities.items():
            residuals = self._residuals[name]
            influence += self.fits[name].influence(residuals, directions[name], to_site_score)
        if not part.sensitivities:
            return influence
        # A site's intercept absorbs a part of each residual, which matters where it is small.
        return np.asarray(
            influence / np.sqrt(1 - self.fits["outcome"].leverage.clip(0, _MOST_LEVERAGE))
        )
