"""Rows with holes, under a Gaussian model of their columns."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.gaussian.fill_kernel import fill_holes


class RowsWithHoles:
    """`rows` has a line for each patient, with NaN in the holes.

    Neighbours with the same holes share the work, so it pays to sort the rows by their holes.
    """

    def __init__(self, rows: Floats2) -> None:
        self.rows, self.missing = np.ascontiguousarray(rows), np.isnan(rows)
        changes = np.ones(len(rows), bool)
        changes[1:] = (self.missing[1:] != self.missing[:-1]).any(axis=1)
        self._patterns = np.ascontiguousarray(self.missing[changes], np.uint8)
        self._starts = np.append(np.flatnonzero(changes), len(rows))
        self._holes = int(np.count_nonzero(self.missing))

    def expected(self, means: Floats, precision: Floats2) -> tuple[Floats2, Floats2]:
        """The expected deviations from `means`, and the sum of the holes' covariances."""
        return self._filled(means, precision, np.zeros(0))

    def drawn(self, means: Floats, precision: Floats2, rng: np.random.Generator) -> Floats2:
        """The deviations from `means`, with a draw in each hole."""
        return self._filled(means, precision, rng.standard_normal(self._holes))[0]

    def _filled(self, means: Floats, precision: Floats2, noise: Floats) -> tuple[Floats2, Floats2]:
        deviations, size = self.rows - means, len(means)
        covariance = np.zeros((size, size))
        if self._holes:
            scratch = np.zeros(size, np.int64), np.zeros((size, size)), np.zeros(size)
            fill_holes(
                deviations, self._patterns, self._starts, precision, noise, covariance, *scratch
            )
        return deviations, covariance
