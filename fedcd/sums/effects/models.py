"""The models of treatment, outcome and censoring at one site, at the shared slopes.

Each fits the site's own intercept or baseline hazard. An interval has to count that all of these
were estimated, so each model can also say how a weighted sum that uses it would change with a
patient's weight through the site's own part, and with each shared slope.
"""

from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.sums.effects.cohort import Cohort
from fedcd.sums.fields import square
from fedcd.sums.regression.cox import CoxStratum
from fedcd.sums.regression.intercepts import fit_offsets
from fedcd.sums.regression.kernel import LINEAR, LOGISTIC
from fedcd.sums.regression.layout import GRADIENT, ROWS, answer_size
from fedcd.sums.regression.logistic import expit
from fedcd.sums.regression.sums import FREE, regression_sums
from fedcd.sums.wire import from_fixed

_LEAST_CHANCE = 1e-4
"""No chance of a treatment, or of staying in follow-up, counts as less. It keeps sums finite."""


class Sensitivity(NamedTuple):
    of_rows: Floats
    of_slopes: Floats


def slope_sums(
    model: int, inputs: Floats2, outputs: Floats, weights: Floats, slopes: Floats
) -> Floats:
    """The answer about a regression's slopes, without the intercept, which is the site's own."""
    if not len(slopes):
        return np.zeros(answer_size(0))
    theta = np.append(0.0, slopes)
    sums = from_fixed(regression_sums(model, inputs, outputs[None], weights, theta)[0])
    sums[ROWS] = len(weights)
    gradient, hessian = np.split(sums[GRADIENT:], [len(theta)])
    of_slopes = hessian[square(len(theta))[1:, 1:][np.tril_indices(len(slopes))]]
    return np.concatenate([sums[:GRADIENT], gradient[1:], of_slopes])


class Regression:
    """A linear or logistic regression with the site's own intercept."""

    def __init__(
        self, model: int, inputs: Floats2, outputs: Floats, weights: Floats, slopes: Floats
    ) -> None:
        self._model, self._inputs, self._weights = model, inputs, weights
        shared = slopes @ inputs
        offered = shared - outputs if model == LINEAR else shared
        found = fit_offsets(
            model, offered[None, None], outputs[None], weights[None], np.array([FREE])
        )
        self._intercept = float(found[0, 0])
        self.fitted, steepness = self._mean(shared)
        self._residuals, self._information = outputs - self.fitted, weights @ steepness + FREE
        self._centre = inputs @ (weights * steepness) / self._information

    def _mean(self, shared: Floats) -> tuple[Floats, Floats]:
        """The expected output, and its derivative along the linear predictor."""
        if self._model == LINEAR:
            return shared + self._intercept, np.ones(len(shared))
        chances = expit(shared + self._intercept)
        return chances, chances * (1 - chances)

    def _through_intercept(self, pull: Floats, direct: Floats) -> Sensitivity:
        total = pull.sum()
        return Sensitivity(
            total / self._information * self._residuals, direct - total * self._centre
        )

    def scores_along(self, direction: Floats) -> Floats:
        return np.asarray(self._residuals * (direction @ self._inputs - direction @ self._centre))


class Propensity(Regression):
    def __init__(self, cohort: Cohort, slopes: Floats) -> None:
        inputs = cohort.covariates[: len(slopes)]
        super().__init__(LOGISTIC, inputs, cohort.treated, cohort.weights, slopes)
        self.inverse = cohort.arms / np.maximum([1 - self.fitted, self.fitted], _LEAST_CHANCE)
        """For each arm, one over the chance of being in it, or 0 for a patient of the other."""

    def sensitivity(self, terms: Floats) -> Sensitivity:
        """For a sum of terms that are each proportional to `inverse`."""
        pull = -self._weights * terms * self._residuals
        return self._through_intercept(pull, self._inputs @ pull)


