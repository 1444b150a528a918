"""Many families at once, as one array: a row holds a child, then its parents, then padding.

The padding is the number of variables. A graph is such an array with one row for each child.
"""

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Ints, Ints2
from fedcd.study.graph import as_set, members
from fedcd.study.knowledge import Rules
from fedcd.study.limits import MAX_TABLE_CELLS

Mask = NDArray[np.bool_]

SMALL_TABLE = 512
"""No table is tried that has more cells than both this and the number of rows."""


class FamilySpace:
    """The families that the prior knowledge and the limits allow."""

    def __init__(self, levels: Ints, rules: Rules, rows: int) -> None:
        self.size = size = len(levels)
        self.levels = np.append(levels, 1)
        self.most_parents = min(rules.max_parents, size - 1, MAX_TABLE_CELLS.bit_length() - 2)
        self.most_cells = min(MAX_TABLE_CELLS, max(rows, SMALL_TABLE))
        required = [members(parents) for parents in rules.required]
        self.width = max(self.most_parents, *map(len, required), 1)
        self.required_graph = self.of([[child, *parents] for child, parents in enumerate(required)])
        self.required = self.arcs(self.required_graph)
        self.allowed: Mask = rules.allowed.T & (levels > 1) & (levels > 1)[:, None]
        """`allowed[child, parent]`."""
        self._codes = np.random.default_rng(0).integers(2**58, size=(2, size + 1))
        self._codes[:, size] = 0

    def of(self, families: list[list[int]]) -> Ints2:
        padded = [family + [self.size] * (1 + self.width - len(family)) for family in families]
        return np.array(padded, np.int64).reshape(-1, 1 + self.width)

    def parent_lists(self, families: Ints2) -> list[list[int]]:
        return [[v for v in row[1:] if v < self.size] for row in families.tolist()]

    def dag(self, graph: Ints2) -> list[int]:
        return [as_set(parents) for parents in self.parent_lists(graph)]

    def arcs(self, families: Ints2) -> Mask:
        """`arcs[child, parent]`: whether any of the families holds that arc."""
        held = np.zeros((self.size, self.size + 1), bool)
        held[families[:, :1], families[:, 1:]] = True
        held[:, self.size] = False
        return held

    def counts(self, families: Ints2) -> Ints:
        return np.asarray(np.count_nonzero(families[:, 1:] < self.size, axis=1))

    def cells(self, families: Ints2) -> Ints:
        return np.asarray(self.levels[families].prod(axis=1))

    def keys(self, families: Ints2) -> Ints:
        """A 58-bit hash that ignores the order of the parents."""
        parents = self._codes[1][families[:, 1:]]
        return np.asarray(self._codes[0][families[:, 0]] + parents.sum(axis=1))

    def distinct(self, *parts: Ints2) -> Ints2:
        families = np.concatenate(parts)
        return families[np.sort(np.unique(self.keys(families), return_index=True)[1])]

    def find(self, wanted: Ints2, among: Ints2) -> Ints:
        """The place of each wanted family, or -1."""
        return _places(self.keys(wanted), self.keys(among))

    def subsets(self, families: Ints2) -> Ints2:
        """For each family and parent, the place of the family without that parent, or -1."""
        keys, real = self.keys(families), families[:, 1:] < self.size
        places = np.full(real.shape, -1)
        places[real] = _places((keys[:, None] - self._codes[1][families[:, 1:]])[real], keys)
        return places

    def grown(self, bases: Ints2, wanted: Mask | bool = True) -> Ints2:
        """Each base with each new parent that its row of `wanted` marks. The new one comes last."""
        counts = self.counts(bases)
        fresh = np.zeros((len(bases), self.size + 1), bool)
        fresh[:, :-1] = wanted & self.allowed[bases[:, 0]]
        np.put_along_axis(fresh, bases, False, axis=1)
        fresh &= (counts < self.most_parents)[:, None]
        fresh &= self.cells(bases)[:, None] * self.levels <= self.most_cells
        base, parent = np.nonzero(fresh)
        families = bases[base]
        families[np.arange(len(base)), 1 + counts[base]] = parent
        return families

    def with_each_parent_last(self, families: Ints2) -> Ints2:
        """Each family once for each parent that is not required, with that parent last."""
        parents = families[:, 1:]
        free = (parents < self.size) & ~self.required[families[:, :1], parents]
        source, column = np.nonzero(free)
        swapped, rows, last = (
            families[source],
            np.arange(len(source)),
            self.counts(families)[source],
        )
        swapped[rows, 1 + column], swapped[rows, last] = (
            swapped[rows, last],
            swapped[rows, 1 + column],
        )
        return swapped

    def split(self, families: Ints2) -> tuple[Ints2, Ints]:
        """The families without their last parents, and those parents. Padding stands for none."""
        at = np.arange(len(families)), np.maximum(self.counts(families), 1)
        heads = families.copy()
        heads[at] = self.size
        return heads, families[at]

    def shrunk(self, families: Ints2) -> Ints2:
        """Each family without each parent that is not required."""
        return self.split(self.with_each_parent_last(families))[0]


def _places(wanted: Ints, keys: Ints) -> Ints:
    ranked = np.argsort(keys)
    places = ranked[np.minimum(np.searchsorted(keys[ranked], wanted), len(keys) - 1)]
    return np.where(keys[places] == wanted, places, -1)
