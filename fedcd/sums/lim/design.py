"""A site's rows as the columns of the linear mixed model."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.sums.lim.filling import borrow, fill
from fedcd.sums.lim.requests import DesignRequest, EquationsRequest
from fedcd.sums.terms import LARGEST_STANDARD_SCORE, design_matrix, values
from fedcd.sums.view import Key, View
from fedcd.sums.wire import Packet, from_fixed

_HEAP_RATIO, _HEAP_MARGIN = 2, 4
"""A heap holds this many times the rows of the next value on either side, and this many more."""
_HEAPED_SHARE = 0.02
"""A smaller share of rows in heaps hardly changes the shape of a distribution."""


def complete(found: Floats2) -> Floats2:
    """The rows that have every variable."""
    return found[:, ~np.isnan(found).any(axis=0)]


def heaped(seen: Floats) -> bool:
    """Whether values pile up, as at a detection limit or at favoured round numbers."""
    counts = np.pad(np.unique(seen, return_counts=True)[1], 1)
    own, beside = counts[1:-1], np.maximum(counts[:-2], counts[2:])
    return bool(own[own > _HEAP_RATIO * beside + _HEAP_MARGIN].sum() > _HEAPED_SHARE * len(seen))


def _coded(found: Floats2, request: DesignRequest) -> Floats2:
    return np.vstack((np.ones(found.shape[1]), design_matrix(request.terms, found)))


def columns(view: View, request: DesignRequest) -> Floats2:
    """The rows that the request names, with NaN in the holes that stay."""
    found = values(view, request.variables)
    coded = _coded(complete(found) if request.rows == "complete" else found, request)
    if request.rows != "filled" or not np.isnan(coded).any():
        return coded
    # In a fixed order of rows, the draws do not depend on the order in the file.
    coded = np.ascontiguousarray(coded[:, np.lexsort(coded)])
    holes, layout, seed = np.isnan(coded), request.layout, request.seed
    key: Key = [*request.variables, *request.terms, seed]
    (coded[holes],) = view.recall(
        "filled", key, lambda: [fill(coded, layout, view.rng("fill", seed))[holes]]
    )
    if len(request.shared):
        shared = from_fixed(request.shared).reshape(len(coded), -1)
        coded = borrow(coded, layout, shared, view.rng("borrow", seed))
    return np.clip(coded, -LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)


def weights(view: View, request: EquationsRequest, coded: Floats2) -> tuple[Ints, Floats2]:
    """The variables with holes, and for each a factor for every row: 0 where the row lacks it."""
    layout = request.layout
    partial = [v for v, own in enumerate(layout.own) if own and np.isnan(coded[own[0]]).any()]

    def learn() -> Packet:
        # Imported here, so that only the round that learns the weights pays for SciPy.
        from fedcd.sums.lim.propensity import inverse_propensities

        return [inverse_propensities(coded, layout, partial, *tests)]

    if request.rows == "observed" and partial:
        tests = request.alpha, request.max_conditioning
        (factors,) = view.recall("weights", [*request.variables, *request.terms, *tests], learn)
    else:
        factors = 1.0 - np.isnan(coded[layout.starts[partial]])
    return np.array(partial, np.int64), factors
