"""Answers to the queries of the linear mixed model."""

import functools
from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.exact_moments import DIGITS, to_digits
from fedcd.core.native import Floats, Floats2, Ints, Ints2
from fedcd.protocol.lim import ROWS, Derivatives, DesignRequest, Margins, Products
from fedcd.protocol.wire import LARGEST_FIXED, from_fixed
from fedcd.site.blocks import Basis, Block, CountTable, RegressionSums, smallest_counts
from fedcd.site.lim import design, kernel
from fedcd.site.view import View


def _rows_of_pairs(found: Floats2) -> Ints2:
    """The number of rows that hold each pair of columns."""
    held = (~np.isnan(found)).astype(float)
    return np.asarray((held @ held.T).astype(np.int64))


def _smallest_cells(
    coded: Floats2, request: DesignRequest, queries: Iterable[tuple[Iterable[int], Iterable[int]]]
) -> Ints:
    """For each family, the fewest rows that share their levels of its categorical variables."""
    layout, smallest = request.layout, []
    for family, also in queries:
        kept = ~np.isnan(coded[layout.inputs([*family, *also])]).any(axis=0)
        dummies = coded[layout.inputs(v for v in family if not layout.continuous[v])]
        _, counts = np.unique(dummies[:, kept], axis=1, return_counts=True)
        smallest.append(smallest_counts(counts))
    return np.concatenate(smallest)


def _check_range(bounds: Floats) -> None:
    """The kernels add in fixed point, where a sum that is too large wraps around unnoticed."""
    if not bounds.max() < LARGEST_FIXED:
        raise InputError(
            "A sum over its rows is too large to send. Look for extreme values, such as a code "
            "for missing that the study file does not list."
        )


def margins(view: View, request: Margins) -> list[Block]:
    found = design.values(view, request.variables)
    if request.complete_rows:
        found = design.complete(found)
    pairs = _rows_of_pairs(found).ravel()
    answer: list[Block] = [CountTable(Basis(pairs, variables=2), pairs)]
    for variable, row in zip(request.variables, found, strict=True):
        seen = row[~np.isnan(row)]
        rows = np.array([len(seen)])
        if variable.continuous:
            answer.append(RegressionSums(Basis(rows, variables=1), to_digits(seen), DIGITS))
        else:
            counts = np.bincount(seen.astype(np.int64), minlength=len(variable.levels))
            basis = Basis(rows, variables=1, smallest=functools.partial(smallest_counts, counts))
            answer.append(CountTable(basis, counts, len(counts)))
    return answer


def products(view: View, request: Products) -> list[Block]:
    coded = design.columns(view, request)
    rows, sums = _rows_of_pairs(coded).ravel(), np.zeros((len(coded), len(coded)), np.int64)
    known = np.nan_to_num(coded)
    _check_range((known**2).sum(axis=1))  # No sum of products passes the largest sum of squares.
    kernel.sum_products(known, sums)

    def smallest() -> int:
        pairs = combinations_with_replacement(range(len(request.variables)), 2)
        return int(_smallest_cells(coded, request, ((pair, ()) for pair in pairs)).min())

    basis = Basis(rows, variables=2, smallest=smallest)
    return [CountTable(basis, rows), RegressionSums(basis, sums.ravel())]


def derivatives(view: View, request: Derivatives) -> list[Block]:
    batch, layout, coded = request.batch, request.layout, design.columns(view, request)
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
        np.fmax.reduce(coded**2, axis=0, initial=1.0),
        bounds := np.zeros(len(batch.shapes)),
        sums,
    )
    _check_range(bounds)
    rows = sums[np.cumsum(batch.lengths) - batch.lengths + ROWS]
    parents, also = batch.shapes.T
    basis = Basis(rows, parents + 1, also, lambda: _smallest_cells(coded, request, batch))
    return [RegressionSums(basis, sums, batch.lengths)]


ANSWERS = {Margins: margins, Products: products, Derivatives: derivatives}
