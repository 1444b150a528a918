"""A batch of queries about families, as flat arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_BATCH_QUERIES, MAX_TABLE_CELLS
from fedcd.sums.batching import batches
from fedcd.sums.criteria import Criterion

_LARGEST_LOG = 21
"""Over a billion configurations: far beyond the limit on a table, yet exact when rounded."""


Family = tuple[int, ...]
"""The parents of a variable and then the variable itself, in the order of its table's axes."""


class Group(NamedTuple):
    """Queries that differ only in the candidate: should it join the child's parents?

    Each is answered on the rows that hold the child, the parents, the candidate and `also`, so
    the family with the candidate and the one without are scored on the same rows and weights.
    """

    child: int
    parents: Sequence[int]
    candidates: Sequence[int]
    also: Sequence[int] = ()
    """Further variables that a row must hold: those of the other family in a reversal."""
    other_parameters: int = 0
    """The parameters of the other family in a reversal. A site scores both sides or neither."""


@dataclass(frozen=True)
class Batch:
    levels: Ints
    """The number of levels of each variable."""
    groups: Ints2
    """For each group: its numbers of parents, `also` and candidates, then `other_parameters`."""
    variables: Ints
    """Group after group: the child, the parents, `also` and the candidates."""

    @classmethod
    def of(cls, levels: Ints, groups: Sequence[Group]) -> Self:
        sizes = [
            (len(g.parents), len(g.also), len(g.candidates), g.other_parameters) for g in groups
        ]
        flat = chain.from_iterable((g.child, *g.parents, *g.also, *g.candidates) for g in groups)
        return cls(levels, np.array(sizes, np.int64).reshape(-1, 4), np.fromiter(flat, np.int64))

    @classmethod
    def of_families(cls, levels: Ints, families: Iterable[Family]) -> Self:
        """One query a family. Its first parent is the candidate, or else the child itself."""
        return cls.of(levels, [Group(f[-1], f[-2:0:-1], f[:1]) for f in families])

    def families(self) -> list[Family]:
        """The families of a batch that `of_families` made."""
        return [
            (child,) if (first, *parents) == (child,) else (first, *parents[::-1], child)
            for child, parents, (first,), *_ in self
        ]

    def arrays(self) -> dict[str, Any]:
        """The two fields of a request that carry the batch."""
        return {"groups": self.groups.ravel(), "members": self.variables}

    def __len__(self) -> int:
        return int(self.groups[:, 2].sum())

    @cached_property
    def starts(self) -> Ints:
        """Where each group begins in `variables`, and where the last one ends."""
        return np.concatenate(([0], np.cumsum(1 + self.groups[:, :3].sum(axis=1))))

    @cached_property
    def shapes(self) -> Ints2:
        """Each query's table: levels of the candidate, parent configurations, child levels."""
        parents, also, candidates = self.groups[:, :3].T
        group = np.repeat(np.arange(len(self.groups)), np.diff(self.starts))
        place = np.arange(len(self.variables)) - self.starts[group]
        levels = self.levels[self.variables]
        is_parent = (place > 0) & (place <= parents[group])
        # A product of levels could overflow, so their logarithms are added instead.
        logs = np.bincount(group[is_parent], np.log(levels[is_parent]), len(self.groups))
        configurations = np.rint(np.exp(np.minimum(logs, _LARGEST_LOG))).astype(np.int64)
        return np.column_stack(
            (
                levels[place > (parents + also)[group]],
                np.repeat(configurations, candidates),
                np.repeat(levels[self.starts[:-1]], candidates),
            )
        )

    @cached_property
    def cells(self) -> Ints:
        return self.shapes[:, 0] * self.shapes[:, 1] * self.shapes[:, 2]

    def variables_of_queries(self) -> tuple[Ints, Ints]:
        """Pairs of a query and one of its variables, `also` included, as two arrays."""
        candidates = self.groups[:, 2]
        group = np.repeat(np.arange(len(self.groups)), candidates)
        shared = 1 + self.groups[group, :2].sum(axis=1)
        nth_candidate = np.arange(len(self)) - (np.cumsum(candidates) - candidates)[group]
        query = np.repeat(np.arange(len(self)), shared + 1)
        place = np.arange(len(query)) - (np.cumsum(shared + 1) - shared - 1)[query]
        place += (place == shared[query]) * nth_candidate[query]
        return query, self.variables[self.starts[group][query] + place]

    def axes(self) -> Ints2:
        """For each query, the variables of its table from the slowest to the fastest. A table with
        fewer than the others begins with some -1."""
        parents, also, candidates = self.groups[:, :3].T
        group = np.repeat(np.arange(len(self.groups)), candidates)
        first, count = self.starts[group, None], parents[group, None]
        nth_candidate = np.arange(len(self)) - (np.cumsum(candidates) - candidates)[group]
        place = np.arange(parents.max() + 1, -1, -1)
        beyond_parents = (also[group] + nth_candidate)[:, None] * (place == count + 1)
        places = first + np.minimum(place, count + 1) + beyond_parents
        return np.where(place > count + 1, -1, self.variables[places])

    def check(self) -> None:
        """Raise ValueError unless every index is in range and every size within its limit."""
        groups, variables = self.groups, self.variables
        if not len(groups) or groups.min() < 0 or groups[:, 2].min() < 1:
            raise ValueError("empty or negative sizes")
        if groups[:, :3].max() > len(self.levels) or groups[:, 3].max() > MAX_TABLE_CELLS:
            raise ValueError("sizes out of range")
        if self.starts[-1] != len(variables) or len(self) > MAX_BATCH_QUERIES:
            raise ValueError("wrong number of queries")
        if variables.min() < 0 or variables.max() >= len(self.levels):
            raise ValueError("unknown variable")
        if self.cells.max() > MAX_TABLE_CELLS:
            raise ValueError("table too large")

    def pieces(self, most_cells: int = MAX_BATCH_CELLS) -> Iterator["Batch"]:
        """The same queries in order, in batches that respect the limits."""
        if len(self) <= MAX_BATCH_QUERIES and self.cells.sum() <= most_cells:
            yield self
            return
        groups, cells = list(self), self.cells.tolist()
        queries = [(place, v) for place, group in enumerate(groups) for v in group.candidates]
        for piece in batches(range(len(self)), cells.__getitem__, most_cells, MAX_BATCH_QUERIES):
            by_group = groupby((queries[query] for query in piece), key=itemgetter(0))
            parts = [groups[g]._replace(candidates=[v for _, v in run]) for g, run in by_group]
            yield Batch.of(self.levels, parts)

    def __iter__(self) -> Iterator[Group]:
        flat = self.variables.tolist()
        for start, (parents, also, candidates, other_parameters) in zip(
            self.starts.tolist(), self.groups.tolist(), strict=False
        ):
            rest = flat[start + 1 : start + 1 + parents + also + candidates]
            yield Group(
                flat[start],
                rest[:parents],
                rest[parents + also :],
                rest[parents:][:also],
                other_parameters,
            )

    @cached_property
    def parameters(self) -> tuple[Ints, Ints]:
        """The free parameters of each query's family, without the candidate and with it."""
        without = self.shapes[:, 1] * (self.shapes[:, 2] - 1)
        return without, without * self.shapes[:, 0]

    def scorable(self, rows: Ints, criterion: Criterion) -> NDArray[np.bool_]:
        """Whether each query has enough rows for the criterion."""
        others = np.repeat(self.groups[:, 3], self.groups[:, 2])
        return criterion.defined(rows, np.maximum(self.parameters[1], others))

    def scored(self, gains: Floats, rows: Ints, criterion: Criterion) -> Floats:
        """Log-likelihood gains less the penalty for the candidate. NaN where rows are too few."""
        before, after = (criterion.penalty(rows, count) for count in self.parameters)
        return np.where(self.scorable(rows, criterion), gains - (after - before), np.nan)
