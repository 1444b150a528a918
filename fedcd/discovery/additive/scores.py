"""The loops that score families from second moments.

A variable is a block of columns. Its family's score is the Gaussian log-likelihood of that block
given its parents' blocks, which is the same in Markov-equivalent graphs, less a penalty for each
parent. The link between the first columns of an edge's ends is always penalised. The links among
the other columns, and the variable's intercepts at the sites, count only where they gain enough.

Two variables may be *partners*: they share a hidden cause, so their noises are correlated. That is
scored by regressing one of them on the other's residuals. A variable has one partner at most,
as the gains of two would count some dependence twice.
"""

import math
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2

MOST_PARENTS = 12
MOST_COLUMNS = 128
"""Of a variable and its parents together."""
IMPOSSIBLE = -1e12

# The entries of `constants`.
ROWS, SITES, LINK_PENALTY, MARGIN, ODDS = range(5)
# The columns of `graph`, which has a row for each variable. Its parents are listed from FIRST on.
COUNT, KEY, PARTNERS, SHIFTED, VISIT, FIRST = range(6)
# The rows of `codes`, from which the key of a family in the cache is made.
AS_CHILD, AS_PARENT, AS_PARTNER = range(3)

_LEAST_VARIANCE = 1e-4
_STRONG_HIDDEN_ODDS, _MOST_STRONG_HIDDEN_ODDS = 10.0, 2.0


class Arrays(NamedTuple):
    moments: Floats2
    """The covariance over all rows, and below it the covariance within sites."""
    starts: Ints
    penalty_factors: Floats2
    """The multiple of the usual penalty that each pair of variables gets."""
    constants: Floats
    codes: Ints2
    graph: Ints2
    cache: Ints2
    """A row for each slot: its key, and whether the family has site effects."""
    scores: Floats
    columns: Ints
    work: Floats2
    slopes: Floats2


def log_sum(a: float, b: float) -> float:
    return max(a, b) + math.log(1 + math.exp(-abs(a - b)))


def _list_columns(a: Arrays, variable: int, parents: bool, count: int) -> int:
    """Append the columns of a variable, or those of its parents. Returns the new count."""
    for place in range(a.graph[variable, COUNT] if parents else 1):
        listed = a.graph[variable, FIRST + place] if parents else variable
        for column in range(a.starts[listed], a.starts[listed + 1]):
            a.columns[count] = column
            count += 1
    return count


def _sweep(work: Floats2, inputs: int, size: int) -> None:
    """Regress the later columns on the first `inputs`, by the sweep operator (Goodnight 1979)."""
    for pivot in range(inputs):
        line = work[pivot]
        inverse = 1 / line[pivot] if line[pivot] > _LEAST_VARIANCE / 100 else 0.0
        for row in range(size):
            if row != pivot:
                other = work[row]
                factor = other[pivot] * inverse
                for column in range(size):
                    other[np.uint64(column)] -= factor * line[np.uint64(column)]
                other[pivot] = factor
        for column in range(size):
            line[np.uint64(column)] *= inverse
        line[pivot] = -inverse


def _gather(a: Arrays, count: int, within: int) -> None:
    for row in range(count):
        line, out = a.moments[a.columns[row] + within * a.moments.shape[1]], a.work[row]
        for column in range(count):
            out[np.uint64(column)] = line[np.uint64(a.columns[np.uint64(column)])]


def _take_residuals(a: Arrays, partner: int, start: int, end: int, size: int, count: int) -> None:
    """Replace the partner's columns by their residuals. Its parents' columns begin at `size`."""
    work = a.work
    for row in range(count * a.graph[partner, SHIFTED]):
        for column in range(count):
            if start <= row < end or row >= size:
                entry = a.moments[a.columns[row] + a.moments.shape[1], a.columns[column]]
                work[row, column] = work[column, row] = entry
    for output in range(start, end):
        for cause in range(size, count):
            slope = a.slopes[cause - size, output - start]
            for column in range(count):
                work[output, column] -= slope * work[cause, column]
            for row in range(count):
                work[row, output] -= slope * work[row, cause]


def _penalty(a: Arrays, parameters: float) -> float:
    """The penalty for optional parameters: what they gain by chance, and a margin."""
    return float(
        parameters / 2 + a.constants[MARGIN] * math.sqrt(parameters / 2) + a.constants[ODDS]
    )


