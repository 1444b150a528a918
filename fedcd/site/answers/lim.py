"""Answers to the queries of the linear mixed model."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np

from fedcd.core.exact_moments import DIGITS, to_digits
from fedcd.core.native import Floats2, Ints
from fedcd.protocol.base import Answer
from fedcd.protocol.lim import ROWS, Derivatives, DesignRequest, Margins, Products
from fedcd.protocol.wire import from_fixed
from fedcd.site.lim import design, kernel
from fedcd.site.view import View

_OTHERWISE = "merge the rare levels"


def _pairs(view: View, found: Floats2) -> Ints:
    """The rows that have each pair of variables, or 0 where they are too few."""
    held = (~np.isnan(found)).astype(float)
    rows = (held @ held.T).astype(np.int64)
    rows[view.guard.too_few(rows)] = 0
    return np.asarray(rows)


def _cells(
    coded: Floats2, request: DesignRequest, queries: Iterable[tuple[Iterable[int], Iterable[int]]]
) -> Ints:
    """For each family and the other variables that its rows have, the counts of its levels."""
    layout, counts = request.layout, [np.zeros(0, np.int64)]
    for family, also in queries:
        kept = ~np.isnan(coded[layout.inputs([*family, *also])]).any(axis=0)
        dummies = coded[layout.inputs(v for v in family if not layout.continuous[v])]
        counts.append(np.unique(dummies[:, kept], axis=1, return_counts=True)[1])
    return np.concatenate(counts)


def margins(view: View, request: Margins) -> Answer:
    view.guard.check_family(2)
    found = design.values(view, request.variables)
    if request.complete_rows:
        found = design.complete(found)
    pairs, sums = _pairs(view, found), []
    for variable, row, count in zip(request.variables, found, pairs.diagonal(), strict=True):
        seen = row[~np.isnan(row)][:count]
        if variable.continuous:
            sums.append(to_digits(seen) if count else np.zeros(DIGITS, np.int64))
        else:
            sums.append(np.bincount(seen.astype(np.int64), minlength=len(variable.levels)))
            view.guard.check_cells(lambda: sums[-1], _OTHERWISE)
    return view.answer(pairs, *sums)


def products(view: View, request: Products) -> Answer:
    view.guard.check_family(2)
    coded = design.columns(view, request)
    pairs = combinations_with_replacement(range(len(request.variables)), 2)
    view.guard.check_cells(lambda: _cells(coded, request, ((p, ()) for p in pairs)), _OTHERWISE)
    rows, sums = _pairs(view, coded), np.zeros((len(coded), len(coded)), np.int64)
    kernel.sum_products(np.nan_to_num(coded), sums)
    return view.answer(rows, sums * (rows > 0))


def derivatives(view: View, request: Derivatives) -> Answer:
    batch = request.batch
    view.guard.check_family(int(batch.shapes[:, 0].max()) + 1)
    coded, layout = design.columns(view, request), request.layout
    view.guard.check_cells(lambda: _cells(coded, request, batch), _OTHERWISE)
    partial, factors = design.weights(view, request, coded)
    sums, widest = np.zeros(request.sums_size(), np.int64), max(layout.widths)
    kernel.sum_derivatives(
        coded,
        layout.starts,
        np.array(layout.continuous, np.int64),
        partial,
        factors,
        batch.shapes,
        batch.members,
        batch.sizes,
        from_fixed(request.parameters),
        np.empty(coded.shape[1]),
        np.empty(coded.shape[1], np.int64),
        np.empty((batch.sizes.max() + widest, kernel.BLOCK)),
        np.empty((kernel.SPARE + widest, kernel.BLOCK)),
        sums,
    )
    rows = sums[np.cumsum(batch.lengths) - batch.lengths + ROWS]
    sums[np.repeat(view.guard.too_few(rows), batch.lengths)] = 0
    return view.answer(sums)


ANSWERS = {Margins: margins, Products: products, Derivatives: derivatives}
