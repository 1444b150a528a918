"""The loops that sum products and derivatives over rows.

Each row's term is rounded to fixed point before it is added. So the sums are the same to the last
bit however the rows are ordered or divided among sites.
"""

import math

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel
from fedcd.sums.regression.layout import ABSOLUTE, GRADIENT, LOSS, ROWS, WEIGHT
from fedcd.sums.wire import FIXED_POINT_UNIT

SMOOTHING = 0.25
"""The Laplace loss |u| is taken as sqrt(u² + SMOOTHING²), so that Newton's method applies."""
LOGISTIC, MEDIAN, LINEAR = range(3)
"""The models of a child: logistic or multinomial, with Laplace noise, and with Gaussian noise."""
BLOCK = 256
"""The rows that are worked on at a time."""
SPARE = 5
"""The rows of scratch space that every family needs. A logistic one has one more a level."""
_WEIGHTS, _LOSSES, _FACTORS, _TERMS, _ONES = range(SPARE)

_LARGEST_LOSS = 1e6
"""A row's loss is cut off here, so that a wild Newton step still gets a finite answer."""


def _dot(a: Floats, b: Floats, count: int) -> np.int64:
    total = np.int64(0)
    for row in range(count):
        total += np.int64(np.rint(a[row] * b[row] * FIXED_POINT_UNIT))
    return total


def _multiply(a: Floats, b: Floats, count: int, out: Floats) -> None:
    for row in range(count):
        out[row] = a[row] * b[row]


@Kernel
def sum_products(columns: Floats2, out: Ints2) -> None:
    for a in range(len(columns)):
        for b in range(a + 1):
            out[a, b] = out[b, a] = _dot(columns[a], columns[b], columns.shape[1])


def _keep_rows(
    variables: Ints, partial: Ints, factors: Floats2, rescale: int, weights: Floats, kept: Ints
) -> int:
    """List the rows of a query with their weights. Rescaled, those add up to the effective rows."""
    for row in range(len(weights)):
        weights[row] = 1.0
    for place in range(len(factors)):
        needed = False
        for member in range(len(variables)):
            needed = needed or variables[member] == partial[place]
        if needed:
            factor = factors[place]
            for row in range(len(weights)):
                weights[row] *= factor[row]
    count, total, squares = 0, 0.0, 0.0
    for row in range(len(weights)):
        weight = weights[row]
        kept[count], weights[count] = row, weight
        count += weight > 0
        total += weight
        squares += weight * weight
    for row in range(count * rescale):
        weights[row] *= total / squares
    return count


def _gather(column: Floats, rows: Ints, out: Floats) -> None:
    for row in range(len(rows)):
        out[row] = column[np.uint64(rows[row])]


def _combine(x: Floats2, coefficients: Floats, count: int, out: Floats) -> None:
    for row in range(count):
        out[row] = 0.0
    for a in range(len(coefficients)):
        column, coefficient = x[a], coefficients[a]
        for row in range(count):
            out[row] += coefficient * column[row]


def _continuous(
    model: int, x: Floats2, theta: Floats, count: int, spare: Floats2, out: Ints
) -> None:
    """The child is the last of the columns in `x`, and is replaced by minus its noise."""
    inputs = len(theta) - 1
    weights, losses, factors, terms = (
        spare[_WEIGHTS],
        spare[_LOSSES],
        spare[_FACTORS],
        spare[_TERMS],
    )
    noise, precision = x[inputs], theta[inputs]
    _combine(x, theta[:inputs], count, terms)
    for row in range(count):
        u = min(max(terms[row] - precision * noise[row], -_LARGEST_LOSS), _LARGEST_LOSS)
        noise[row], terms[row] = u, abs(u)
    out[ABSOLUTE] += _dot(weights, terms, count)
    if model == LINEAR:
        for row in range(count):
            losses[row] = noise[row] * noise[row] / 2
            terms[row], factors[row] = weights[row] * noise[row], weights[row]
    else:
        for row in range(count):
            losses[row] = loss = math.sqrt(noise[row] * noise[row] + SMOOTHING * SMOOTHING)
            share = weights[row] / loss
            terms[row] = share * noise[row]
            factors[row] = share * SMOOTHING * SMOOTHING / (loss * loss)
    out[LOSS] += _dot(weights, losses, count)
    place = GRADIENT + len(theta)
    for a in range(len(theta)):
        out[GRADIENT + a] += _dot(terms, x[a], count)
    for a in range(len(theta)):
        _multiply(factors, x[a], count, terms)
        for b in range(a + 1):
            out[place] += _dot(terms, x[b], count)
            place += 1


