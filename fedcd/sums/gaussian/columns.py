"""A site's rows as the columns of the additive model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.gaussian.requests import BENDS, Moments
from fedcd.sums.view import View

_SQUASH = 1.15
"""The bends are polynomials in tanh(_SQUASH * score), so they level off in both tails."""
_CELLS_AT_A_TIME = 2**21


def numbers(view: View, variables: Schema, place: int) -> Floats:
    """A measurement's values, or a categorical variable's level codes. NaN stands for missing."""
    variable = variables[place]
    measured = variable.continuous or variable.cuts is not None
    if measured and (cells := view.data.cells(variable.name)):
        return view.take(cells.numbers()[cells.column.index])
    codes = view.take(view.data.codes(variables)[place])
    return np.where(codes == MISSING, np.nan, codes)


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
        codes, starts = view.codes(request.variables), request.starts
        values = np.zeros((starts[-1], codes.shape[1]), np.float32)
        observed = codes != MISSING
        for place, scale in enumerate(request.scales):
            own = values[starts[place] : starts[place + 1]]
            if not scale.knots:
                own[:] = (codes[place] == np.array(scale.levels, np.uint8)[:, None]) & observed[
                    place
                ]
                continue
            measured = numbers(view, request.variables, place)
            observed[place] = ~np.isnan(measured)
            own[0] = np.nan_to_num(np.interp(measured, scale.knots, scale.scores))
            before, now = np.ones_like(own[0]), np.tanh(_SQUASH * own[0])
            twice = 2 * now
            for bend in range(1, 1 + BENDS):  # The Chebyshev polynomials from the second on.
                before, now = now, twice * now - before
                own[bend] = now * observed[place]
        return cls(values, observed, np.repeat(np.arange(len(codes)), np.diff(starts)))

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
