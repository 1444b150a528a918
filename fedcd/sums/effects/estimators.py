"""Each patient's term in the estimators of an arm's mean outcome, and their influence on its total.

With e the chance of the arm, m the outcome that the model expects in it, and Y the outcome, a
patient adds m to the standardised total. One in the arm adds 1 / e to the weights and Y / e to the
weighted total. The doubly robust total is that of m + (Y - m) / e (Robins et al. 1994). Under
censoring, Y is the event over the chance of having been followed until it.

The influence is the derivative of a total along the patient's weight, through every fitted model.
So the intervals hold when either the model of treatment or that of the outcome is wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedcd.study.arrays import Floats
from fedcd.sums.effects.cohort import Cohort
from fedcd.sums.effects.models import (
    Censoring,
    OutcomeHazard,
    OutcomeRegression,
    Propensity,
    Sensitivity,
)
from fedcd.sums.effects.requests import MODELS, TOTALS, Model, Modelled
from fedcd.sums.regression.kernel import LINEAR, LOGISTIC

OUTCOME_MODELS = {"binary": LOGISTIC, "continuous": LINEAR}


def has_enough_rows(cohort: Cohort, slopes: int) -> bool:
    """Whether the site adds to a model's slopes. From fewer rows, the sums could give them away."""
    return cohort.rows > slopes + 1


@dataclass(frozen=True)
class Total:
    value: float
    of_rows: Floats
    """Its derivative along each complete row's weight, with the shared slopes held still."""
    of_slopes: Floats
    lost_variance: float
    """What the influence misses because the site's own chance of the arm was fitted.

    That fit absorbs one of the k residuals in the arm, which matters at a site where k is small.
    """


class Estimators:
    def __init__(self, cohort: Cohort, request: Modelled) -> None:
        self._cohort, self._request, asked = cohort, request, request.question
        slopes = request.by_model(request.slopes.view(np.float64))
        self.propensity = Propensity(cohort, slopes["propensity"])
        self._outcome: OutcomeRegression | OutcomeHazard
        self._censoring: Censoring | None = None
        if asked.horizon is None:
            self._outcome = OutcomeRegression(OUTCOME_MODELS[asked.kind], cohort, slopes["outcome"])
        else:
            self._outcome = OutcomeHazard(cohort, slopes["outcome"])
            self._censoring = Censoring(cohort, asked.horizon, slopes["censoring"])

    def totals(self) -> Iterator[Total]:
        """`TOTALS` for each arm, and then the curves, in the order of the protocol."""
        asked = self._request.question
        for name in TOTALS:
            yield from (self._total(name, arm, asked.horizon or 0) for arm in (0, 1))
        for time in asked.grid[:-1]:
            yield from (self._total("doubly robust", arm, time) for arm in (0, 1))

    def _total(self, name: str, arm: int, time: float) -> Total:
        cohort, inverse, censoring = self._cohort, self.propensity.inverse[arm], self._censoring
        outcomes = censoring.weighted_events(time) if censoring else cohort.outcomes
        expected = self._outcome.expected(arm, time)
        residuals, lost = inverse * (outcomes - expected), 0.0
        through: dict[Model, Sensitivity] = {}
        if name == "doubly robust":
            terms = expected + residuals
            through["propensity"] = self.propensity.sensitivity(residuals)
            through["outcome"] = self._outcome.sensitivity(arm, time, 1 - inverse)
        elif name == "standardised":
            terms = expected
            through["outcome"] = self._outcome.sensitivity(arm, time, np.ones(cohort.rows))
        else:
            terms = inverse * outcomes if name == "weighted" else inverse
            through["propensity"] = self.propensity.sensitivity(terms)
        if name in ("doubly robust", "weighted"):
            squares = ((cohort.weights * residuals) ** 2).sum() * cohort.rows / (cohort.rows - 1)
            lost = squares / cohort.arms[arm].sum()
            if censoring:
                through["censoring"] = censoring.sensitivity(arm, inverse * outcomes)
        sizes = self._request.design.sizes
        return Total(
            value=float(cohort.weights @ terms),
            of_rows=sum((own.of_rows for own in through.values()), terms),
            of_slopes=np.concatenate(
                [through[m].of_slopes if m in through else np.zeros(sizes[m]) for m in MODELS]
            ),
            lost_variance=lost,
        )

    def through_slopes(self, direction: Floats) -> Floats:
        """Each complete row's influence, by way of its part in fitting the shared slopes."""
        models = (self.propensity, self._outcome, self._censoring)
        influence = np.zeros(self._cohort.rows)
        for model, own in zip(models, self._request.by_model(direction).values(), strict=True):
            if model and own.any() and has_enough_rows(self._cohort, len(own)):
                influence += model.scores_along(own)
        return influence
