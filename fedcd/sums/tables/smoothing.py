"""Conditional probabilities from a table of counts, whose last axis is the child's.

Few patients may have a given configuration of the parents, so each configuration is shrunk towards
what a simpler model predicts for it. With one parent that model is the child's overall
distribution. With more, it is a multinomial logistic regression without interactions. A
configuration with many patients keeps its observed shares.
"""

import numpy as np
from scipy.special import gammaln

from fedcd.study.arrays import Floats

_PRIOR_SIZES = 2.0 ** np.arange(7)
"""The weight of the simpler model in each configuration, in patients. The data choose one."""
_PSEUDOCOUNT = 0.5
_SWEEPS = 8
"""More change a smoothed probability by far less than its error."""


def probabilities(counts: Floats) -> Floats:
    """The posterior mean of the conditional table. No level is impossible."""
    return shares(counts + prior_counts(counts))


def shares(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def prior_counts(counts: Floats) -> Floats:
    """The Dirichlet prior of each configuration: the simpler model's probabilities, weighted."""
    if counts.ndim == 1:
        return np.full(len(counts), 1 / len(counts))
    if counts.ndim == 2 or not counts.any():
        return np.broadcast_to(shares(_child_counts(counts)), counts.shape)
    occupied = counts.any(axis=-1)
    simpler = main_effects(counts, _PSEUDOCOUNT, _SWEEPS)
    return simpler * _best_prior_size(counts[occupied], simpler[occupied])


def main_effects(counts: Floats, pseudocount: float, sweeps: int) -> Floats:
    """The child's probabilities if each parent multiplies its odds by a factor of its own.

    The factors are fitted by iterative scaling. `pseudocount` is added to the observed and the
    expected count behind each, so that none is 0 or infinite.
    """
    occupied, overall = np.nonzero(counts.sum(axis=-1)), _child_counts(counts)
    lines, levels = counts[occupied], counts.shape[-1]
    patients = lines.sum(axis=1, keepdims=True)
    cells = [(codes[:, None] * levels + np.arange(levels)).ravel() for codes in occupied]
    factors = [np.ones(size * levels) for size in counts.shape[:-1]]
    observed = [
        np.bincount(at, lines.ravel(), len(f)) for at, f in zip(cells, factors, strict=True)
    ]
    base, odds = overall, np.tile(overall, (len(lines), 1))
    for _ in range(sweeps):
        for at, factor, seen in zip(cells, factors, observed, strict=True):
            expected = np.bincount(at, (patients * shares(odds)).ravel(), len(factor))
            change = (seen + pseudocount) / (expected + pseudocount * factor)
            factor *= change
            odds *= change[at].reshape(odds.shape)
        change = overall / ((patients * shares(odds)).sum(axis=0) + shares(base))
        base, odds = base * change, odds * change
    table = base
    for factor in factors:
        table = table[..., None, :] * factor.reshape(-1, levels)
    return shares(table)


def _child_counts(counts: Floats) -> Floats:
    """The child's margin, with one more patient spread over its levels."""
    levels = counts.shape[-1]
    return np.asarray(counts.reshape(-1, levels).sum(axis=0) + 1 / levels)


def _best_prior_size(counts: Floats, simpler: Floats) -> float:
    """The size under which the counts are most likely (empirical Bayes)."""
    patients, sizes = counts.sum(axis=1), _PRIOR_SIZES[:, None]
    prior = sizes[:, None] * simpler
    likelihood = (gammaln(counts + prior) - gammaln(prior)).sum(axis=(1, 2))
    likelihood -= (gammaln(patients + sizes) - gammaln(sizes)).sum(axis=1)
    return float(_PRIOR_SIZES[likelihood.round(6).argmax()])
