"""The kinds of named field in a request's sums. All travel as integers, which add up exactly."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Ints, Ints2
from fedcd.sums.wire import from_fixed


class SumField(NamedTuple):
    size: int
    """How many integers it takes."""
    decode: Callable[[Ints], Any]
    """Turns their total over all sites into what the coordinator works with."""
    denoise: Callable[[Ints, float], Ints] | None = None
    """Comes first if the sites added noise, and is given its standard deviation."""


Fields = Mapping[str, SumField]


def integers(*shape: int) -> SumField:
    """An array of whole numbers. Without a shape, it is a single one."""
    return SumField(math.prod(shape), lambda sums: sums.reshape(shape)[()])


def reals(*shape: int) -> SumField:
    """An array of real numbers, which the site writes with `to_fixed`."""
    return SumField(math.prod(shape), lambda sums: from_fixed(sums).reshape(shape)[()])


def symmetric(side: int, entries: Callable[[int], SumField] = reals) -> SumField:
    """A symmetric matrix, of which the site sends the `lower_half`."""
    half = entries(triangle(side))
    return SumField(half.size, lambda sums: half.decode(sums)[square(side)])


def triangle(side: int) -> int:
    """The number of entries in the lower half of a square, with its diagonal."""
    return side * (side + 1) // 2


def lower_half(matrix: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(matrix[np.tri(len(matrix), dtype=bool)])


@cache
def square(side: int) -> Ints2:
    """The place of each entry of a symmetric matrix in its lower half."""
    low, high = np.sort(np.indices((side, side)), axis=0)
    return np.asarray(high * (high + 1) // 2 + low)


def split_sums(fields: Fields, sums: Ints) -> dict[str, Any]:
    """The value of each field, from the sums of an answer."""
    values, start = {}, 0
    for name, field in fields.items():
        values[name] = field.decode(sums[start : start + field.size])
        start += field.size
    return values
