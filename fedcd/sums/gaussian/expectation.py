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


class Expectation:
    """A site's rows, sorted by their holes once for all the steps."""

    def __init__(self, columns: Columns) -> None:
        values, observed, owners = columns.values, columns.observed, columns.owners
        whole = np.asarray(observed.all(axis=0))
        self._rows, self._complete = (
            columns.rows,
            Columns(values[:, whole], observed[:, whole], owners),
        )
        order = np.lexsort(np.packbits(observed, axis=0))
        order = order[~whole[order]]
        self._incomplete = values.T[order]
        self._incomplete[~observed.T[order][:, owners]] = np.nan

    def moments(self, means: Floats, covariance: Floats2) -> tuple[Floats, Floats2]:
        """The site's own means, and the expected sums of products around them."""
        ridge = np.diag(_RIDGE * covariance.diagonal() + 1e-9)
        precision = np.linalg.inv(covariance + ridge).astype(float)
        total = self._complete.totals - self._complete.rows * means
        conditional = np.zeros_like(precision)
        for rows in self._parts():
            deviations, of_holes = rows.expected(means, precision)
            total, conditional = total + deviations.sum(axis=0), conditional + of_holes

        # The filled holes follow the site's means, which are solved for at once. One imagined row
        # at the means of all sites decides those of the variables that this site lacks.
        pull = (self._rows + 1) * np.eye(len(means)) - conditional @ precision
        site_means = means + np.linalg.solve(pull, total)
        products = conditional + self._complete.products_around(site_means)
        for rows in self._parts():
            deviations = rows.filled(site_means, precision)
            products += deviations.T @ deviations
        return site_means, products

    def _parts(self) -> Iterator[RowsWithHoles]:
        count, width = self._incomplete.shape
        step = max(_CELLS_AT_A_TIME // width, width)
        for start in range(0, count, step):
            yield RowsWithHoles(self._incomplete[start : start + step])
