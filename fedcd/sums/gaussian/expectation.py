"""The expectation step of EM, for columns that are taken to be jointly Gaussian within the site.

Each hole is predicted from the rest of its row. So holes that depend on other values of the row
do not bias the moments, as they do when each pair of columns has its own rows.
"""

from collections.abc import Iterator

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.gaussian.columns import Columns
from fedcd.sums.gaussian.holes import RowsWithHoles

_RIDGE = 1e-3
"""This share is added to each variance, so that collinear columns can be inverted."""
_CELLS_AT_A_TIME = 2**18
_ROWS_A_COLUMN, _LEAST_ROWS = 4, 200
"""With this many rows that have the same holes, it is quicker to work from their sums."""


class Expectation:
    """A site's rows, sorted by their holes once for all the steps."""

    def __init__(self, columns: Columns) -> None:
        values, observed, owners = columns.values, columns.observed, columns.owners
        packed = np.packbits(observed, axis=0)
        order = np.lexsort(packed)
        starts = np.flatnonzero(np.append(True, np.diff(packed[:, order]).any(axis=0)))
        sizes = np.diff(starts, append=len(order))
        common = sizes >= _LEAST_ROWS + _ROWS_A_COLUMN * len(values)
        self._rows = columns.rows
        self._patterns = [
            (~observed[owners, order[start]], columns.sums_of_products(order[start:][:size]))
            for start, size in zip(starts[common], sizes[common], strict=True)
        ]
        """For each common pattern, its holes and the sums of products of its rows."""
        order = order[np.repeat(~common, sizes)]
        self._others = values.T[order]
        self._others[~observed.T[order][:, owners]] = np.nan

    def moments(self, means: Floats, covariance: Floats2) -> tuple[Floats, Floats2]:
        """The site's own means, and the expected sums of products around them."""
        ridge = np.diag(_RIDGE * covariance.diagonal() + 1e-9)
        precision = np.linalg.inv(covariance + ridge).astype(float)
        total, conditional, fillings = np.zeros_like(means), np.zeros_like(precision), []
        for holes, sums in self._patterns:
            # Filling is linear, so to fill the rows of the identity gives its matrix.
            identity = RowsWithHoles(np.where(holes, np.nan, np.eye(len(means))))
            filling, of_holes = identity.expected(0 * means, precision)
            total += (sums[-1, :-1] - sums[-1, -1] * means) @ filling
            conditional += of_holes * sums[-1, -1] / len(means)
            fillings.append(filling)
        for rows in self._parts():
            deviations, of_holes = rows.expected(means, precision)
            total += deviations.sum(axis=0)
            conditional += of_holes

        # The filled holes follow the site's means, which are solved for at once. One imagined row
        # at the means of all sites decides those of the variables that this site lacks.
        pull = (self._rows + 1) * np.eye(len(means)) - conditional @ precision
        site_means = means + np.linalg.solve(pull, total)
        products = conditional
        for filling, (_, sums) in zip(fillings, self._patterns, strict=True):
            centred = np.vstack((filling, -site_means @ filling))
            products += centred.T @ sums @ centred
        for rows in self._parts():
            deviations = rows.filled(site_means, precision)
            products += deviations.T @ deviations
        return site_means, products

    def _parts(self) -> Iterator[RowsWithHoles]:
        count, width = self._others.shape
        step = max(_CELLS_AT_A_TIME // width, 2 * width)
        for start in range(0, count, step):
            yield RowsWithHoles(self._others[start : start + step])
