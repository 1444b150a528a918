"""What one more parent adds to a family's log-likelihood, from its table of counts."""

import math

import numpy as np

from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel


def likelihood_gains(tables: Floats, shapes: Ints2) -> tuple[Floats, Ints]:
    """Each table's gain in nats, and the degrees of freedom of the matching G² test.

    `tables` holds the tables end to end. Each row of `shapes` gives one table's axes: the levels
    of the new parent, the configurations of the other parents, and the levels of the child.
    Degrees of freedom count only the levels that occur in each configuration.
    """
    if len(tables) != shapes.prod(axis=1).sum():
        raise ValueError("the tables do not have the stated shapes")
    gains, freedom = np.zeros(len(shapes)), np.zeros(len(shapes), np.int64)
    gains_kernel(tables, shapes, np.zeros(shapes[:, 2].max(initial=1)), gains, freedom)
    return gains, freedom


def expected_tables(tables: Floats, shapes: Ints2) -> Floats:
    """The same tables with the same margins, but with no effect of the new parent."""
    expected, cells = np.empty_like(tables), shapes.prod(axis=1)
    kinds, kind = np.unique(shapes, axis=0, return_inverse=True)
    for number, shape in enumerate(kinds):
        places = (np.cumsum(cells) - cells)[kind == number, None] + np.arange(shape.prod())
        alike = tables[places].reshape(-1, *shape)
        by_child = alike.sum(axis=1, keepdims=True)
        shares = by_child / np.maximum(by_child.sum(axis=3, keepdims=True), 1e-300)
        expected[places] = (alike.sum(axis=3, keepdims=True) * shares).reshape(places.shape)
    return expected


def gains_over_expected(tables: Floats, expected: Floats, cells: Ints) -> Floats:
    """Half of each table's G² statistic against the counts that the sites expected.

    As in the test of Mantel and Haenszel, the child may differ between the sites in any way, and
    the new parent pays for only one effect that all sites share.
    """
    terms = tables * np.log(np.maximum(tables, 1e-9) / np.maximum(expected, 1e-9))
    # With exact counts this changes nothing. With noise, the two tables' totals differ.
    terms = np.where(expected > 0, terms - tables + expected, 0)
    return np.asarray(np.add.reduceat(terms, np.cumsum(cells) - cells))


@Kernel
def gains_kernel(
    tables: Floats, shapes: Ints2, by_child: Floats, gains: Floats, freedom: Ints
) -> None:
    start = 0
    for query in range(len(shapes)):
        values, configurations, levels = shapes[query, 0], shapes[query, 1], shapes[query, 2]
        stride = configurations * levels
        for configuration in range(configurations):
            first = start + configuration * levels
            total, levels_seen, values_seen = 0.0, 0, 0
            for level in range(levels):
                count = 0.0
                for value in range(values):
                    count += tables[first + value * stride + level]
                by_child[level] = count
                total += count
                levels_seen += count > 0
            if levels_seen < 2:
                continue
            for value in range(values):
                row, by_value = first + value * stride, 0.0
                for level in range(levels):
                    by_value += tables[row + level]
                values_seen += by_value > 0
                for level in range(levels):
                    count = tables[row + level]
                    if count > 0:
                        expected = by_value * by_child[level] / total
                        gains[query] += count * math.log(count / expected)
            freedom[query] += (values_seen - 1) * (levels_seen - 1)
        start += values * stride
