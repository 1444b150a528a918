"""A site's rows as a design matrix with holes, and the sums of products of its columns."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.machine import cores
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.terms import Term, column_owners, column_starts, values_of
from fedcd.sums.view import View

_CELLS_AT_A_TIME = 2**19
_ROWS_FOR_THREADS = 50_000


@dataclass(frozen=True)
class Columns:
    values: NDArray[np.float32]
    """A row of this array is one column. It is 0 where the value is missing."""
    observed: NDArray[np.bool_]
    """A row for each variable."""
    owners: Ints
    """The variable of each column."""
    kept: NDArray[np.bool_] | slice = field(default_factory=lambda: slice(None))
    """Which rows of the site's sample these are."""

    @classmethod
    def of(
        cls, view: View, variables: Schema, terms: Sequence[Term], complete_rows: bool = False
    ) -> Self:
        codes, starts = view.codes(variables), column_starts(terms)
        values, observed = np.zeros((starts[-1], codes.shape[1]), np.float32), codes != MISSING

        def expand(place: int, term: Term) -> None:
            numbers = codes[place]  # A term of dummies takes a measurement's bins as its levels.
            if term.numeric or variables[place].continuous:
                numbers = values_of(view, variables, place)
                observed[place] = ~np.isnan(numbers)
            columns = term.columns(np.where(observed[place], numbers, 0), np.float32)
            np.multiply(columns, observed[place], out=values[starts[place] : starts[place + 1]])

        with ThreadPoolExecutor(cores()) as pool:
            each = pool.map if codes.shape[1] > _ROWS_FOR_THREADS else map
            list(each(expand, range(len(terms)), terms))
        kept = observed.all(axis=0) if complete_rows else slice(None)
        return cls(values[:, kept], observed[:, kept], column_owners(terms), kept)

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])

    def sums_of_products(self, rows: Ints) -> Floats2:
        """Over some rows, of the columns and then a constant."""
        size = len(self.values) + 1
        products = np.zeros((size, size))
        for part in np.array_split(rows, len(rows) * size // _CELLS_AT_A_TIME + 1):
            stacked = np.vstack((self.values.take(part, axis=1), np.ones(len(part))), dtype=float)
            products += stacked @ stacked.T
        return products

    @cached_property
    def _products(self) -> Floats2:
        """The sums of products of the columns, followed by an indicator of being observed for each
        variable."""
        partial = ~self.observed.all(axis=1)
        size = len(self.values) + int(partial.sum()) + 1
        products, step = np.zeros((size, size)), max(_CELLS_AT_A_TIME // size, 1)
        for start in range(0, self.rows, step):
            part = self.values[:, start : start + step]
            indicators = self.observed[partial, start : start + step]
            stacked = np.vstack((part, indicators, np.ones(part.shape[1])), dtype=np.float64)
            products += stacked @ stacked.T
        # Every variable without a hole has the constant, in the last row, as its indicator.
        places = np.where(partial, len(self.values) + np.cumsum(partial) - 1, size - 1)
        order = np.concatenate((np.arange(len(self.values)), places))
        return products[np.ix_(order, order)]

    @property
    def pairs(self) -> Ints:
        """The rows that hold each pair of variables."""
        return self._products[len(self.values) :, len(self.values) :].astype(np.int64)

    @property
    def totals(self) -> Floats:
        return self._products[np.arange(len(self.values)), len(self.values) + self.owners]

    def products_around(self, centres: Floats) -> Floats2:
        """The products of deviations from `centres`, each on the rows that hold both columns."""
        count = len(self.values)
        sums = self._products[:count, count + self.owners] * centres
        rows = self.pairs[np.ix_(self.owners, self.owners)]
        products = self._products[:count, :count] - sums - sums.T
        return np.asarray(products + rows * np.outer(centres, centres))
