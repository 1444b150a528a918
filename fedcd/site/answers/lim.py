"""Answers to the queries of the linear mixed model."""

import functools
from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np

from fedcd.core.exact_moments import DIGITS, to_digits
from fedcd.core.native import Floats2, Ints, Ints2
from fedcd.protocol.lim import Derivatives, DesignRequest, Margins, Products
from fedcd.protocol.regression import ROWS
from fedcd.protocol.wire import from_fixed
from fedcd.site.blocks import Basis, Block, CountTable, RegressionSums, smallest_counts
from fedcd.site.lim import design
from fedcd.site.regression.kernel import LOGISTIC, MEDIAN
from fedcd.site.regression.sums import WeightedRows, family_sums, product_sums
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
    rows, sums = _rows_of_pairs(coded).ravel(), product_sums(np.nan_to_num(coded))

    def smallest() -> int:
        pairs = combinations_with_replacement(range(len(request.variables)), 2)
        return int(_smallest_cells(coded, request, ((pair, ()) for pair in pairs)).min())

    basis = Basis(rows, variables=2, smallest=smallest)
    return [CountTable(basis, rows), RegressionSums(basis, sums.ravel())]


def derivatives(view: View, request: Derivatives) -> list[Block]:
    batch, layout, coded = request.batch, request.layout, design.columns(view, request)
    partial, factors = design.weights(view, request, coded)
    models = np.where(layout.continuous, MEDIAN, LOGISTIC)
    sample = WeightedRows(coded, models, partial, factors, rescale=True)
    sums, _ = family_sums(sample, batch, from_fixed(request.parameters))
    rows = sums[np.cumsum(batch.lengths) - batch.lengths + ROWS]
    parents, also = batch.shapes.T
    basis = Basis(rows, parents + 1, also, lambda: _smallest_cells(coded, request, batch))
    return [RegressionSums(basis, sums, batch.lengths)]


ANSWERS = {Margins: margins, Products: products, Derivatives: derivatives}
