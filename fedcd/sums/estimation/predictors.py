"""The columns of a regression, described so that every site builds the same ones.

Here and in the files beside this one, `values` has one row for each variable of the request, with
numbers or level codes, and NaN for missing. A variable is named by its place among those rows.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import NonNegativeInt

from fedcd.study.arrays import Flags, Floats2
from fedcd.sums.terms import Term
from fedcd.sums.wire import Record


class Condition(Record):
    """A variable is at one of some levels, or else within a range. A missing value never is."""

    variable: NonNegativeInt
    levels: tuple[NonNegativeInt, ...] = ()
    above: float | None = None
    up_to: float | None = None

    def holds(self, values: Floats2) -> Flags:
        row = values[self.variable]
        if self.levels:
            return np.asarray((row == np.array(self.levels)[:, None]).any(axis=0))
        low = -np.inf if self.above is None else self.above
        return np.asarray((row > low) & (row <= (np.inf if self.up_to is None else self.up_to)))


class Predictor(Record):
    """A variable's columns, set to 0 for the patients who fail a condition of `where`.

    Without a variable it is a single column, which marks the patients who meet the conditions.
    """

    variable: NonNegativeInt | None = None
    term: Term = Term()
    spline: Term | None = None
    """Expands the term's single column, so that the knots can lie on the scale of ranks."""
    where: tuple[Condition, ...] = ()

    @property
    def width(self) -> int:
        return 1 if self.variable is None else (self.spline or self.term).width

    @property
    def variables(self) -> set[int]:
        named = {condition.variable for condition in self.where}
        return named if self.variable is None else {self.variable, *named}

    def columns(self, values: Floats2) -> Floats2:
        if self.variable is None:
            columns = np.ones((1, values.shape[1]))
        else:
            columns = self.term.columns(values[self.variable])
            columns = self.spline.columns(columns[0]) if self.spline else columns
        for condition in self.where:
            columns *= condition.holds(values)
        return columns


def design(predictors: Sequence[Predictor], values: Floats2) -> Floats2:
    """The design matrix, with one row for each column and no constant."""
    matrix, start = np.empty((sum(predictor.width for predictor in predictors), values.shape[1])), 0
    for predictor in predictors:
        matrix[start : (start := start + predictor.width)] = predictor.columns(values)
    return matrix
