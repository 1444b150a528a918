"""Rows with holes, under a Gaussian model of their columns."""

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.gaussian.fill_kernel import fill_holes


class RowsWithHoles:
    """`rows` has a line for each patient, with NaN in the holes.

    Neighbours with the same holes share the work, so it pays to sort the rows by their holes.
    """

    def __init__(self, rows: NDArray[np.floating]) -> None:
        self.rows, self.missing = np.ascontiguousarray(rows), np.isnan(rows)
        changes = np.ones(len(rows), bool)
        changes[1:] = (self.missing[1:] != self.missing[:-1]).any(axis=1)
        self._partial = np.flatnonzero(self.missing.any(axis=0))
        """The columns with a hole. The kernel sees no others."""
        self._patterns = self.missing[changes].take(self._partial, axis=1).view(np.uint8)
        self._starts = np.append(np.flatnonzero(changes), len(rows))
        self._holes = int(np.count_nonzero(self.missing))

    def expected(self, means: Floats, precision: Floats2) -> tuple[Floats2, Floats2]:
        """The expected deviations from `means`, and the sum of the holes' covariances."""
        upper, covariance = np.zeros((len(self._partial),) * 2), np.zeros_like(precision)
        deviations = self._fill(means, precision, np.zeros(0), upper)
        covariance[np.ix_(self._partial, self._partial)] = upper + np.triu(upper, 1).T
        return deviations, covariance

    def filled(self, means: Floats, precision: Floats2) -> Floats2:
        """The expected deviations alone, in a third of the time."""
        return self._fill(means, precision, np.zeros(0), np.zeros((0, 0)))

    def drawn(self, means: Floats, precision: Floats2, rng: np.random.Generator) -> Floats2:
        """The deviations from `means`, with a draw in each hole."""
        return self._fill(means, precision, rng.standard_normal(self._holes), np.zeros((0, 0)))

    def _fill(self, means: Floats, precision: Floats2, noise: Floats, upper: Floats2) -> Floats2:
        deviations = np.where(self.missing, 0.0, self.rows - means)
        if self._holes:
            most = int(self._patterns.sum(axis=1).max())
            factor, inverse = np.zeros((2, most, most))
            scratch = np.zeros(most + 1, np.int64), factor, inverse, np.zeros(most)
            partial = precision.take(self._partial, axis=1)
            given = deviations @ partial, self._patterns, self._starts, partial[self._partial]
            fill_holes(deviations, self._partial, *given, noise, upper, *scratch)
        return deviations
