"""Whether the data come from a sparse graph at all.

Every direction that the data give rests on an edge that is absent. That is sound where pairs of
variables are either plainly dependent or exactly independent. In many real studies they are not:
unrecorded causes link nearly every pair a little, and weak dependences run smoothly down to none.
A pair that looks independent there is one whose dependences happen to cancel, and tells nothing.
"""

import itertools

import numpy as np

from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.posterior import Posterior
from fedcd.study.arrays import Floats
from fedcd.study.graph import arcs, members

_EXTRA_VARIANCE, _MISFIT = 1.15, 0.006
"""Filled holes and a model that is only nearly right add this much to a correlation's error."""
_ABSENT_SHARES = np.arange(0.1, 1, 0.1)
_EDGE_SIZES, _WEAK_SIZES = (0.2, 0.3, 0.5, 0.8), (0.03, 0.045, 0.07, 0.1, 0.15, 0.22)
"""The typical correlations that are tried for the edges of a sparse graph, and for a dense one."""
_EDGE_SHAPE = {1.0: 0.9, 3.0: 0.1}
_WEAK_SHAPE = {1 / 3: 0.3, 1: 0.4, 3: 0.27, 9: 0.03}
"""The share of the correlations that spread by each multiple of the typical one."""
_LEAST_ROWS = 20


def chance_of_sparsity(model: AdditiveModel, posterior: Posterior) -> float:
    """The probability that the absent edges are truly absent, from even odds.

    It compares two accounts of the partial correlations of the pairs that are linked or share a
    neighbour: exact zeros beside sizeable edges, and a smooth spread with no exact zero.
    """
    correlations, rows = _nearby_correlations(model, posterior)
    errors = _EXTRA_VARIANCE / rows + _MISFIT**2

    def density(size: float, shape: dict[float, float]) -> Floats:
        variances = errors + np.outer(np.square(list(shape)), size**2)
        parts = np.exp(-(np.arctanh(correlations) ** 2) / variances / 2) / np.sqrt(variances)
        return np.asarray(np.array(list(shape.values())) @ parts + 1e-30)

    sparse = [
        np.log(share * density(0, {1: 1}) + (1 - share) * density(size, _EDGE_SHAPE)).sum()
        for share, size in itertools.product(_ABSENT_SHARES, _EDGE_SIZES)
    ]
    dense = [np.log(density(size, _WEAK_SHAPE)).sum() for size in _WEAK_SIZES]
    for_it, against = (np.logaddexp.reduce(logs) - np.log(len(logs)) for logs in (sparse, dense))
    return float(np.exp(for_it - np.logaddexp(for_it, against)))


def _nearby_correlations(model: AdditiveModel, posterior: Posterior) -> tuple[Floats, Floats]:
    """The correlation of each such pair's first columns given its parents, and its rows."""
    dag = posterior.best
    links = np.eye(len(dag))
    for a, b in (*arcs(dag), *posterior.partners):
        links[a, b] = links[b, a] = 1
    varied = model.widths > 0
    near = (links @ links > 0) & (model.pairs >= _LEAST_ROWS) & np.outer(varied, varied)
    correlations = []
    for a, b in (pairs := np.argwhere(np.triu(near, 1))).tolist():
        given = dag[b] if dag[b] >> a & 1 else dag[a] if dag[a] >> b & 1 else dag[a] | dag[b]
        left = model.residual(model.starts[[a, b]].tolist(), members(given & ~(1 << a | 1 << b)))
        correlations.append(left[0, 1] / np.sqrt(abs(left[0, 0] * left[1, 1])))
    return np.clip(correlations, -0.999, 0.999), model.pairs[pairs[:, 0], pairs[:, 1]]
