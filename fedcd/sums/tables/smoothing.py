"""Conditional probabilities from a table of counts, of which many lines may be nearly empty.

Each line is drawn towards what a simpler model predicts for it. With one parent that model is the
child's overall distribution. With more, each parent multiplies the odds by a factor of its own, as
in a logistic regression without interactions. A line that many patients fill keeps its own shares.
"""

import numpy as np
from scipy.special import gammaln

from fedcd.study.arrays import Floats, Ints

_STRENGTHS = 2.0 ** np.arange(7)
"""What the simpler model may be worth in each line, in patients. The data choose among these."""
_FACTOR_PRIOR = 0.5
"""Added to the observed and the expected count behind a factor, so that none is 0 or infinite."""
_SWEEPS = 8
"""The passes of iterative scaling. More change a probability by far less than its error."""


def probabilities(counts: Floats) -> Floats:
    """The posterior mean of a table whose last axis is the child's. No level is impossible."""
    return shares(counts + prior_counts(counts))


def shares(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def prior_counts(counts: Floats) -> Floats:
    """The Dirichlet prior of each line: the simpler model's probabilities, times its strength."""
    levels = counts.shape[-1]
    if counts.ndim == 1:
        return np.full(levels, 1 / levels)
    overall = counts.reshape(-1, levels).sum(axis=0) + 1 / levels
    if counts.ndim == 2 or not counts.any():
        return np.broadcast_to(shares(overall), counts.shape)
    occupied = np.nonzero(counts.sum(axis=-1))
    simpler = _main_effects(counts, occupied, overall)
    return simpler * _best_strength(counts[occupied], simpler[occupied])


def _main_effects(counts: Floats, occupied: tuple[Ints, ...], overall: Floats) -> Floats:
    """Fit a factor for each level of each parent and of the child, by iterative scaling."""
    lines, levels = counts[occupied], counts.shape[-1]
    patients = lines.sum(axis=1, keepdims=True)
    cells = [(own[:, None] * levels + np.arange(levels)).ravel() for own in occupied]
    factors = [np.ones(size * levels) for size in counts.shape[:-1]]
    observed = [
        np.bincount(at, lines.ravel(), len(f)) for at, f in zip(cells, factors, strict=True)
    ]
    base, odds = overall, np.tile(overall, (len(lines), 1))
    for _ in range(_SWEEPS):
        for at, factor, seen in zip(cells, factors, observed, strict=True):
            expected = np.bincount(at, (patients * shares(odds)).ravel(), len(factor))
            change = (seen + _FACTOR_PRIOR) / (expected + _FACTOR_PRIOR * factor)
            factor *= change
            odds *= change[at].reshape(odds.shape)
        change = overall / ((patients * shares(odds)).sum(axis=0) + shares(base))
        base, odds = base * change, odds * change
    table = base
    for factor in factors:
        table = table[..., None, :] * factor.reshape(-1, levels)
    return shares(table)


def _best_strength(lines: Floats, simpler: Floats) -> float:
    """The strength under which the counts are most likely (empirical Bayes)."""
    patients, prior = lines.sum(axis=1), _STRENGTHS[:, None, None] * simpler
    likelihood = (gammaln(lines + prior) - gammaln(prior)).sum(axis=(1, 2))
    likelihood -= (gammaln(patients + _STRENGTHS[:, None]) - gammaln(_STRENGTHS[:, None])).sum(1)
    return float(_STRENGTHS[likelihood.round(6).argmax()])
