"""The marginal likelihood of a family whose parents act independently of each other.

Each level of each parent multiplies the odds of each level of the child by a factor, as in a
multinomial logistic regression. The parameters then grow with the sum of the parents' levels, not
with their product, so a weak third or fourth parent can outweigh its penalty.

The factors have a Gamma prior and are fitted by iterative scaling. Each is then integrated out
with the others held, which approximates the marginal likelihood.

`main_effects` in sums/tables/smoothing.py fits the same model to one table. A search scores tens of
thousands, and this kernel takes about 4 microseconds for each where that takes over 1,000.
"""

import math

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel

SHAPE = 2.0
"""The shape and the rate of the factors' prior."""
SWEEPS = 4
_CONSTANT = SHAPE * math.log(SHAPE) - math.lgamma(SHAPE)
# The rows of `occupied`, which has a column for each configuration that occurs. From PLACES on,
# there is one for each parent: where that parent's level begins in `margins`.
SIZE, START, PLACES = range(3)
# The rows of `margins`. Its columns run over the child's levels, and then over those again for
# each level of each parent.
COUNT, FACTOR, WORK = range(3)


def additive_scores(shapes: Ints2, tables: Ints) -> Floats:
    """Each table's score, or NaN with fewer than two parents.

    A row of `shapes` holds the levels of the child and of its parents, padded with ones.
    """
    scores, cells = np.full(len(shapes), np.nan), shapes.prod(axis=1)
    additive_kernel(
        tables,
        shapes,
        np.empty((PLACES + shapes.shape[1], (cells // shapes[:, 0]).max(initial=1)), np.int64),
        np.empty((3, ((shapes.sum(axis=1) + 1) * shapes[:, 0]).max(initial=1))),
        np.empty(cells.max(initial=1)),
        np.empty(shapes.shape[1], np.int64),
        scores,
    )
    return scores


def _count_margins(
    table: Ints, shape: Ints, occupied: Ints2, margins: Floats2, digits: Ints
) -> int:
    """List the configurations that occur, and count the margins. Returns how many occur."""
    levels, counts, end = shape[0], margins[COUNT], shape[0]
    for column in range(1, len(shape)):
        digits[column], end = 0, end + shape[column] * levels
    for place in range(end):
        counts[place], margins[FACTOR, place] = 0.0, 1.0
    used = row = 0
    while row < len(table):
        size = 0
        for level in range(levels):
            size += table[np.uint64(row + level)]
        if size:
            occupied[SIZE, used], occupied[START, used], first = size, row, 0
            for column in range(len(shape)):
                at = first + digits[column] * levels if column else 0
                occupied[PLACES + column, used] = at
                first += shape[column] * levels if column else levels
                for level in range(levels):
                    counts[np.uint64(at + level)] += table[np.uint64(row + level)]
            used += 1
        for column in range(1, len(shape)):
            digits[column] += 1
            if digits[column] < shape[column]:
                break
            digits[column] = 0
        row += levels
    return used


def _rescale(
    sizes: Ints, places: Ints, first: int, end: int, levels: int, margins: Floats2, odds: Floats
) -> None:
    """Refit the factors of one parent, which are the columns `first` to `end` of `margins`."""
    counts, factors, work = margins[COUNT], margins[FACTOR], margins[WORK]
    for place in range(first, end):
        work[np.uint64(place)] = 0.0
    for item in range(len(sizes)):
        row, mass = item * levels, 0.0
        for level in range(levels):
            mass += odds[np.uint64(row + level)]
        scale, at = sizes[item] / mass, places[item]
        for level in range(levels):
            work[np.uint64(at + level)] += scale * odds[np.uint64(row + level)]
    for place in range(first, end):
        cell = np.uint64(place)
        fitted = (counts[cell] + SHAPE) / (work[cell] / factors[cell] + SHAPE)
        work[cell], factors[cell] = fitted / factors[cell], fitted
    for item in range(len(sizes)):
        row, at = item * levels, places[item]
        for level in range(levels):
            odds[np.uint64(row + level)] *= work[np.uint64(at + level)]


def _log_occam_factor(margins: Floats2, first: int, end: int) -> float:
    """The logarithm of the factors' marginal likelihood, less that of their fitted one."""
    total = 0.0
    for place in range(first, end):
        count, factor = margins[COUNT, place] + SHAPE, margins[FACTOR, place]
        total += _CONSTANT + math.lgamma(count) + count * (1 - math.log(count))
        total += SHAPE * (math.log(factor) - factor)
    return total


@Kernel
def additive_kernel(
    tables: Ints,
    shapes: Ints2,
    occupied: Ints2,
    margins: Floats2,
    odds: Floats,
    digits: Ints,
    scores: Floats,
) -> None:
    start = 0
    for family in range(len(shapes)):
        levels, cells, parents = shapes[family, 0], 1, 0
        for column in range(shapes.shape[1]):
            cells *= shapes[family, column]
            parents = column if shapes[family, column] > 1 else parents
        table, shape = tables[start : start + cells], shapes[family][: 1 + parents]
        start += cells
        if parents < 2:
            continue
        used = _count_margins(table, shape, occupied, margins, digits)
        sizes, total = occupied[SIZE][:used], 0.0
        for level in range(levels):
            total += margins[COUNT, level] + 0.5
        for item in range(used):
            for level in range(levels):
                odds[np.uint64(item * levels + level)] = (margins[COUNT, level] + 0.5) / total
        end = levels
        for _ in range(SWEEPS):
            end = levels
            for column in range(1, len(shape)):
                first, end = end, end + shape[column] * levels
                _rescale(sizes, occupied[PLACES + column], first, end, levels, margins, odds)
        # Only ratios between the child's levels matter. Its overall shares are penalised too.
        score = (levels - 1) * (
            _log_occam_factor(margins, levels, end) / levels - math.log(1 + parents) / 2
        )
        for item in range(used):
            mass = 0.0
            for level in range(levels):
                value = odds[np.uint64(item * levels + level)]
                count = table[np.uint64(occupied[START, item] + level)]
                mass += value
                if count:
                    score += count * math.log(value)
            score -= sizes[item] * math.log(mass)
        scores[family] = score
