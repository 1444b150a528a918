"""Regressions whose slopes all sites share, and their likelihood on one site's rows.

Each site has an intercept of its own, or in a Cox model a baseline hazard. It is fitted at the site
and never leaves it. So a likelihood here is a profile likelihood of the shared parameters, which
are the model's `baselines` and then its slopes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.limits import MAX_LEVELS, MAX_VARIABLES
from fedcd.sums.estimation.follow_up import Ending, FollowUp
from fedcd.sums.estimation.predictors import Condition, Predictor, design
from fedcd.sums.regression.cox import partial_likelihood
from fedcd.sums.regression.logistic import expit
from fedcd.sums.terms import Term
from fedcd.sums.wire import Record

MAX_MODEL_SIZE = 600
"""The most parameters of one model. An answer holds the square of this."""
BORROWING = 0.25
"""The precision of a prior on how far a site's intercept lies from the shared one. A deviation of 2
hardly moves a large site, and keeps a small one finite if it has one arm or no event."""
_LONGEST_STEP, _MOST_STEPS, _CONVERGED = 2.0, 60, 1e-7

Family = Literal["linear", "logistic", "ordinal", "hazard", "cox"]


class RegressionModel(Record):
    """The families are:

    - "linear": `outcome`, standardised by `scale`.
    - "logistic": whether `outcome` is at one of `levels`.
    - "ordinal": proportional odds over the `levels` of `outcome`, in rising order.
    - "hazard": a pooled logistic model of one `ending` of `follow_up`. Each period has a baseline,
      and a second one for the patients in `stratum`.
    - "cox": the hazard of the event over the whole of `follow_up`, stratified by site.
    """

    family: Family
    predictors: tuple[Predictor, ...] = Field(default=(), max_length=3 * MAX_VARIABLES)
    outcome: NonNegativeInt = 0
    scale: Term = Term(basis="standardised")
    levels: tuple[NonNegativeInt, ...] = Field(default=(), max_length=MAX_LEVELS)
    follow_up: FollowUp | None = None
    ending: Ending = "event"
    stratum: Condition | None = None
    site_precision: float = Field(default=BORROWING, ge=1e-6)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.family in ("hazard", "cox")) != (self.follow_up is not None):
            raise ValueError("only a model of a time has a follow-up")
        if not 0 < self.size <= MAX_MODEL_SIZE or self.baselines < 0:
            raise ValueError("no parameters, or too many")
        return self

    @property
    def baselines(self) -> int:
        if self.follow_up:
            strata = 0 if self.family == "cox" else 2 if self.stratum else 1
            return strata * self.follow_up.periods
        return len(self.levels) - 1 if self.family == "ordinal" else 1

    @cached_property
    def size(self) -> int:
        return self.baselines + sum(predictor.width for predictor in self.predictors)

    @property
    def variables(self) -> set[int]:
        named = set(self.follow_up.variables if self.follow_up else [self.outcome])
        named |= {self.stratum.variable} if self.stratum else set()
        return named.union(*(predictor.variables for predictor in self.predictors))


class Likelihood(NamedTuple):
    """The negative log-likelihood and its derivatives. A linear model takes its variance as 1."""

    loss: float
    gradient: Floats
    hessian: Floats2


def likelihood(model: RegressionModel, values: Floats2, parameters: Floats) -> Likelihood:
    if model.family == "cox":
        return _cox(model, values, parameters)
    if model.family == "ordinal":
        return _ordinal(model, values, parameters)
    return SiteFit(model, values, parameters).likelihood()


def _site_intercept(derivatives: Callable[[float], tuple[float, float]], precision: float) -> float:
    """The mode of the intercept, given the score and the information that the rows have for it."""
    intercept, longest, last = 0.0, _LONGEST_STEP, 0.0
    for _ in range(_MOST_STEPS):
        score, information = derivatives(intercept)
        step = (score - precision * intercept) / (information + precision)
        longest *= 0.5 if step * last < 0 else 1
        intercept += (last := min(max(step, -longest), longest))
        if abs(step) < _CONVERGED**0.5:  # The step that was just taken squares this error.
            break
    return intercept


class Inputs(NamedTuple):
    """What a model predicts from, for the patients as they are or under another treatment."""

    columns: Floats2
    stratum: Ints


class Sensitivity(NamedTuple):
    """The derivatives of a total that depends on a fitted model."""

    to_shared: Floats
    """Along the shared parameters, with the site's intercept following them."""
    to_site_score: float
    """Along the score of the site's intercept."""


