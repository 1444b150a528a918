"""How much better than a Gaussian some other shape describes the residuals of least squares."""

import math
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats
from fedcd.sums.lim.derivatives import WIDTHS

_FREE_SHAPE_PENALTY = 3.0
"""In log-likelihood. Each knot that holds rows costs 1 more, which is twice its gain by chance."""
_NO_NOISE = 0.01
"""Standardised residuals with a mean square below this come from an exact fit."""


class Shape(NamedTuple):
    """The log-likelihood that each shape gains over a Gaussian, less its penalty."""

    laplace: float = 0.0
    free: float = 0.0
    """Any shape that a smooth histogram can follow: light tails, skew or several humps."""

    @property
    def gain(self) -> float:
        return max(0.0, self.laplace, self.free)


def read_shape(sums: Floats) -> Shape:
    """`sums` holds the residuals' squares, their absolute values, and their histogram."""
    squares, absolute, counts = float(sums[0]), float(sums[1]), np.maximum(sums[2:], 0)
    rows = float(counts.sum())
    if squares <= _NO_NOISE * rows or min(rows, absolute) <= 0:
        return Shape()
    gaussian = rows / 2 * math.log(2 * math.pi * math.e * squares / rows)
    laplace = rows * math.log(2 * math.e * absolute / rows)
    # By Jensen's inequality, the density that joins the knots fits at least this well.
    free = -float(counts @ np.log(np.maximum(counts, 1e-12) / (rows * WIDTHS)))
    penalty = _FREE_SHAPE_PENALTY + float((counts / (counts + 1)).sum())
    return Shape(gaussian - laplace, gaussian - free - penalty)
