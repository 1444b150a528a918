"""The second moments of a design matrix, within and between the sites."""

from collections.abc import Mapping
from functools import cache
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from fedcd.study.arrays import Bytes2, Floats2, Ints, Ints2
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.blocks import (
    NO_COUNT,
    Block,
    CompletedTable,
    CountTable,
    DeclinedItems,
    Members,
    RegressionSums,
    RowsBehind,
    smallest_counts,
)
from fedcd.sums.fields import Fields, integers, lower_half, reals, square, symmetric, triangle
from fedcd.sums.gaussian.columns import Columns
from fedcd.sums.gaussian.expectation import Expectation
from fedcd.sums.noise import Names, level_names, name_of
from fedcd.sums.regression.layout import check_range
from fedcd.sums.request import Request
from fedcd.sums.terms import Term, column_owners, is_measurement
from fedcd.sums.view import View
from fedcd.sums.wire import Vector, from_fixed, to_fixed

MAX_COLUMNS = 2_500


class Moments(Request):
    """Sums of products around each site's own means. Those means stay at the site."""

    optional = True

    variables: Schema
    terms: tuple[Term, ...]
    means: Vector
    """The columns' means over all sites so far, in fixed point."""
    covariance: Vector
    """Empty, so that each product is summed over the rows that hold both columns. Or the lower half
    of the covariance within sites so far, in fixed point, for an expectation step of EM."""
    complete_rows: bool = False
    """Whether only the rows without a missing value count."""

    @property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if len(self.terms) != len(self.variables) or not 0 < self.width <= MAX_COLUMNS:
            raise ValueError("wrong number of columns")
        if len(self.means) != self.width or len(self.covariance) not in (0, triangle(self.width)):
            raise ValueError("wrong number of moments")
        return self

    def fields(self) -> Fields:
        return {
            "sites": integers(),
            "declined": integers(),
            # The rows that hold each pair of variables.
            "pairs": symmetric(len(self.variables), integers),
            # The sum of each column's observed values.
            "totals": reals(self.width),
            # The sums of products around the site's means.
            "within": symmetric(self.width),
            # The site's rows times the products of its means less `means`, after a constant column.
            "between": symmetric(self.width + 1),
        }

    def compute(self, view: View) -> Mapping[str, Block]:
        key = view.sample, self.variables, self.terms, self.complete_rows
        # Two models can share the rounds of a run, so each width has a slot of its own.
        columns = view.data.keep(
            f"columns {self.width}",
            key,
            lambda: Columns.of(view, self.variables, self.terms, self.complete_rows),
        )
        overall, pairs, owners = from_fixed(self.means), columns.pairs, columns.owners
        observed = pairs.diagonal()[owners]
        if len(self.covariance) and columns.rows:
            covariance = from_fixed(self.covariance)[square(self.width)]
            step = view.data.keep(f"expectation {self.width}", key, lambda: Expectation(columns))
            means, within = step.moments(overall, covariance)
        else:
            means = np.where(observed > 0, columns.totals / np.maximum(observed, 1), overall)
            within = columns.products_around(means)
        shift, rows_of_means = np.append(1, means - overall), np.append(columns.rows, observed)

        @cache
        def smallest() -> int:
            categorical = [place for place, term in enumerate(self.terms) if term.levels]
            return _smallest_cell(view.codes(self.variables)[categorical][:, columns.kept])

        def basis(rows: Ints, *needed: Ints) -> RowsBehind:
            return RowsBehind(
                rows, 2, 0, smallest, lambda: self._members(len(rows), needed), inseparable=True
            )

        def by_pair(rows: Ints2, variables: Ints) -> RowsBehind:
            return basis(lower_half(rows), *variables[np.array(np.tril_indices(len(variables)))])

        def observed_part() -> CountTable:
            rows = pairs[np.ix_(owners, owners)]
            return CountTable(by_pair(rows, owners), _packed(columns.products_around(means)))

        answering = CountTable(basis(rows_of_means[:1]), np.sign(rows_of_means[:1]))
        all_rows = basis(np.full(triangle(self.width), columns.rows))
        of_means = by_pair(np.minimum.outer(rows_of_means, rows_of_means), np.append(-1, owners))
        return {
            "sites": answering,
            "declined": DeclinedItems(answering),
            "pairs": CountTable(by_pair(pairs, np.arange(len(pairs))), lower_half(pairs)),
            "totals": RegressionSums(basis(observed, owners), to_fixed(columns.totals)),
            "within": CompletedTable(
                all_rows, _packed(within), cell_names=self._cell_names, observed=observed_part
            ),
            "between": RegressionSums(of_means, _packed(columns.rows * np.outer(shift, shift))),
        }

    def noisy(self) -> NDArray[np.bool_]:
        """The entries of "within" that can show a cell: those of two variables, of which one or
        both are not taken as measurements."""
        owners = column_owners(self.terms)
        pairs = zip(self.variables, self.terms, strict=True)
        levelled = np.array([not (is_measurement(v) and term.numeric) for v, term in pairs])[owners]
        return np.asarray(np.logical_or.outer(levelled, levelled) & (owners[:, None] != owners))

    def _cell_names(self) -> Names:
        columns: list[int] = []
        for variable, term in zip(self.variables, self.terms, strict=True):
            labels = dict(enumerate(level_names(variable).tolist()))
            parts = range(term.width) if term.numeric else term.levels
            columns += [labels.get(p, 1) if term.levels else name_of(variable, p) for p in parts]
        names = np.array(columns, np.uint64)
        return lower_half(np.add.outer(names, names) * self.noisy())

    def _members(self, items: int, needed: tuple[Ints, ...]) -> Members:
        """Each of `needed` names for each item a variable that its rows hold, or -1 for none."""
        if self.complete_rows:
            return Members.of(self.variables, [range(len(self.variables))] * items)
        table = np.array(needed, np.int64).reshape(len(needed), items)
        return Members(self.names(), np.nonzero(table >= 0)[1], table[table >= 0])

    def summary(self) -> str:
        filling = ", with their holes filled by expectation" if len(self.covariance) else ""
        return f"sites sum the products of their columns{filling}"


class RequiredMoments(Moments):
    """For a run that cannot do without them. A site that declines stops it, and says why."""

    optional = False


class ExactMoments(Moments):
    """For a regression, whose own sums show the same and whose estimate noise must not move."""

    def noisy(self) -> NDArray[np.bool_]:
        return np.zeros((self.width, self.width), bool)


def _packed(matrix: Floats2) -> Ints:
    check_range(np.abs(matrix).ravel())
    return to_fixed(lower_half(matrix))


def _smallest_cell(codes: Bytes2) -> int:
    """The fewest rows in any occupied cell of the variables' two-way tables."""
    smallest = NO_COUNT
    for one, other in combinations_with_replacement(codes, 2):
        both = (one != MISSING) & (other != MISSING)
        cells = np.bincount(one[both].astype(np.int64) * MISSING + other[both])
        smallest = min(smallest, int(smallest_counts(cells)[0]))
    return smallest