class SiteFit:
    """A linear, logistic or hazard model at one site.

    Its arrays have a row for each patient and a column for each period. Only a hazard model has
    more than one period.
    """

    def __init__(self, model: RegressionModel, values: Floats2, parameters: Floats) -> None:
        self.model, self.inputs = model, self.inputs_of(model, values)
        periods = model.follow_up.periods if model.follow_up else 1
        self._baselines = parameters[: model.baselines].reshape(-1, periods)
        self._slopes = parameters[model.baselines :]
        self.outcomes, self.at_risk = self._outcomes(values)
        shared = self._shared_part(self.inputs)

        def derivatives(intercept: float) -> tuple[float, float]:
            means = self._mean(shared + intercept)
            score = np.vdot(self.at_risk, self.outcomes - means)
            return float(score), float(np.vdot(self.at_risk, self.variance(means)))

        self.intercept = _site_intercept(derivatives, model.site_precision)
        self._linear_predictor = shared + self.intercept
        self.fitted = self._mean(self._linear_predictor)
        self.residuals = self.at_risk * (self.outcomes - self.fitted)
        self._weights = self.at_risk * self.variance(self.fitted)
        self._information = float(self._weights.sum()) + model.site_precision
        self._centre = self._summed(self._weights, self.inputs) / self._information

    @staticmethod
    def inputs_of(model: RegressionModel, values: Floats2) -> Inputs:
        stratum = model.stratum.holds(values) if model.stratum else np.zeros(values.shape[1])
        return Inputs(design(model.predictors, values), stratum.astype(np.int64))

    def _outcomes(self, values: Floats2) -> tuple[Floats2, Floats2]:
        model = self.model
        if model.follow_up:
            return model.follow_up.person_periods(values, model.ending)
        if model.family == "linear":
            outcomes = model.scale.columns(values[model.outcome])[0]
        else:
            outcomes = Condition(variable=model.outcome, levels=model.levels).holds(values) * 1.0
        return outcomes[:, None], np.ones((len(outcomes), 1))

    def _shared_part(self, inputs: Inputs) -> Floats2:
        return np.asarray(
            self._baselines[inputs.stratum] + (self._slopes @ inputs.columns)[:, None]
        )

    def _mean(self, linear_predictor: Floats2) -> Floats2:
        return linear_predictor if self.model.family == "linear" else expit(linear_predictor)

    def variance(self, means: Floats2) -> Floats2:
        """It is also the derivative of the mean along the linear predictor."""
        return np.ones_like(means) if self.model.family == "linear" else means * (1 - means)

    def predict(self, inputs: Inputs) -> Floats2:
        return self._mean(self._shared_part(inputs) + self.intercept)

    def _summed(self, multipliers: Floats2, inputs: Inputs) -> Floats:
        """For each parameter, the sum of `multipliers` times that parameter's column."""
        of_baselines = self._strata(inputs) @ multipliers
        return np.append(of_baselines, inputs.columns @ multipliers.sum(axis=1))

    def _strata(self, inputs: Inputs) -> Floats2:
        return np.asarray(inputs.stratum == np.arange(len(self._baselines))[:, None], float)

    def likelihood(self) -> Likelihood:
        columns, weights = self.inputs.columns, self._weights
        if self.model.family == "linear":
            loss = np.vdot(self.residuals, self.residuals) / 2
        else:
            log_odds = self._linear_predictor
            loss = np.vdot(self.at_risk, np.logaddexp(0, log_odds) - self.outcomes * log_odds)
        strata = self._strata(self.inputs)
        cross = np.hstack([columns @ (weights * marks[:, None]) for marks in strata])
        rooted = columns * np.sqrt(weights.sum(axis=1))
        hessian = np.block(
            [[np.diag((strata @ weights).ravel()), cross.T], [cross, rooted @ rooted.T]]
        )
        return Likelihood(
            float(loss) + self.model.site_precision * self.intercept**2 / 2,
            -self._summed(self.residuals, self.inputs),
            hessian - self._information * np.outer(self._centre, self._centre),
        )

    @property
    def leverage(self) -> Floats:
        """The share of each patient's residual that fitting the site's intercept absorbs."""
        return np.asarray(self._weights.sum(axis=1) / self._information)

    def sensitivity(self, derivatives: Floats2, inputs: Inputs) -> Sensitivity:
        """`derivatives` are those of a total along each linear predictor of `inputs`."""
        total = float(derivatives.sum())
        to_shared = self._summed(derivatives, inputs) - total * self._centre
        return Sensitivity(to_shared, total / self._information)

    def influence(self, residuals: Floats2, direction: Floats, to_site_score: float) -> Floats:
        """How a total follows each patient's weight in the fit of this model.

        `direction` is the total's `to_shared` over all sites, times the inverse Hessian.
        """
        of_baselines = direction[: self.model.baselines].reshape(self._baselines.shape)
        of_slopes = direction[self.model.baselines :] @ self.inputs.columns
        shift = of_slopes - direction @ self._centre + to_site_score
        return np.asarray((residuals * (of_baselines[self.inputs.stratum] + shift[:, None])).sum(1))


