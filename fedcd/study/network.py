"""A discrete Bayesian network, with exact inference for many rows at once.

Inference is variable elimination. Each factor has a last axis for the rows, so that rows with
different holes share one pass: an observed cell is a factor of zeros with a single one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Flags
from fedcd.study.errors import InputError
from fedcd.study.graph import reachable
from fedcd.study.schema import MISSING

Probabilities = NDArray[np.float64]
Codes = NDArray[np.uint8]
_Factor = tuple[tuple[int, ...], Probabilities]
"""Variables in order, and an array with an axis for each and then one for the rows."""

MAX_INFERENCE_CELLS = 8_000_000
"""The most numbers that inference handles for one row, and about the most it holds at a time."""
_SHARED_CELLS = 200_000
"""Beyond this cost for a row, a pass for each pattern of holes is cheaper than one for all."""
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class BayesNet:
    names: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[Probabilities, ...]
    """Shaped (*parent levels, child levels). A variable without levels counts as having one."""

    def __post_init__(self) -> None:
        size = len(self.names)
        if not size == len(self.levels) == len(self.parents) == len(self.tables):
            raise ValueError("a network has levels, parents and a table for each variable")
        sizes = self.sizes
        for child, (parents, table) in enumerate(zip(self.parents, self.tables, strict=True)):
            if len(set(parents)) < len(parents) or not all(0 <= p < size for p in parents):
                raise ValueError("parents are distinct variables of the network")
            if table.shape != tuple(sizes[v] for v in (*parents, child)):
                raise ValueError("a table has an axis for each parent, then one for the child")
            if not (np.all(table >= 0) and np.all(np.abs(table.sum(axis=-1) - 1) < 1e-4)):
                raise ValueError("each row of a table is a distribution")
        try:
            TopologicalSorter(dict(enumerate(self.parents))).prepare()
        except CycleError:
            raise ValueError("a network has no cycle") from None

    @cached_property
    def sizes(self) -> list[int]:
        return [max(len(levels), 1) for levels in self.levels]

    def ancestors(self, variables: Iterable[int]) -> set[int]:
        """The variables, and all from which a directed path leads to one of them."""
        return reachable(variables, self.parents.__getitem__)

    def rows_with(self, findings: Mapping[int, int], count: int = 1) -> Codes:
        """Identical rows that hold these levels, and miss every other value."""
        column = [findings.get(variable, MISSING) for variable in range(len(self.names))]
        return np.repeat(np.array(column, np.uint8)[:, None], count, axis=1)

    def intervene(self, settings: Mapping[int, int]) -> Self:
        """The network in which each variable is cut from its parents and held at one level."""
        parents, tables = list(self.parents), list(self.tables)
        for variable, level in settings.items():
            parents[variable], tables[variable] = (), np.eye(self.sizes[variable])[level]
        return replace(self, parents=tuple(parents), tables=tuple(tables))

    def posterior(self, target: int, codes: Codes) -> Probabilities:
        """The distribution of `target` given each row's other cells, shaped (rows, levels).

        `codes` is shaped (variables, rows), with 255 for a missing cell. A row whose cells have
        probability 0 together gets NaN.
        """
        if codes.ndim != 2 or len(codes) != len(self.names):
            raise ValueError("codes have a line for each variable")
        observed = codes != MISSING
        observed[target] = False
        if np.any(observed & (codes >= np.array(self.sizes, np.uint8)[:, None])):
            raise ValueError("a code is beyond its variable's levels")
        answer = np.empty((codes.shape[1], self.sizes[target]))
        if not len(answer):
            return answer
        shared = _Pass(self, target, observed)
        if shared.cells <= _SHARED_CELLS:
            return shared.run(codes)
        tables, unknown = self._needed(target, observed)
        alike: dict[bytes, list[int]] = {}
        for row, key in enumerate(np.packbits(np.vstack((tables, unknown)), axis=0).T):
            alike.setdefault(key.tobytes(), []).append(row)
        # The rows with most holes cost most, so a refusal comes early.
        for rows in sorted(alike.values(), key=lambda rows: -unknown[:, rows[0]].sum()):
            relevant = np.flatnonzero(tables[:, rows[0]]).tolist()
            answer[rows] = _Pass(self, target, ~unknown[:, rows[:1]], relevant).run(codes[:, rows])
        return answer

    def _needed(self, target: int, observed: Flags) -> tuple[Flags, Flags]:
        """For each row, the tables that its answer depends on, and the unknowns in those."""
        unknown = np.zeros_like(observed)
        unknown[target] = True
        relevant, families = observed | unknown, np.eye(len(observed), dtype=np.float32)
        order = TopologicalSorter(dict(enumerate(self.parents))).static_order()
        for child in reversed(list(order)):
            relevant[list(self.parents[child])] |= relevant[child]
            families[child, list(self.parents[child])] = 1
        if not all(table.all() for table in self.tables):  # Any table can rule out a whole row.
            return relevant, relevant & ~observed
        while True:
            tables = (families @ unknown > 0) & relevant
            reached = (families.T @ tables > 0) & ~observed
            if np.array_equal(reached, unknown):
                return tables, unknown
            unknown = reached


class _Pass:
    """One order of elimination, which serves every row of `observed`."""

    def __init__(
        self, network: BayesNet, target: int, observed: Flags, relevant: Sequence[int] = ()
    ) -> None:
        self.network, self.target, self.sizes = network, target, network.sizes
        self.seen = set(np.flatnonzero(observed.any(axis=1)).tolist())
        # The tables of all other variables sum to 1, whatever the row.
        self.relevant = relevant or sorted(network.ancestors([target, *self.seen]))
        always = np.asarray(observed.all(axis=1))
        self.free = {
            v for v in self.relevant if v == target or (self.sizes[v] > 1 and not always[v])
        }
        scopes = [self.free & {*network.parents[v], v} for v in self.relevant]
        self.order, cells = _elimination_order(scopes, target, self.sizes)
        self.cells = cells + sum(prod(self.sizes[v] for v in scope) for scope in scopes)

    def run(self, codes: Codes) -> Probabilities:
        if self.cells > MAX_INFERENCE_CELLS:
            raise InputError(
                f"The graph is too dense for exact inference on {self.network.names[self.target]}: "
                f"one row would take over {MAX_INFERENCE_CELLS:,} numbers. Learn it again with a "
                "lower --max-parents, or with fewer levels or variables."
            )
        step = max(_BLOCK_CELLS // self.cells, 1)
        blocks = range(0, codes.shape[1], step)
        return np.concatenate([self._block(codes[:, start : start + step]) for start in blocks])

    def _block(self, codes: Codes) -> Probabilities:
        factors = [self._family(child, codes) for child in self.relevant]
        for variable in sorted(self.seen & self.free):
            cells, levels = codes[variable], np.arange(self.sizes[variable])[:, None]
            factors.append(((variable,), ((cells == levels) | (cells == MISSING)).astype(float)))
        for variable in self.order:
            scope, values = _product([f for f in factors if variable in f[0]], self.sizes)
            factors = [f for f in factors if variable not in f[0]]
            rest = tuple(v for v in scope if v != variable)
            factors.append((rest, values.sum(axis=scope.index(variable))))
        _, joint = _product(factors, self.sizes)
        with np.errstate(invalid="ignore"):
            answer = (joint / joint.sum(axis=0)).T
        return np.broadcast_to(answer, (codes.shape[1], len(joint)))

    def _family(self, child: int, codes: Codes) -> _Factor:
        """The child's table, cut down to each row's levels of the variables that no row lacks."""
        family = (*self.network.parents[child], child)
        scope = tuple(sorted(v for v in family if v in self.free))
        fixed = [v for v in family if v not in self.free]
        table = self.network.tables[child].transpose([family.index(v) for v in (*scope, *fixed)])
        if not fixed:
            return scope, table[..., None]
        levels = (codes[v] if self.sizes[v] > 1 else np.zeros(1, np.uint8) for v in fixed)
        return scope, table[(..., *levels)]


def _elimination_order(
    scopes: Sequence[set[int]], target: int, sizes: Sequence[int]
) -> tuple[list[int], int]:
    """Take the variable with the smallest product first. Also add up the cells of the products."""
    around: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            around.setdefault(variable, set()).update(scope)
    cost = {v: prod(sizes[u] for u in near) for v, near in sorted(around.items()) if v != target}
    order, cells = [], 0
    while cost and cells <= MAX_INFERENCE_CELLS:
        variable = min(cost, key=cost.__getitem__)
        order.append(variable)
        cells += cost.pop(variable)
        joined = around[variable] - {variable}
        for other in joined - {target}:
            around[other] = (around[other] | joined) - {variable}
            cost[other] = prod(sizes[u] for u in around[other])
    return order, cells


def _product(factors: Sequence[_Factor], sizes: Sequence[int]) -> _Factor:
    """The product, up to a scale for each row that keeps it from underflowing."""
    scope = tuple(sorted({variable for variables, _ in factors for variable in variables}))
    values = np.ones((1,) * (len(scope) + 1))
    for variables, factor in sorted(factors, key=lambda f: len(f[0])):
        values = values * factor.reshape([sizes[v] if v in variables else 1 for v in scope] + [-1])
        peak = values.reshape(-1, values.shape[-1]).max(axis=0)
        values /= np.where(peak > 0, peak, 1)
    return scope, values
