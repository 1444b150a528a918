"""Noise in pooled tables: how cells are named for it, and what the coordinator does about it.

site/noise.py draws the noise. A cell's name depends only on the variables and levels that define
it, so that it is the same in whatever request, and in whatever order of axes, the cell is asked.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Ints, Ints2
from fedcd.study.schema import Variable
from fedcd.study.text import label_key, name_key
from fedcd.sums.fields import SumField
from fedcd.sums.view import digest
from fedcd.sums.wire import FIXED_POINT_UNIT, from_fixed

Names = NDArray[np.uint64]
"""A number for each cell. One that is 0 gets no noise."""

NO_AXIS: Names = np.zeros(1, np.uint64)
_LEAST_COUNT = 0.5
"""In standard deviations of the noise. A higher limit drops more true counts than false ones."""


def name_of(variable: Variable, part: str | int) -> int:
    return int.from_bytes(digest([name_key(variable.name), part])[:8])


@lru_cache(maxsize=4096)
def level_names(variable: Variable) -> Names:
    """Bins go by their order, so that to move a cut point gives no new noise."""
    labels = list(map(label_key, variable.levels)) or [""]
    parts = labels if variable.cuts is None else range(len(labels))
    return np.array([name_of(variable, part) for part in parts], np.uint64)


def cell_names(levels: Sequence[Names], axes: Ints2) -> Names:
    """The names of the cells of many tables, end to end. Each is the sum of its levels' names.

    A row of `axes` holds one table's places in `levels`, slowest first, and -1 for no axis.
    """
    sizes = np.array([*map(len, levels), 1])
    starts, all_levels = np.cumsum(sizes) - sizes, np.concatenate([*levels, NO_AXIS])
    names, cells = np.zeros(len(axes), np.uint64), np.ones(len(axes), np.int64)
    for axis in axes.T:
        repeats, first = np.repeat(sizes[axis], cells), np.repeat(starts[axis], cells)
        places = np.repeat(first - (np.cumsum(repeats) - repeats), repeats)
        names = np.repeat(names, repeats) + all_levels[places + np.arange(len(places))]
        cells *= sizes[axis]
    return names


def noisy_counts(size: int, whole: bool = False) -> SumField:
    """Counts in fixed point. One that lies within the noise of 0 is taken to be 0."""

    def denoise(sums: Ints, deviation: float) -> Ints:
        return np.where(sums < _LEAST_COUNT * deviation * FIXED_POINT_UNIT, 0, sums)

    def rounded(sums: Ints) -> Ints:
        return np.rint(from_fixed(sums)).astype(np.int64)

    return SumField(size, rounded if whole else from_fixed, denoise)