class OutcomeRegression(Regression):
    def __init__(self, model: int, cohort: Cohort, slopes: Floats) -> None:
        super().__init__(model, cohort.inputs, cohort.outcomes, cohort.weights, slopes)
        self._cohort = cohort
        self._under = [self._mean(cohort.predictors_under(arm, slopes)) for arm in (0, 1)]

    def expected(self, arm: int, time: float) -> Floats:
        return self._under[arm][0]

    def sensitivity(self, arm: int, time: float, multipliers: Floats) -> Sensitivity:
        """For the sum of `multipliers` times `expected`."""
        pull = self._weights * multipliers * self._under[arm][1]
        return self._through_intercept(pull, self._cohort.inputs_under(arm, pull))


class OutcomeHazard(CoxStratum):
    def __init__(self, cohort: Cohort, slopes: Floats) -> None:
        super().__init__(cohort.inputs, cohort.ranks, cohort.outcomes, cohort.weights, slopes)
        self._cohort = cohort
        self._under = [
            self.ratios * np.exp((arm - cohort.treated) * np.clip(slopes[0], -50, 50))
            for arm in (0, 1)
        ]

    def _up_to(self, time: float) -> Floats:
        """Multipliers that pick the baseline at a time."""
        last = np.searchsorted(self._cohort.times, time, "right") - 1
        return np.asarray(np.arange(len(self.baseline)) == last, float)

    def expected(self, arm: int, time: float) -> Floats:
        """Each patient's risk of the event by a time."""
        return np.asarray(-np.expm1(-(self._up_to(time) @ self.baseline) * self._under[arm]))

    def sensitivity(self, arm: int, time: float, multipliers: Floats) -> Sensitivity:
        picked, survival = self._up_to(time), 1 - self.expected(arm, time)
        pull = self._weights * multipliers * survival * self._under[arm]
        of_rows, of_slopes = self.baseline_influence(picked * pull.sum())
        direct = (picked @ self.baseline) * self._cohort.inputs_under(arm, pull)
        return Sensitivity(of_rows, of_slopes + direct)


class Censoring:
    """A Cox model of being censored before the horizon, with a baseline for each arm."""

    def __init__(self, cohort: Cohort, horizon: float, slopes: Floats) -> None:
        self._cohort, self._times = cohort, cohort.times[cohort.ranks]
        censored = (1 - cohort.outcomes) * (self._times < horizon)
        # An event at the time of a censoring counts as the earlier of the two.
        order = 2 * cohort.ranks + (cohort.outcomes == 0)
        self._arms: list[tuple[Ints, Ints, Floats2, CoxStratum]] = []
        self._inverse = np.zeros(cohort.rows)
        for in_arm in cohort.arms:
            rows = np.flatnonzero(in_arm)
            ranks = np.unique(order[rows], return_inverse=True)[1]
            inputs = cohort.covariates[: len(slopes), rows]
            model = CoxStratum(inputs, ranks, censored[rows], cohort.weights[rows], slopes)
            stays = np.exp(-model.baseline[ranks] * model.ratios)
            self._inverse[rows] = cohort.outcomes[rows] / np.maximum(stays, _LEAST_CHANCE)
            self._arms.append((rows, ranks, inputs, model))

    def sums(self) -> Floats:
        return np.asarray(sum(model.sums() for *_, model in self._arms))

    def weighted_events(self, time: float) -> Floats:
        """Each event by a time, over the chance of having been followed until it. Others get 0."""
        return np.asarray(self._inverse * (self._times <= time))

    def sensitivity(self, arm: int, terms: Floats) -> Sensitivity:
        """For a sum of terms in one arm that are each proportional to `weighted_events`."""
        rows, ranks, inputs, model = self._arms[arm]
        pull, of_rows = (
            self._cohort.weights[rows] * terms[rows] * model.ratios,
            np.zeros(len(terms)),
        )
        of_rows[rows], of_slopes = model.baseline_influence(np.bincount(ranks, pull).astype(float))
        return Sensitivity(of_rows, of_slopes + inputs @ (pull * model.baseline[ranks]))

    def scores_along(self, direction: Floats) -> Floats:
        scores = np.zeros(self._cohort.rows)
        for rows, _, _, model in self._arms:
            scores[rows] = model.scores_along(direction)
        return scores
