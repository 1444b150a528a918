"""The expectation step of EM, for columns that are taken to be jointly Gaussian within the site.

Each hole is predicted from the rest of its row. So holes that depend on other values of the row
do not bias the moments, as they do when each pair of columns has its own rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.sums.gaussian.columns import Columns

_RIDGE = 1e-3
"""This share is added to each variance, so that collinear columns can be inverted."""
_ROWS_A_COLUMN = 8
"""A pattern of holes with more rows than this for each column is summed before it is filled."""
_CELLS_AT_A_TIME = 2**21


class _PatternGroup(NamedTuple):
    """The patterns of holes that miss the same number of columns."""

    holes: Ints2
    sizes: Ints
    """The number of rows with each pattern."""
    rows: Ints
    """The rows of the rare patterns, which are filled one by one."""
    pattern: Ints
    """The place in `holes` of each of those rows."""
    products: dict[int, Floats2]
    """For each common pattern, the sums of products of its rows, with a constant column last."""


class Expectation:
    """A site's rows, sorted by their holes once for all the steps."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._groups = columns, list(_group(columns))

    def moments(self, means: Floats, covariance: Floats2) -> tuple[Floats, Floats2]:
        """The site's own means, and the expected sums of products around them."""
        size, ridge = len(means), np.diag(_RIDGE * covariance.diagonal() + 1e-9)
        precision = np.linalg.inv(covariance + ridge).astype(float)
        conditional, covariances_given_rest = np.zeros(size * size), []
        for group in self._groups:
            places = group.holes[:, :, None] * size + group.holes[:, None]
            covariances_given_rest.append(np.linalg.inv(precision.ravel()[places]).astype(float))
            weighted = covariances_given_rest[-1] * group.sizes[:, None, None]
            np.add.at(conditional, places.ravel(), weighted.ravel())

        # The filled holes follow the site's means, which are solved for at once. One imagined row
        # at the means of all sites decides those of the variables that this site lacks.
        total, _ = self._filled_sums(means, precision, covariances_given_rest)
        pull = (self._columns.rows + 1) * np.eye(size) - conditional.reshape(size, size) @ precision
        site_means = means + np.linalg.solve(pull, total)
        _, products = self._filled_sums(site_means, precision, covariances_given_rest)
        return site_means, products + conditional.reshape(size, size)

    def _filled_sums(
        self, means: Floats, precision: Floats2, covariances_given_rest: list[Floats2]
    ) -> tuple[Floats, Floats2]:
        """The sums of the deviations from `means`, and of their products, with the holes filled."""
        total, products = np.zeros(len(means)), np.zeros_like(precision)
        for group, covariances in zip(self._groups, covariances_given_rest, strict=True):
            step = max(_CELLS_AT_A_TIME // max(len(means), group.holes.shape[1] ** 2), 1)
            for start in range(0, len(group.rows), step):
                part = self._columns.values[:, group.rows[start : start + step]].T - means
                patterns = group.pattern[start : start + step]
                _fill(part, group.holes[patterns], covariances[patterns], precision)
                total, products = total + part.sum(axis=0), products + part.T @ part
            for place, summed in group.products.items():
                # Filling is linear, so it can be applied to a sum of products as to a row.
                change = np.vstack((np.eye(len(means)), -means))
                _fill(change, group.holes[[place]], covariances[[place]], precision)
                total, products = total + summed[-1] @ change, products + change.T @ summed @ change
        return total, products


def _fill(part: Floats2, holes: Ints2, covariances: Floats2, precision: Floats2) -> None:
    """Put the expected deviation in each hole, given the rest of its row."""
    np.put_along_axis(part, holes, 0, axis=1)
    pull = np.take_along_axis(part @ precision, holes, axis=1)
    np.put_along_axis(part, holes, -(covariances @ pull[..., None])[..., 0], axis=1)


def _group(columns: Columns) -> Iterator[_PatternGroup]:
    packed = np.packbits(columns.observed, axis=0)
    order = np.lexsort(packed)
    packed = packed[:, order]
    starts = np.flatnonzero(np.append(True, (packed[:, 1:] != packed[:, :-1]).any(axis=0)))
    sizes = np.diff(starts, append=len(order))
    missing = ~columns.observed[:, order[starts]][columns.owners].T
    counts, common = missing.sum(axis=1), sizes > _ROWS_A_COLUMN * len(columns.owners)
    pattern = np.repeat(np.arange(len(starts)), sizes)
    for count in np.unique(counts):
        alike, rare = np.flatnonzero(counts == count), ((counts == count) & ~common)[pattern]
        yield _PatternGroup(
            holes=np.nonzero(missing[alike])[1].reshape(len(alike), count),
            sizes=sizes[alike],
            rows=order[rare],
            pattern=np.searchsorted(alike, pattern[rare]),
            products={
                place: _products(columns, order[starts[index] :][: sizes[index]])
                for place, index in enumerate(alike)
                if common[index]
            },
        )


def _products(columns: Columns, rows: Ints) -> Floats2:
    size = len(columns.owners) + 1
    products = np.zeros((size, size))
    for part in np.array_split(rows, 1 + len(rows) * size // _CELLS_AT_A_TIME):
        stacked = np.vstack((columns.values[:, part], np.ones(len(part))), dtype=np.float64)
        products += stacked @ stacked.T
    return products
