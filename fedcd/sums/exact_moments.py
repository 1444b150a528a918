"""A column's mean and standard deviation from sums that are exact in any unit.

Fixed point would overflow on large units and erase small ones. So the sum and the sum of squares
travel as long integers, in digits of 32 bits that can be added over sites without carrying.
"""

import math

import numpy as np

from fedcd.study.arrays import Floats, Ints

LARGEST_VALUE = 1e100
_POINT = 384
"""Values are counted in multiples of two to the minus this."""
_SUM_DIGITS, _SQUARE_DIGITS = 24, 47
DIGITS = _SUM_DIGITS + _SQUARE_DIGITS


def to_digits(values: Floats) -> Ints:
    """The sum and the sum of squares of values within `LARGEST_VALUE`."""
    whole = list(map(int, np.ldexp(values, _POINT).tolist()))
    total, squares = sum(whole), sum(number * number for number in whole)
    return np.concatenate((_split(total, _SUM_DIGITS), _split(squares, _SQUARE_DIGITS)))


def mean_and_deviation(digits: Ints, count: int) -> tuple[float, float]:
    if not count:
        return 0.0, 0.0
    total, squares = _joined(digits[:_SUM_DIGITS]), _joined(digits[_SUM_DIGITS:])
    unit = count << _POINT
    return total / unit, math.isqrt(max(count * squares - total * total, 0)) / unit


def _split(number: int, length: int) -> Ints:
    digits = np.frombuffer(abs(number).to_bytes(4 * length, "little"), "<u4").astype(np.int64)
    return -digits if number < 0 else digits


def _joined(digits: Ints) -> int:
    return sum(digit << 32 * place for place, digit in enumerate(digits.tolist()))
