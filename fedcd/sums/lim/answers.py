"""Answers to the queries of the linear mixed model."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.study.schema import Schema
from fedcd.sums.blocks import Basis, Block, CountTable, Members, RegressionSums, smallest_counts
from fedcd.sums.exact_moments import DIGITS, to_digits
from fedcd.sums.lim import design
from fedcd.sums.lim.requests import (
    Derivatives,
    DesignRequest,
    EquationsRequest,
    Margins,
    Products,
    Residuals,
    Rows,
)
from fedcd.sums.lim.residuals import check_sums, shape_sums
from fedcd.sums.regression.kernel import LINEAR, LOGISTIC, MEDIAN
from fedcd.sums.regression.layout import ROWS
from fedcd.sums.regression.sums import WeightedRows, family_sums, product_sums
from fedcd.sums.terms import values
from fedcd.sums.view import View
from fedcd.sums.wire import from_fixed, to_fixed

_OFFSET_PRECISION = 0.25
"""A weak prior on a site's offset, with a deviation of 2 logits or scales of the noise. It keeps
the offset of a small site finite, and makes the shared intercept the average over the sites."""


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


def _members(schema: Schema, rows: Rows, each: Iterable[Sequence[int]]) -> Callable[[], Members]:
    """The variables that a site's rows must hold to count in each item."""

    @functools.cache
    def members() -> Members:
        required: dict[Rows, Sequence[int]] = {"filled": (), "complete": range(len(schema))}
        return Members.of(schema, [required.get(rows, own) for own in each])

    return members


def margins(view: View, request: Margins) -> list[Block]:
    found = values(view, request.variables)
    if request.complete_rows:
        found = design.complete(found)
    pairs = _rows_of_pairs(found).ravel()
    schema, places = request.variables, range(len(request.variables))
    kept: Rows = "complete" if request.complete_rows else "observed"
    of_pairs = Basis(pairs, 2, members=_members(schema, kept, product(places, places)))
    answer: list[Block] = [CountTable(of_pairs, pairs)]
    for place, (variable, row) in enumerate(zip(schema, found, strict=True)):
        seen = row[~np.isnan(row)]
        basis = Basis(np.array([len(seen)]), 1, members=_members(schema, kept, [[place]]))
        if variable.continuous:
            answer.append(RegressionSums(basis, to_digits(seen), DIGITS))
            if request.heaps:
                answer.append(CountTable(basis, basis.rows * design.heaped(seen)))
        else:
            counts = np.bincount(seen.astype(np.int64), minlength=len(variable.levels))
            basis = replace(basis, smallest=functools.partial(smallest_counts, counts))
            answer.append(CountTable(basis, counts, len(counts)))
    return answer


def products(view: View, request: Products) -> list[Block]:
    coded = design.columns(view, request)
    rows, sums = _rows_of_pairs(coded).ravel(), product_sums(np.nan_to_num(coded))

    def smallest() -> int:
        pairs = combinations_with_replacement(range(len(request.variables)), 2)
        return int(_smallest_cells(coded, request, ((pair, ()) for pair in pairs)).min())

    owners = [[], *([v] for v, own in enumerate(request.layout.own) for _ in own)]
    members = _members(request.variables, request.rows, (a + b for a in owners for b in owners))
    basis = Basis(rows, variables=2, smallest=smallest, members=members)
    answer: list[Block] = [CountTable(basis, rows), RegressionSums(basis, sums.ravel())]
    if request.of_means:
        means = np.nansum(coded, axis=1) / np.maximum(rows[: len(coded)], 1)
        answer.append(RegressionSums(basis, to_fixed(rows * np.outer(means, means).ravel())))
    return answer


def _sample(view: View, request: EquationsRequest) -> WeightedRows:
    coded = design.columns(view, request)
    partial, factors = design.weights(view, request, coded)
    models = np.where(
        request.layout.continuous, LINEAR if request.least_squares else MEDIAN, LOGISTIC
    )
    return WeightedRows(coded, models, partial, factors, rescale=True)


def _fitted(sample: WeightedRows, request: EquationsRequest) -> tuple[Ints, Floats, Basis]:
    """The derivatives, the parameters with this site's intercepts, and each family's basis."""
    batch = request.batch
    shifted = np.isin(batch.members[batch.starts[:-1]], request.shifted)
    precisions = np.where(shifted, _OFFSET_PRECISION, 0.0) if shifted.any() else None
    sums, parameters = family_sums(sample, batch, from_fixed(request.parameters), precisions)
    rows = sums[np.cumsum(batch.lengths) - batch.lengths + ROWS]
    parents, also = batch.shapes.T
    members = _members(request.variables, request.rows, (own + rest for own, rest in batch))
    smallest = functools.partial(_smallest_cells, sample.columns, request, batch)
    return sums, parameters, Basis(rows, parents + 1, also, smallest, members)


def derivatives(view: View, request: Derivatives) -> list[Block]:
    sample = _sample(view, request)
    sums, parameters, basis = _fitted(sample, request)
    answer: list[Block] = [RegressionSums(basis, sums, request.batch.lengths)]
    if request.least_squares:
        shapes = shape_sums(sample, request.batch, parameters)
        answer.append(RegressionSums(basis, shapes.ravel(), request.shape_lengths))
    return answer


def residuals(view: View, request: Residuals) -> list[Block]:
    sample = _sample(view, request)
    _, parameters, basis = _fitted(sample, request)
    sums = check_sums(sample, request.batch, parameters, request.shifted)
    return [RegressionSums(basis, sums, request.lengths)]


ANSWERS = {Margins: margins, Products: products, Derivatives: derivatives, Residuals: residuals}
