"""A measurement's mean and variance, from sums that are exact in any unit.

Fixed point would overflow on large units and erase small ones. So the sum and the sum of squares
travel as long integers, in digits of 32 bits that can be added over sites without carrying.
"""

import math
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Ints

LARGEST_VALUE = 1e100
_POINT = 384
"""Values are counted in multiples of two to the minus this."""
_SUM_DIGITS, _SQUARE_DIGITS = 24, 47
DIGITS = _SUM_DIGITS + _SQUARE_DIGITS
VARIANCE_DIGITS = DIGITS + _SQUARE_DIGITS


class Variation(NamedTuple):
    """A measurement over all sites. The two parts of its variance add up to `deviation` squared."""

    mean: float
    deviation: float
    within: float
    """The mean squared distance of a value from the mean of its site."""
    between: float
    """The mean squared distance of a value's site mean from the overall mean."""


def to_variance_digits(values: Floats) -> Ints:
    """The sum, the sum of squares, and the sum of squares if every value were the site's mean."""
    whole = list(map(int, np.ldexp(values, _POINT).tolist()))
    total, squares = sum(whole), sum(number * number for number in whole)
    squared_means = total * total // max(len(whole), 1)
    return np.concatenate(
        (
            _split(total, _SUM_DIGITS),
            _split(squares, _SQUARE_DIGITS),
            _split(squared_means, _SQUARE_DIGITS),
        )
    )


def mean_and_deviation(digits: Ints, count: int) -> tuple[float, float]:
    """From the first two sums of `count` values, added over the sites."""
    if not count:
        return 0.0, 0.0
    total, squares = _joined(digits[:_SUM_DIGITS]), _joined(digits[_SUM_DIGITS:])
    unit = count << _POINT
    return total / unit, math.isqrt(max(count * squares - total * total, 0)) / unit


def variation(digits: Ints, count: int) -> Variation:
    """From `to_variance_digits` of `count` values, added over the sites."""
    total, squares, squared_means = map(_joined, np.split(digits, [_SUM_DIGITS, DIGITS]))
    unit = (max(count, 1) << _POINT) ** 2
    return Variation(
        *mean_and_deviation(digits[:DIGITS], count),
        within=count * (squares - squared_means) / unit,
        between=max(count * squared_means - total * total, 0) / unit,
    )


def _split(number: int, length: int) -> Ints:
    digits = np.frombuffer(abs(number).to_bytes(4 * length, "little"), "<u4").astype(np.int64)
    return -digits if number < 0 else digits


def _joined(digits: Ints) -> int:
    return sum(digit << 32 * place for place, digit in enumerate(digits.tolist()))
