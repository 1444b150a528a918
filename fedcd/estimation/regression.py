"""Fit regressions on every imputed data set by Newton's method, and pool them by Rubin's rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedcd.estimation.imputation import Imputed
from fedcd.federation.newton import Newton, Point
from fedcd.federation.plan import Plan
from fedcd.model.effects import Interval
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.sums.estimation.completed import as_bits
from fedcd.sums.estimation.derivatives import LARGEST_COEFFICIENT, ModelDerivatives
from fedcd.sums.estimation.models import RegressionModel

WEAK_PRIOR = 0.04
"""The precision of a normal prior on a slope, with a deviation of 5. It keeps every slope
finite."""
_BASELINE_PRIOR = 1e-3
_CONVERGED = 1e-2
"""When a step would gain less likelihood, it is taken unseen and leaves next to nothing."""
UNSETTLED = 0.5
"""A step that would still gain this much moves the slopes by one standard error."""
_LARGEST_LOG = 700


class Start(NamedTuple):
    """A model to fit, a guess at its baselines, and the precision of the prior on its slopes."""

    model: RegressionModel
    baselines: Floats
    slope_precision: float = WEAK_PRIOR


class Fit(NamedTuple):
    """One model. Each array runs over the data sets first."""

    model: RegressionModel
    parameters: Floats2
    inverse_hessians: Floats
    losses: Floats
    remaining: float
    """The most likelihood that one more step would gain on any data set."""


@dataclass(frozen=True)
class Fits:
    data: Imputed
    by_name: Mapping[str, Fit]
    rows: int
    sites: int
    """Those that took part."""

    def fields(self, *names: str) -> dict[str, Any]:
        """Those of a `WithModels` request about some of the models."""
        parameters = np.hstack([self.by_name[name].parameters for name in names])
        models = {name: self.by_name[name].model for name in names}
        return self.data.fields | {"models": models, "parameters": as_bits(parameters)}


def fit(data: Imputed, starts: Mapping[str, Start], most_steps: int = 7) -> Plan[Fits]:
    """Models share the rounds. One that has converged on every data set is not asked again."""
    centres = {
        name: np.pad(baselines, (0, model.size - model.baselines))
        for name, (model, baselines, _) in starts.items()
    }
    searches = {name: [Newton(centres[name]) for _ in range(data.count)] for name in starts}
    hessians: dict[str, Floats] = {}
    waiting, shared = list(starts), data.fields
    for _ in range(most_steps):
        trials = np.hstack([[search.trial for search in searches[name]] for name in waiting])
        answers = yield ModelDerivatives(
            **shared,
            models={name: starts[name].model for name in waiting},
            parameters=as_bits(trials.clip(-LARGEST_COEFFICIENT, LARGEST_COEFFICIENT)),
        )
        if not (rows := round(answers["rows"])) or (answers["declined"] and data.complete_in):
            raise InputError("The sites' policies allow no sums over these patients.")
        for name in waiting:
            model, _, slope_precision = starts[name]
            prior = np.full(model.size, slope_precision)
            prior[: model.baselines] = min(_BASELINE_PRIOR, slope_precision)
            hessians[name] = answers[f"{name} hessian"] + np.diag(prior)
            for k, search in enumerate(searches[name]):
                moved = search.trial - centres[name]
                loss = answers[f"{name} loss"][k] + prior @ moved**2 / 2
                gradient = answers[f"{name} gradient"][k] + prior * moved
                search.take(Point(search.trial, rows, loss, gradient, hessians[name][k], 0))
        waiting = [n for n in waiting if any(s.remaining > _CONVERGED for s in searches[n])]
        if not waiting:
            break
    fits = {
        name: Fit(
            starts[name].model,
            np.array([search.estimate for search in by_dataset]),
            np.linalg.inv(hessians[name]).astype(float),
            np.array([search.loss - search.remaining for search in by_dataset]),
            max(search.remaining for search in by_dataset),
        )
        for name, by_dataset in searches.items()
    }
    return Fits(data, fits, rows, round(answers["sites"]))


class Pooled(NamedTuple):
    """An estimate over all imputations."""

    estimate: float
    variance: float
    degrees_of_freedom: float = math.inf
    missing_information: float = 0.0
    """The share of the variance that is due to missing values."""

    def interval(self, least: float = -math.inf, most: float = math.inf) -> Interval:
        from scipy.special import stdtrit

        reach = stdtrit(min(self.degrees_of_freedom, 1e9), 0.975) * math.sqrt(max(self.variance, 0))
        low, middle, high = np.clip(self.estimate + reach * np.array([-1, 0, 1]), least, most)
        return Interval(estimate=middle, low=low, high=high)

    def ratio(self) -> Interval:
        """The interval of a ratio, of which this is the logarithm."""
        logs = self.interval(-_LARGEST_LOG, _LARGEST_LOG)
        return Interval(**{end: math.exp(value) for end, value in logs})

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        statistic = abs(self.estimate) / math.sqrt(max(self.variance, 1e-300))
        return float(2 * stdtr(min(self.degrees_of_freedom, 1e9), -statistic))


def pool(estimates: Floats, variances: Floats, complete_freedom: float = math.inf) -> Pooled:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    count, within = len(estimates), float(np.mean(variances))
    between = (1 + 1 / count) * float(np.var(estimates, ddof=1)) if count > 1 else 0.0
    if not between:
        return Pooled(float(np.mean(estimates)), within, complete_freedom)
    share = between / (within + between)
    observed = (1 - 2 / (complete_freedom + 3)) * complete_freedom * max(1 - share, 1e-6)
    freedom = 1 / (share**2 / (count - 1) + 1 / observed)
    return Pooled(float(np.mean(estimates)), within + between, freedom, share)


def joint_p_value(estimates: Floats2, covariances: Floats) -> float:
    """Wald's test that several estimates are all 0. Both arrays run over the data sets first."""
    from scipy.special import chdtrc

    count, size = estimates.shape
    total = covariances.mean(axis=0)
    if count > 1:  # Few imputations give only the average increase in variance (Li et al. 1991).
        between = np.cov(estimates, rowvar=False).reshape(size, size)
        total = total * (1 + (1 + 1 / count) * np.trace(between @ np.linalg.pinv(total)) / size)
    mean = estimates.mean(axis=0)
    return float(chdtrc(size, mean @ np.linalg.pinv(total) @ mean))
