"""A site's rows as the columns of the additive model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.schema import MISSING
from fedcd.sums.gaussian.requests import Moments
from fedcd.sums.terms import column_owners, values_of
from fedcd.sums.view import View

_CELLS_AT_A_TIME = 2**21


@dataclass(frozen=True)
class Columns:
    values: NDArray[np.float32]
    """A row of this array is one column. It is 0 where the value is missing."""
    observed: NDArray[np.bool_]
    """A row for each variable."""
    owners: Ints
    """The variable of each column."""

    @classmethod
    def of(cls, view: View, request: Moments) -> "Columns":
        terms, starts = request.terms, request.starts
        observed = view.codes(request.variables) != MISSING
        values = np.zeros((starts[-1], observed.shape[1]), np.float32)
        for place, term in enumerate(terms):
            numbers = (
                values_of(view, request.variables, place)
                if term.numeric
                else view.take(view.data.codes(request.variables)[place])
            )
            if term.numeric:
                observed[place] = ~np.isnan(numbers)
            columns = term.columns(numbers, np.float32)
            values[starts[place] : starts[place + 1]] = np.where(observed[place], columns, 0)
        return cls(values, observed, column_owners(terms))

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def _products(self) -> Floats2:
        """Of the columns, and then of each variable's marks of being observed."""
        partial = ~self.observed.all(axis=1)
        size = len(self.values) + int(partial.sum()) + 1
        products, step = np.zeros((size, size)), max(_CELLS_AT_A_TIME // size, 1)
        for start in range(0, self.rows, step):
            part = self.values[:, start : start + step]
            marks = self.observed[partial, start : start + step]
            stacked = np.vstack((part, marks, np.ones(part.shape[1])), dtype=np.float64)
            products += stacked @ stacked.T
        # Every variable without a hole has the marks in the last row.
        places = np.where(partial, len(self.values) + np.cumsum(partial) - 1, size - 1)
        kept = np.concatenate((np.arange(len(self.values)), places))
        return products[np.ix_(kept, kept)]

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
