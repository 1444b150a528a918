"""The loop that fills each row's holes from a Gaussian model, given the rest of the row."""

import math

import numpy as np

from fedcd.study.arrays import Bytes2, Floats, Floats2, Ints
from fedcd.sums.compiler.kernel import Kernel


def _subtract_rows(
    line: Floats, start: int, end: int, matrix: Floats2, weights: Floats, first: int, last: int
) -> None:
    """From `line[start:end]`, take the weighted sum of the rows `first` to `last` of `matrix`.

    Nearly all the time goes here. Four rows at a time, it runs about twice as fast.
    """
    columns = range(np.uint64(start), np.uint64(end))  # Unsigned, so that the loops are vectorised.
    for row in range(first, last - 3, 4):
        a, b, c, d = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
        p, q, r, s = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
        for column in columns:
            line[column] -= (p * a[column] + q * b[column]) + (r * c[column] + s * d[column])
    for row in range(last - (last - first) % 4, last):
        a, p = matrix[row], weights[row]
        for column in columns:
            line[column] -= p * a[column]


def _factorise(precision: Floats2, holes: Ints, count: int, factor: Floats2, spare: Floats) -> None:
    """Cholesky's upper factor of the precision among the holes."""
    for a in range(count):
        line, source = factor[a], precision[holes[a]]
        for b in range(np.uint64(a), np.uint64(count)):
            line[b] = source[np.uint64(holes[b])]
        for b in range(a):
            spare[b] = factor[b, a]
        _subtract_rows(line, a, count, factor, spare, 0, a)
        line[a] = math.sqrt(max(line[a], 1e-12))
        scale = 1 / line[a]
        for b in range(a + 1, count):
            line[b] *= scale


def _solve_forward(factor: Floats2, count: int, vector: Floats) -> None:
    for a in range(count):
        vector[a] /= factor[a, a]
        _subtract_rows(vector, a + 1, count, factor, vector, a, a + 1)


def _solve_backward(factor: Floats2, count: int, vector: Floats) -> None:
    for a in range(count - 1, -1, -1):
        rest = vector[a]
        for b in range(a + 1, count):
            rest -= factor[a, b] * vector[b]
        vector[a] = rest / factor[a, a]


def _invert(factor: Floats2, count: int, inverse: Floats2) -> None:
    """The inverse of the factorised matrix, from its last row up, by Takahashi's equations."""
    for a in range(count - 1, -1, -1):
        line, scale = inverse[a], 1 / factor[a, a]
        for b in range(a + 1, count):
            line[b] = 0.0
        _subtract_rows(line, a + 1, count, inverse, factor[a], a + 1, count)
        rest = scale
        for b in range(a + 1, count):
            line[b] *= scale
            inverse[b, a] = line[b]
            rest -= factor[a, b] * line[b]
        line[a] = rest * scale


@Kernel
def fill_holes(
    deviations: Floats2,
    columns: Ints,
    pulls: Floats2,
    missing: Bytes2,
    starts: Ints,
    precision: Floats2,
    noise: Floats,
    covariance: Floats2,
    holes: Ints,
    factor: Floats2,
    inverse: Floats2,
    vector: Floats,
) -> None:
    """`missing` has a line for each pattern of holes, whose rows begin at its entry of `starts`.

    `pulls` is `deviations`, with 0 in the holes, times the precision. Like the other matrices, it
    has only those `columns` of `deviations` in which there is a hole. With standard normal `noise`
    for every hole, the holes are drawn. With none they get their expectation. Their covariance is
    added to the upper half of `covariance`, unless that is empty. The last four are scratch space.
    """
    used = 0
    for pattern in range(len(missing)):
        count = 0
        for column in range(len(precision)):
            holes[count] = column
            count += missing[pattern, column]
        _factorise(precision, holes, count, factor, vector)
        for row in range(starts[pattern], starts[pattern + 1]):
            for a in range(count):
                vector[a] = -pulls[row, holes[a]]
            _solve_forward(factor, count, vector)
            for a in range(count if len(noise) else 0):
                vector[a] += noise[used]
                used += 1
            _solve_backward(factor, count, vector)
            for a in range(count):
                deviations[row, columns[holes[a]]] = vector[a]
        if len(covariance):
            _invert(factor, count, inverse)
            rows = starts[pattern + 1] - starts[pattern]
            for a in range(count):
                line, source = covariance[holes[a]], inverse[a]
                for b in range(np.uint64(a), np.uint64(count)):
                    line[np.uint64(holes[b])] += rows * source[b]