def _edge_penalty(
    a: Arrays, start: int, end: int, inputs: int, size: int, multiple: float
) -> float:
    """The penalty for one parent, averaged over using no bend, those of one end, or all of them.

    Wald statistics tell what the bends that it does without had gained. Its bends then leave the
    regression, so that parents which are alike cannot excuse each other.
    """
    work, constants = a.work, a.constants
    parent_bends = child_bends = both_bend = 0.0
    for step in range(end - start):
        last = end - 1 - step
        inverse = 1 / work[last, last] if work[last, last] < 0 else 0.0
        for output in range(inputs, size):
            gain = -constants[ROWS] / 2 * work[last, output] ** 2 * inverse
            parent_bends += gain * (last > start and output == inputs)
            child_bends += gain * (last == start and output > inputs)
            both_bend += gain * (last > start and output > inputs)
        for row in range(last if last > start else 0):
            factor = work[row, last] * inverse
            for column in range(last):
                work[row, column] -= factor * work[last, column]
            for output in range(inputs, size):
                work[row, output] -= factor * work[last, output]
    across, down = max(end - start - 1, 0), max(size - inputs - 1, 0)  # A constant has no column.
    extra = straight = -parent_bends - child_bends - both_bend
    if across or down:
        extra = log_sum(extra, -multiple * _penalty(a, across + down + across * down))
    if across and down:
        extra = log_sum(extra, straight + parent_bends - multiple * _penalty(a, across))
        extra = log_sum(extra, straight + child_bends - multiple * _penalty(a, down))
    return float(multiple * constants[LINK_PENALTY] - extra)


def _compute_score(a: Arrays, child: int, partner: int) -> tuple[float, bool]:
    """The score of a family, and whether the child is likely to have its own intercepts."""
    work, graph, rows = a.work, a.graph, a.constants[ROWS]
    if partner >= 0:
        causes = _list_columns(a, partner, True, 0)
        size = _list_columns(a, partner, False, causes)
        _gather(a, size, graph[partner, SHIFTED])
        _sweep(work, causes, size)
        for row in range(causes):
            for column in range(causes, size):
                a.slopes[row, column - causes] = work[row, column]
    partner_start = _list_columns(a, child, True, 0)
    inputs = _list_columns(a, partner, False, partner_start) if partner >= 0 else partner_start
    size = _list_columns(a, child, False, inputs)
    count = _list_columns(a, partner, True, size) if partner >= 0 else size
    if size > MOST_COLUMNS or graph[child, COUNT] > MOST_PARENTS:
        return IMPOSSIBLE, False
    pooled = pooled_first = total = first = 0.0
    for within in range(1 + (a.constants[SITES] > 1)):
        pooled, pooled_first, total = total, first, 0.0
        _gather(a, count, within)
        if partner >= 0:
            _take_residuals(a, partner, partner_start, inputs, size, count)
        _sweep(work, inputs, size)
        for output in range(inputs, size):  # Each of the child's columns, given those before it.
            variance = max(work[output, output], _LEAST_VARIANCE)
            total -= rows / 2 * math.log(variance)
            first = total if output == inputs else first
            for later in range(output + 1, size):
                factor = work[output, later] / variance
                for row in range(size):
                    work[row, later] -= factor * work[row, output]
            for row in range(inputs):
                work[row, output] /= math.sqrt(variance)
        end, count_of_parents = inputs, graph[child, COUNT]
        for step in range(
            int(partner < 0), count_of_parents + 1
        ):  # From the last columns to the first.
            parent = graph[child, FIRST + count_of_parents - step] if step else partner
            start = end - a.starts[parent + 1] + a.starts[parent]
            total -= _edge_penalty(a, start, end, inputs, size, a.penalty_factors[parent, child])
            end = start
    if a.constants[SITES] <= 1 or size == inputs:
        return total, False
    multiple, others = a.penalty_factors[child, child], a.constants[SITES] - 1
    lead = (first - pooled_first) / multiple - _penalty(a, others)
    if size > inputs + 1:
        rest = (total - first - pooled + pooled_first) / multiple
        lead += log_sum(0.0, rest - _penalty(a, others * (size - inputs - 1)))
    return pooled + multiple * log_sum(0.0, lead), lead > 0


def family_score(a: Arrays, child: int, partner: int) -> float:
    """`_compute_score`, from the cache if it can be. It notes whether the child is SHIFTED."""
    key = a.graph[child, KEY] ^ a.codes[AS_CHILD, child]
    if partner >= 0:
        key ^= (a.graph[partner, KEY] ^ a.codes[AS_PARTNER, partner]) >> 1
    slot = key & (len(a.scores) - 1)
    if a.cache[slot, 0] != key:
        a.scores[slot], a.cache[slot, 1] = _compute_score(a, child, partner)
        a.cache[slot, 0] = key
    if partner < 0:
        a.graph[child, SHIFTED] = a.cache[slot, 1]
    return float(a.scores[slot])


def hidden_gain(a: Arrays, one: int, other: int) -> float:
    """What two variables gain as partners, by the better of the two regressions."""
    alone = other_alone = 0.0
    best = IMPOSSIBLE
    for step in range(4):
        child, partner = (other, one) if step & 1 else (one, other)
        score = family_score(a, child, partner if step > 1 else -1)
        if step > 1:
            best = max(best, score - alone)
        alone, other_alone = other_alone, score if step < 2 else 0.0
    # A hidden cause correlates two noises by the product of its two effects, which is seldom large.
    return best - min(_STRONG_HIDDEN_ODDS * best / a.constants[ROWS], _MOST_STRONG_HIDDEN_ODDS)
