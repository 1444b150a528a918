"""A site's rows as the columns of the linear mixed model."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.errors import InputError
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.exact_moments import LARGEST_VALUE
from fedcd.sums.lim.filling import borrow, fill
from fedcd.sums.lim.requests import DesignRequest, EquationsRequest
from fedcd.sums.view import Key, SiteRows, View
from fedcd.sums.wire import Packet, from_fixed

_LARGEST_SCORE = 1e5
"""No value lies this many standard deviations from the mean of the rows that it is one of."""
_HEAP_RATIO, _HEAP_MARGIN = 2, 4
"""A heap holds this many times the rows of the next value on either side, and this many more."""
_HEAPED_SHARE = 0.02
"""A smaller share of rows in heaps hardly changes the shape of a distribution."""


def values(view: View, variables: Schema) -> Floats2:
    """A row for each variable, with its numbers or its level codes. NaN stands for missing."""
    (found,) = view.data.recall("values", variables, lambda: [_read(view.data, variables)])
    return view.take(found)


def _read(data: SiteRows, variables: Schema) -> Floats2:
    codes = data.codes(variables)
    found = np.where(codes == MISSING, np.nan, codes)
    for place, variable in enumerate(variables):
        if variable.continuous and (cells := data.cells(variable.name)):
            found[place] = cells.numbers()[cells.column.index]
            # A refusal must not turn on a rare value, so such a one is read as missing.
            beyond = np.abs(found[place]) > LARGEST_VALUE
            found[place, beyond] = np.nan
            if (cells.counts[cells.column.index[beyond]] >= data.policy.min_count).any():
                raise InputError(
                    f"{data.table.origin}, column {cells.column.name!r}: a value is beyond "
                    f"{LARGEST_VALUE:g}. Use a larger unit, or list the value under `missing` in "
                    "the study file."
                )
    return found


def complete(found: Floats2) -> Floats2:
    """The rows that have every variable."""
    return found[:, ~np.isnan(found).any(axis=0)]


def heaped(seen: Floats) -> bool:
    """Whether values pile up, as at a detection limit or at favoured round numbers."""
    counts = np.pad(np.unique(seen, return_counts=True)[1], 1)
    own, beside = counts[1:-1], np.maximum(counts[:-2], counts[2:])
    return bool(own[own > _HEAP_RATIO * beside + _HEAP_MARGIN].sum() > _HEAPED_SHARE * len(seen))


def _coded(found: Floats2, request: DesignRequest) -> Floats2:
    layout = request.layout
    columns = np.ones((layout.starts[-1], found.shape[1]))
    for own, row, coding in zip(layout.own, found, request.codings, strict=True):
        if coding.deviation:
            scores = (row - coding.mean) / coding.deviation
            columns[own] = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
        elif own:
            dummies = row == np.array(coding.levels)[:, None]
            columns[own] = np.where(dummies.any(axis=0), dummies[1:], np.nan)
    return columns


def columns(view: View, request: DesignRequest) -> Floats2:
    """The rows that the request names, with NaN in the holes that stay."""
    found = values(view, request.variables)
    coded = _coded(complete(found) if request.rows == "complete" else found, request)
    if request.rows != "filled" or not np.isnan(coded).any():
        return coded
    # In a fixed order of rows, the draws do not depend on the order in the file.
    coded = np.ascontiguousarray(coded[:, np.lexsort(coded)])
    holes, layout, seed = np.isnan(coded), request.layout, request.seed
    key: Key = [*request.variables, *request.codings, seed]
    (coded[holes],) = view.recall(
        "filled", key, lambda: [fill(coded, layout, view.rng("fill", seed))[holes]]
    )
    if len(request.shared):
        shared = from_fixed(request.shared).reshape(len(coded), -1)
        coded = borrow(coded, layout, shared, view.rng("borrow", seed))
    return np.clip(coded, -_LARGEST_SCORE, _LARGEST_SCORE)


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
        (factors,) = view.recall("weights", [*request.variables, *request.codings, *tests], learn)
    else:
        factors = 1.0 - np.isnan(coded[layout.starts[partial]])
    return np.array(partial, np.int64), factors
