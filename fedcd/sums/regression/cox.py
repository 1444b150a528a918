"""One stratum of a Cox model. Its baseline hazard, and so every event time, stays at the site."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2

_LARGEST_LOG_RATIO = 50.0
"""Keeps a hazard ratio finite, whatever slopes are asked about."""


def partial_likelihood(
    columns: Floats2, times: Floats, events: Floats, slopes: Floats
) -> tuple[float, Floats, Floats2]:
    """The negative log partial likelihood, its gradient and its Hessian. `events` is 1 or 0.

    Efron's method takes tied events in turn, each with a fraction of them already gone.
    """
    distinct, ranks = np.unique(times, return_inverse=True)
    event_ranks = np.sort(ranks[events > 0])
    turn = np.arange(len(event_ranks)) - np.searchsorted(event_ranks, event_ranks)
    gone = turn / np.bincount(event_ranks)[event_ranks]
    log_ratios = np.clip(slopes @ columns, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
    ratios = np.exp(log_ratios)

    def over_risk_sets(figures: Floats) -> Floats:
        """For each event, the sum of a figure over the patients who are at risk of it."""
        by_time, tied = (np.bincount(ranks, w, len(distinct)) for w in (figures, figures * events))
        return np.asarray(np.cumsum(by_time[::-1])[::-1][event_ranks] - gone * tied[event_ranks])

    totals = over_risk_sets(ratios)
    steps, of_gone = (np.bincount(event_ranks, w / totals, len(distinct)) for w in (1, gone))
    expected = ratios * (np.cumsum(steps)[ranks] - events * of_gone[ranks])
    means = np.array([over_risk_sets(ratios * column) / totals for column in columns])
    loss = float(np.log(totals).sum() - events @ log_ratios)
    return loss, columns @ (expected - events), (columns * expected) @ columns.T - means @ means.T
