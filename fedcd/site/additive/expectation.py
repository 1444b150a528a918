"""The expectation step of EM, for columns that are taken to be jointly Gaussian within the site.

Each hole is predicted from the rest of its row. So holes that depend on other values of the row
do not bias the moments, as they do when each pair of columns has its own rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedcd.core.native import Floats, Floats2, Ints, Ints2
from fedcd.site.additive.columns import Columns

_RIDGE = 1e-3
"""This share is added to each variance, so that collinear columns can be inverted."""
_CELLS_AT_A_TIME = 2**21


class _Patterns(NamedTuple):
    """The rows that miss the same number of columns, by their pattern of holes."""

    rows: Ints
    pattern: Ints
    """For each of those rows, its place in the next two."""
    holes: Ints2
    covariances: Floats2
    """Of each pattern's holes, given the rest of the row."""


def expected_moments(
    columns: Columns, means: Floats, covariance: Floats2
) -> tuple[Floats, Floats2]:
    """The site's own means, and the expected sums of products around them."""
    size, rows = len(means), columns.rows
    precision = np.linalg.inv(covariance + np.diag(_RIDGE * covariance.diagonal() + 1e-9)).astype(
        float
    )
    groups = list(_patterns(columns, precision))
    doubt = np.zeros(size * size)
    for _, pattern, holes, covariances in groups:
        places = holes[:, :, None] * size + holes[:, None]
        weighted = covariances * np.bincount(pattern)[:, None, None]
        np.add.at(doubt, places.ravel(), weighted.ravel())
    products = doubt.reshape(size, size)

    # The filled holes follow the site's means, which are solved for at once. One imagined row at
    # the means of all sites decides those of the variables that this site lacks.
    total = sum(
        (part.sum(axis=0) for part in _filled(columns, groups, means, precision)), 0 * means
    )
    own = means + np.linalg.solve((rows + 1) * np.eye(size) - products @ precision, total)
    for part in _filled(columns, groups, own, precision):
        products += part.T @ part
    return own, products


def _patterns(columns: Columns, precision: Floats2) -> Iterator[_Patterns]:
    packed = np.ascontiguousarray(np.packbits(columns.observed, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, pattern = np.unique(keys, return_index=True, return_inverse=True)
    missing = ~columns.observed[:, firsts][columns.owners].T
    counts = missing.sum(axis=1)
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        holes = np.nonzero(missing[alike])[1].reshape(len(alike), count)
        rows = np.flatnonzero(counts[pattern] == count)
        covariances = np.linalg.inv(precision[holes[:, :, None], holes[:, None]]).astype(
            float, copy=False
        )
        yield _Patterns(rows, np.searchsorted(alike, pattern[rows]), holes, covariances)


def _filled(
    columns: Columns, groups: list[_Patterns], means: Floats, precision: Floats2
) -> Iterator[Floats2]:
    """The rows' deviations from `means`, a part at a time, with the expected value in each hole."""
    for rows, pattern, holes, covariances in groups:
        step = max(_CELLS_AT_A_TIME // max(len(means), holes.shape[1] ** 2), 1)
        for start in range(0, len(rows), step):
            part = columns.values[:, rows[start : start + step]].T - means
            own = pattern[start : start + step]
            np.put_along_axis(part, holes[own], 0, axis=1)
            pull = np.take_along_axis(part @ precision, holes[own], axis=1)
            expected = -np.einsum("rij,rj->ri", covariances[own], pull)
            np.put_along_axis(part, holes[own], expected, axis=1)
            yield part
