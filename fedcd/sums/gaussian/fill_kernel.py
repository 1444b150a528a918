"""The loop that fills each row's holes from a Gaussian model, given the rest of the row."""

import math

from fedcd.study.arrays import Bytes2, Floats, Floats2, Ints
from fedcd.sums.compiler.kernel import Kernel


def _factorise(precision: Floats2, holes: Ints, count: int, factor: Floats2) -> None:
    """Cholesky's factor of the precision among the holes."""
    for a in range(count):
        for b in range(a + 1):
            rest = precision[holes[a], holes[b]]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            factor[a, b] = math.sqrt(max(rest, 1e-12)) if a == b else rest / factor[b, b]


def _solve_forward(factor: Floats2, count: int, vector: Floats) -> None:
    for a in range(count):
        rest = vector[a]
        for b in range(a):
            rest -= factor[a, b] * vector[b]
        vector[a] = rest / factor[a, a]


def _solve_backward(factor: Floats2, count: int, vector: Floats) -> None:
    for a in range(count - 1, -1, -1):
        vector[a] /= factor[a, a]
        for b in range(a):
            vector[b] -= factor[a, b] * vector[a]


def _add_covariance(
    factor: Floats2, holes: Ints, count: int, rows: int, vector: Floats, covariance: Floats2
) -> None:
    for a in range(count):
        for b in range(count):
            vector[b] = 1.0 if a == b else 0.0
        _solve_forward(factor, count, vector)
        _solve_backward(factor, count, vector)
        for b in range(count):
            covariance[holes[a], holes[b]] += rows * vector[b]


@Kernel
def fill_holes(
    deviations: Floats2,
    missing: Bytes2,
    starts: Ints,
    precision: Floats2,
    noise: Floats,
    covariance: Floats2,
    holes: Ints,
    factor: Floats2,
    vector: Floats,
) -> None:
    """`missing` has a line for each pattern of holes, whose rows begin at its entry of `starts`.

    With standard normal `noise` for every hole, the holes are drawn. With none they get their
    expectation, and their covariance is added to `covariance`. The last three are scratch space.
    """
    used = 0
    for pattern in range(len(missing)):
        count = 0
        for column in range(len(precision)):
            if missing[pattern, column]:
                holes[count] = column
                count += 1
        _factorise(precision, holes, count, factor)
        for row in range(starts[pattern], starts[pattern + 1]):
            for a in range(count):
                deviations[row, holes[a]] = 0.0
            for a in range(count):
                total = 0.0
                for column in range(len(precision)):
                    total -= precision[holes[a], column] * deviations[row, column]
                vector[a] = total
            _solve_forward(factor, count, vector)
            for a in range(count if len(noise) else 0):
                vector[a] += noise[used]
                used += 1
            _solve_backward(factor, count, vector)
            for a in range(count):
                deviations[row, holes[a]] = vector[a]
        if not len(noise):
            rows = starts[pattern + 1] - starts[pattern]
            _add_covariance(factor, holes, count, rows, vector, covariance)
