"""Answers to the queries of the additive model."""

from functools import cache, partial
from itertools import combinations_with_replacement

import numpy as np

from fedcd.study.arrays import Bytes2, Floats2, Ints
from fedcd.study.schema import MISSING
from fedcd.sums.blocks import (
    NO_COUNT,
    Basis,
    Block,
    CompletedTable,
    CountTable,
    DeclinedItems,
    Members,
    RegressionSums,
    smallest_counts,
)
from fedcd.sums.fields import square, triangle
from fedcd.sums.gaussian.columns import Columns
from fedcd.sums.gaussian.expectation import Expectation
from fedcd.sums.gaussian.requests import FamilyTables, Moments, Ranks
from fedcd.sums.tables.families_answers import count_tables
from fedcd.sums.terms import values_of
from fedcd.sums.view import View
from fedcd.sums.wire import from_fixed, to_fixed


def ranks(view: View, request: Ranks) -> list[Block]:
    answer: list[Block] = []
    for place, cuts in request.cuts.items():
        values = np.sort(values_of(view, request.variables, place))  # Missing values sort last.
        counts, rows = np.searchsorted(values, cuts, "right"), np.count_nonzero(~np.isnan(values))
        smallest = partial(smallest_counts, np.diff(counts, prepend=0, append=rows))
        members = partial(Members.of, request.variables, [[place]])
        table = CountTable(Basis(np.array([rows]), 1, 0, smallest, members), counts, len(cuts))
        answer += [table, DeclinedItems(table)]
    return answer


def moments(view: View, request: Moments) -> list[Block]:
    key = view.sample, request.variables, request.terms
    columns = view.data.keep("columns", key, lambda: Columns.of(view, request))
    shared, pairs, owners = from_fixed(request.means), columns.pairs, columns.owners
    held = pairs.diagonal()[owners]
    if len(request.covariance) and columns.rows:
        covariance = from_fixed(request.covariance)[square(len(shared))]
        expectation = view.data.keep("expectation", key, lambda: Expectation(columns))
        means, within = expectation.moments(shared, covariance)
    else:
        means = np.where(held > 0, columns.totals / np.maximum(held, 1), shared)
        within = columns.products_around(means)
    shift, behind = np.append(1, means - shared), np.append(columns.rows, held)

    counted = [place for place, term in enumerate(request.terms) if term.levels]
    smallest = cache(lambda: _smallest_cell(view.codes(request.variables)[counted]))

    def basis(rows: Ints, *needed: Ints) -> Basis:
        """Each of `needed` names for each item a variable that its rows hold, or -1 for none."""

        def members() -> Members:
            table = np.array(needed, np.int64).reshape(len(needed), len(rows))
            items = np.nonzero(table >= 0)[1]
            return Members(request.names(), items, table[table >= 0])

        return Basis(rows, variables=2, smallest=smallest, members=members)

    def by_pair(rows: Ints, variables: Ints) -> Basis:
        return basis(_lower(rows), *variables[np.array(np.tril_indices(len(variables)))])

    def observed_part() -> CountTable:
        rows = pairs[np.ix_(owners, owners)]
        return CountTable(by_pair(rows, owners), _fixed(columns.products_around(means)))

    answering = CountTable(basis(behind[:1]), np.sign(behind[:1]))
    all_rows = basis(np.full(triangle(len(means)), columns.rows))
    of_means = by_pair(np.minimum.outer(behind, behind), np.append(-1, owners))
    return [
        answering,
        DeclinedItems(answering),
        CountTable(by_pair(pairs, np.arange(len(pairs))), _lower(pairs)),
        RegressionSums(basis(held, owners), to_fixed(columns.totals)),
        CompletedTable(all_rows, _fixed(within), observed=observed_part),
        RegressionSums(of_means, _fixed(columns.rows * np.outer(shift, shift))),
    ]


def _lower(matrix: Ints) -> Ints:
    return np.asarray(matrix[np.tri(len(matrix), dtype=bool)])


def _fixed(matrix: Floats2) -> Ints:
    return _lower(to_fixed(matrix))


def _smallest_cell(codes: Bytes2) -> int:
    """The fewest rows in any occupied cell of the variables' two-way tables."""
    smallest = NO_COUNT
    for one, other in combinations_with_replacement(codes, 2):
        both = (one != MISSING) & (other != MISSING)
        cells = np.bincount(one[both].astype(np.int64) * MISSING + other[both])
        smallest = min(smallest, int(smallest_counts(cells)[0]))
    return smallest


ANSWERS = {Ranks: ranks, Moments: moments, FamilyTables: count_tables}
