"""Draw values for a site's holes, so that all families can be compared on the same rows.

The draws only guide the search to a first graph. Its edges are then judged on observed values.
"""

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats2
from fedcd.sums.regression.linear import Layout, discriminant, least_squares

_SWEEPS = 30
"""Passes of chained regressions, after which the draws have forgotten where they started."""
_BORROWED_SWEEPS = 4
"""Fewer passes do where the regressions are fixed by the moments of all sites."""
_ROWS_A_COLUMN, _SPARE_ROWS = 2, 10
"""A site fills a variable by itself only if it has enough values to regress it on all columns."""


def fill(columns: Floats2, layout: Layout, rng: np.random.Generator) -> Floats2:
    """Chained regressions on the site's own rows. A variable with too few values keeps its NaN."""
    filled, holes = columns.copy(), np.isnan(columns)
    least = min(_ROWS_A_COLUMN * len(columns) + _SPARE_ROWS, columns.shape[1])
    usable = [v for v, own in enumerate(layout.own) if own and (~holes[own[0]]).sum() >= least]
    partial = [v for v in usable if holes[layout.starts[v]].any()]
    for v in partial:
        own, lacking = layout.own[v], holes[layout.starts[v]]
        donors = rng.choice(np.flatnonzero(~lacking), lacking.sum())
        filled[np.ix_(own, lacking)] = filled[np.ix_(own, donors)]
    for _ in range(_SWEEPS if partial else 0):
        known = np.nan_to_num(filled)
        moments = known @ known.T / known.shape[1]
        for v in partial:
            given = [other for other in usable if other != v]
            _draw(filled, layout, v, given, holes[layout.starts[v]], moments, rng)
    return filled


def borrow(columns: Floats2, layout: Layout, moments: Floats2, rng: np.random.Generator) -> Floats2:
    """Fill what is left from the second moments of all sites."""
    filled, holes = columns.copy(), np.isnan(columns)
    varied = [v for v, own in enumerate(layout.own) if own]
    partial = [v for v in varied if holes[layout.starts[v]].any()]
    ready = set(varied) - set(partial)
    for v in partial * _BORROWED_SWEEPS:
        _draw(filled, layout, v, sorted(ready - {v}), holes[layout.starts[v]], moments, rng)
        ready.add(v)
    return filled


def _draw(
    columns: Floats2,
    layout: Layout,
    variable: int,
    given: list[int],
    rows: NDArray[np.bool_],
    moments: Floats2,
    rng: np.random.Generator,
) -> None:
    own, inputs = layout.own[variable], layout.inputs(given)
    x = columns[:, rows][inputs]
    if layout.continuous[variable]:
        slopes, residual = least_squares(moments, own, inputs)
        scale = np.sqrt(max(residual[0, 0], 0) / 2)
        drawn = slopes @ x + scale * rng.laplace(size=x.shape[1])
    else:
        logits = np.vstack((np.zeros(x.shape[1]), discriminant(moments, own, inputs) @ x))
        levels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
        drawn = levels == np.arange(1, len(logits))[:, None]
    columns[np.array(own)[:, None], np.flatnonzero(rows)] = drawn
