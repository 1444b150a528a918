"""One stratum of a Cox model. Its baseline hazard, and so every event time, stays at the site."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.sums.regression.layout import GRADIENT, LOSS, ROWS, WEIGHT, answer_size

_LARGEST_LOG_RATIO = 50.0
"""Keeps a hazard ratio finite, whatever slopes are asked about."""
_EMPTIED = 1 - 1e-9
"""From this share of a risk set on, its events are taken to empty it."""


def _from_the_end(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]


class CoxStratum:
    """Tied events are handled by Efron's method. A row of `inputs` is one column of the data."""

    def __init__(
        self, inputs: Floats2, ranks: Ints, events: Floats, weights: Floats, slopes: Floats
    ) -> None:
        """`ranks` numbers the distinct times from 0, in their order. `events` is 1 or 0."""
        self._inputs, self._ranks, self._events, self._weights = inputs, ranks, events, weights
        self._times = int(ranks.max(initial=0)) + 1
        self._log_ratios = np.clip(slopes @ inputs, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
        self.ratios: Floats = np.exp(self._log_ratios)
        self._risks = weights * self.ratios
        self._at_risk = np.maximum(_from_the_end(self._by_time(self._risks)), 1e-300)

        # Efron's method takes the tied events in turn, each with a fraction of them already gone.
        self._event_ranks = np.sort(ranks[events > 0])
        tied = np.maximum(self._by_time(events), 1)
        turn = np.arange(len(self._event_ranks))
        turn -= np.searchsorted(self._event_ranks, self._event_ranks)
        self._gone, self._tied = turn / tied[self._event_ranks], tied
        failed = self._by_time(weights * events)
        self._event_weights = (failed / tied)[self._event_ranks]
        self._denominators = self._risk_set_sums(self._risks)

        # The baseline is a product limit, which without covariates is the Kaplan-Meier curve.
        failed_risks = self._by_time(self._risks * events)
        share = np.minimum(failed_risks / self._at_risk, _EMPTIED)
        steps = -np.log1p(-share) * failed / np.maximum(failed_risks, 1e-300)
        self.baseline: Floats = np.cumsum(steps)
        """The cumulative hazard at each distinct time, for a ratio of 1."""
        self._breslow_steps = failed / self._at_risk
        self._step_per_breslow = np.where(share < _EMPTIED, 1 / (1 - share), 0)

    def _by_time(self, values: Floats) -> Floats:
        return np.bincount(self._ranks, values, self._times).astype(float)

    def _risk_set_sums(self, values: Floats) -> Floats:
        """For each event, the sum of `values` over those who are at risk of it."""
        everyone, tied = _from_the_end(self._by_time(values)), self._by_time(values * self._events)
        return everyone[self._event_ranks] - self._gone * tied[self._event_ranks]

    def _while_at_risk(self, of_events: Floats) -> Floats:
        """For each row, the sum of a figure over the events of which it was at risk."""
        shares = of_events * self._event_weights / self._denominators
        whole = np.cumsum(np.bincount(self._event_ranks, shares, self._times))
        gone = np.bincount(self._event_ranks, shares * self._gone, self._times)
        return np.asarray(whole[self._ranks] - self._events * gone[self._ranks])

    def _means(self, column: Floats) -> Floats:
        return self._risk_set_sums(self._risks * column) / self._denominators

    def sums(self) -> Floats:
        """The partial likelihood's loss and derivatives, as sums/regression/layout.py lays out."""
        inputs, size, observed = self._inputs, len(self._inputs), self._weights * self._events
        expected = self._risks * self._while_at_risk(np.ones(len(self._event_ranks)))
        means = np.array(list(map(self._means, inputs))).reshape(size, len(self._event_ranks))
        hessian = (inputs * expected) @ inputs.T - (means * self._event_weights) @ means.T
        sums = np.zeros(answer_size(size))
        sums[[ROWS, WEIGHT]] = len(self._weights), self._weights.sum()
        sums[LOSS] = self._event_weights @ np.log(self._denominators) - observed @ self._log_ratios
        sums[GRADIENT:] = [*inputs @ (expected - observed), *hessian[np.tril_indices(size)]]
        return sums

    def scores_along(self, direction: Floats) -> Floats:
        """Each row's score residual, times a direction among the slopes (Lin and Wei 1989)."""
        column = direction @ self._inputs
        means = self._means(column)
        mean_of_ties = np.bincount(self._event_ranks, means, self._times) / self._tied
        expected = column * self._while_at_risk(np.ones(len(means))) - self._while_at_risk(means)
        return self._events * (column - mean_of_ties[self._ranks]) - self.ratios * expected

    def baseline_influence(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """How `multipliers @ baseline` follows each row's weight, and each slope."""
        per_event = _from_the_end(multipliers) * self._step_per_breslow / self._at_risk
        expected = self.ratios * np.cumsum(per_event * self._breslow_steps)[self._ranks]
        of_rows = self._events * per_event[self._ranks] - expected
        return of_rows, -self._inputs @ (self._weights * expected)