def _cox(model: RegressionModel, values: Floats2, slopes: Floats) -> Likelihood:
    assert model.follow_up
    values = values[:, model.follow_up.known(values)]
    times, events = values[model.follow_up.time], model.follow_up.event.holds(values).astype(float)
    return Likelihood(*partial_likelihood(design(model.predictors, values), times, events, slopes))


def _ordinal(model: RegressionModel, values: Floats2, parameters: Floats) -> Likelihood:
    """The log-odds of a level above the j-th is the j-th baseline plus the linear predictor."""
    ranks = (values[model.outcome] == np.array(model.levels)[:, None]).argmax(axis=0)
    columns, count = design(model.predictors, values), model.baselines
    shared = parameters[count:] @ columns
    ends = np.concatenate(([np.inf], parameters[:count], [-np.inf]))

    def at(intercept: float) -> tuple[Floats, ...]:
        """Each patient's chance, and the derivatives of its log along the two ends of the level."""
        from_here, above = (expit(ends[ranks + step] + shared + intercept) for step in (0, 1))
        chance = np.maximum(from_here - above, 1e-12)
        lower, upper = from_here * (1 - from_here) / chance, -above * (1 - above) / chance
        in_lower, in_upper = lower * (lower - 1 + 2 * from_here), upper * (upper - 1 + 2 * above)
        return chance, lower, upper, in_lower, in_upper, lower * upper

    def derivatives(intercept: float) -> tuple[float, float]:
        _, lower, upper, in_lower, in_upper, across = at(intercept)
        return float((lower + upper).sum()), float((in_lower + in_upper + 2 * across).sum())

    intercept = _site_intercept(derivatives, model.site_precision)
    chance, lower, upper, in_lower, in_upper, across = at(intercept)
    # The site's intercept is taken as one more parameter, and is then profiled out.
    a, b = (
        np.vstack([ranks + step == np.arange(count)[:, None], columns, np.ones(len(ranks))])
        for step in (-1, 0)
    )
    hessian = (a * in_lower + b * across) @ a.T + (b * in_upper + a * across) @ b.T
    following = hessian[-1, :-1] / (hessian[-1, -1] + model.site_precision)
    return Likelihood(
        float(-np.log(chance).sum()) + model.site_precision * intercept**2 / 2,
        -(a @ lower + b @ upper)[:-1],
        hessian[:-1, :-1] - np.outer(following, hessian[-1, :-1]),
    )