def _probabilities(dummies: Floats2, count: int, logits: Floats2, losses: Floats) -> None:
    """Turn the logits into probabilities, and note each row's loss."""
    if len(logits) == 1:
        for row in range(count):
            logit = logits[0, row]
            small = math.exp(-abs(logit))
            loss = max(logit, 0.0) + math.log(1 + small) - dummies[0, row] * logit
            losses[row] = min(loss, _LARGEST_LOSS)
            logits[0, row] = (1.0 if logit > 0 else small) / (1 + small)
        return
    for row in range(count):
        top = chosen = 0.0
        for level in range(len(logits)):
            top = max(top, logits[level, row])
            chosen += dummies[level, row] * logits[level, row]
        total = math.exp(-top)
        for level in range(len(logits)):
            logits[level, row] = math.exp(logits[level, row] - top)
            total += logits[level, row]
        for level in range(len(logits)):
            logits[level, row] /= total
        losses[row] = min(top + math.log(total) - chosen, _LARGEST_LOSS)


def _logistic(
    x: Floats2, theta: Floats, levels: int, count: int, spare: Floats2, out: Ints
) -> None:
    """The child's dummies follow the inputs in `x`."""
    inputs = len(theta) // levels
    weights, losses, factors, terms = (
        spare[_WEIGHTS],
        spare[_LOSSES],
        spare[_FACTORS],
        spare[_TERMS],
    )
    dummies, chances = x[inputs : inputs + levels], spare[SPARE : SPARE + levels]
    for level in range(levels):
        _combine(x, theta[level * inputs : (level + 1) * inputs], count, chances[level])
    _probabilities(dummies, count, chances, losses)
    out[LOSS] += _dot(weights, losses, count)
    for level in range(levels):
        chance, dummy = chances[level], dummies[level]
        for row in range(count):
            terms[row] = weights[row] * (chance[row] - dummy[row])
        for a in range(inputs):
            out[GRADIENT + level * inputs + a] += _dot(terms, x[a], count)
        for other in range(level + 1):
            same, rival = 1.0 if other == level else 0.0, chances[other]
            for row in range(count):
                factors[row] = weights[row] * chance[row] * (same - rival[row])
            for a in range(inputs):
                _multiply(factors, x[a], count, terms)
                line = level * inputs + a
                place = GRADIENT + len(theta) + line * (line + 1) // 2 + other * inputs
                for b in range(a + 1 if other == level else inputs):
                    out[place + b] += _dot(terms, x[b], count)


@Kernel
def sum_derivatives(
    columns: Floats2,
    starts: Ints,
    models: Ints,
    partial: Ints,
    factors: Floats2,
    rescale: int,
    shapes: Ints2,
    members: Ints,
    sizes: Ints,
    parameters: Floats,
    weights: Floats,
    kept: Ints,
    x: Floats2,
    spare: Floats2,
    largest_squares: Floats,
    bounds: Floats,
    out: Ints,
) -> None:
    """A row's weight is the product of the `factors` of the query's `partial` variables.

    `largest_squares` holds each row's largest squared value, or 1 if that is more. No sum of a
    family passes its entry in `bounds`, so the caller can tell whether one has wrapped around.
    """
    for row in range(BLOCK):
        x[0, row] = spare[_ONES, row] = 1.0
    first = taken = written = 0
    for family in range(len(shapes)):
        parents, size = shapes[family, 0], sizes[family]
        variables = members[first : first + 1 + parents + shapes[family, 1]]
        theta, sums, child = parameters[taken : taken + size], out[written:], variables[0]
        sums[ROWS] = count = _keep_rows(variables, partial, factors, rescale, weights, kept)
        for block in range((count + BLOCK - 1) // BLOCK):
            rows = kept[block * BLOCK : min((block + 1) * BLOCK, count)]
            filled = 1
            for place in range(1, parents + 2):
                variable = variables[place] if place <= parents else child
                for column in range(starts[variable], starts[variable + 1]):
                    _gather(columns[column], rows, x[filled])
                    filled += 1
            for row in range(len(rows)):
                spare[_WEIGHTS, row] = weights[block * BLOCK + row]
            sums[WEIGHT] += _dot(spare[_WEIGHTS], spare[_ONES], len(rows))
            if models[child] != LOGISTIC:
                _continuous(models[child], x, theta, len(rows), spare, sums)
            else:
                _logistic(x, theta, starts[child + 1] - starts[child], len(rows), spare, sums)
            for row in range(len(rows)):
                largest = (
                    2 * spare[_LOSSES, row] + largest_squares[np.uint64(rows[row])] / SMOOTHING
                )
                bounds[family] += spare[_WEIGHTS, row] * largest
        first += len(variables)
        taken += size
        written += GRADIENT + size * (size + 3) // 2
