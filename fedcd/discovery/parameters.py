"""The conditional tables of a graph, from counts that are added over the sites."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import compress
from typing import Self

import numpy as np

from fedcd.discovery.registry import method
from fedcd.model.edge import Edge
from fedcd.model.sections import ConditionalTable
from fedcd.study.arrays import Floats, Ints
from fedcd.study.limits import MAX_LEVELS, MAX_TABLE_CELLS, MAX_VARIABLES
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.settings import Settings
from fedcd.sums.fields import split_sums
from fedcd.sums.request import RULES, Rule
from fedcd.sums.tables.batch import Family
from fedcd.sums.tables.counts import MAX_FAMILY_CELLS, CountTables
from fedcd.sums.tables.smoothing import probabilities, shares
from fedcd.sums.tables.weighting import Correction

MAX_NETWORK_CELLS = MAX_FAMILY_CELLS - MAX_VARIABLES * MAX_LEVELS
"""Leaves room for each variable's level counts in the same round."""
_NEARLY_ALL = 0.95
_SIMULATED, _SCALING_STEPS = 20_000, 12
"""The patients drawn from the network to find its shares, and the steps towards the true ones."""


def correction(settings: Settings) -> Correction:
    """Tables are fitted with inverse probability weights, if the method has learned any."""
    chosen = method(settings.strategy)
    weighted = chosen.learns_missingness and chosen.discrete
    return Correction.of("ipw" if weighted else "pairwise", settings)


def families_of(schema: Schema, edges: Iterable[Edge]) -> tuple[Family, ...] | None:
    """Each variable's family, or None if the tables would pass the limits."""
    place = {variable.name: number for number, variable in enumerate(schema)}
    parents: list[list[int]] = [[] for _ in schema]
    for edge in edges:
        parents[place[edge.target]].append(place[edge.source])
    families = tuple((*sorted(parents[child]), child) for child in range(len(schema)))
    levels = cardinalities(schema).tolist()
    cells = [math.prod(levels[v] for v in family) for family in families]
    return families if max(cells) <= MAX_TABLE_CELLS and sum(cells) <= MAX_NETWORK_CELLS else None


def name_rules(rules: Iterable[Rule]) -> str:
    return ", ".join(sorted(rules, key=RULES.index))


@dataclass
class Counts:
    """The summed tables of the families that no site declined."""

    tables: dict[Family, Floats] = field(default_factory=dict)
    rules: set[Rule] = field(default_factory=set)

    @classmethod
    def of(cls, request: CountTables, sums: Ints) -> Self:
        totals = split_sums(request.fields(), sums)
        tables = zip(request.families, request.tables(totals["tables"]), strict=True)
        return cls(dict(compress(tables, totals["declined_tables"] == 0)), totals["rules"])

    def holds(self, families: Iterable[Family]) -> bool:
        return all(family in self.tables for family in families)


def match_margins(counts: Counts, margins: Sequence[Floats], patients: int) -> None:
    """Reweight the tables whose rows are not like all the patients who have the variable.

    A table rests on the rows that hold every parent, so a site that lacks one is left out. Where
    nearly all patients have the variable itself, its odds in every line are multiplied by the same
    factors, until the network gives it the shares that they have.
    """
    uneven = {
        family
        for family, table in counts.tables.items()
        if (observed := margins[family[-1]].sum()) >= _NEARLY_ALL * patients
        and 0 < table.sum() < _NEARLY_ALL * observed
    }
    by_child = {family[-1]: family for family in counts.tables}
    order = TopologicalSorter({child: family[:-1] for child, family in by_child.items()})
    rng, drawn = np.random.default_rng(0), dict[int, Ints]()
    for child in order.static_order() if uneven else ():
        family = by_child[child]
        table, lines = counts.tables[family], tuple(drawn[parent] for parent in family[:-1])
        chances = probabilities(table)[lines]
        is_off = family in uneven and lines and _differs(chances, table.sum(), margins[child])
        for _ in range(_SCALING_STEPS if is_off else 0):
            scaled = table * (shares(margins[child]) / chances.mean(axis=0))
            totals = np.maximum(scaled.sum(axis=-1, keepdims=True), 1e-12)
            counts.tables[family] = table = scaled * table.sum(axis=-1, keepdims=True) / totals
            chances = probabilities(table)[lines]
        drawn[child] = (rng.random((_SIMULATED, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=1)


def _differs(chances: Floats, rows: float, margin: Floats) -> bool:
    """Whether the network's shares are further off than those of so many random rows would be."""
    pooled = shares(margin)
    deviations = np.sqrt(pooled * (1 - pooled) * (1 / rows - 1 / margin.sum()))
    return bool((np.abs(chances.mean(axis=0) - pooled) > np.maximum(3 * deviations, 0.01)).any())


def stored_tables(
    names: Sequence[str], families: Iterable[Family], counts: Counts
) -> dict[str, ConditionalTable]:
    """The `tables` of result.json."""
    return {
        names[family[-1]]: ConditionalTable(
            parents=[names[parent] for parent in family[:-1]],
            rows=round(float((table := counts.tables[family]).sum())),
            probabilities=probabilities(table).reshape(-1, table.shape[-1]).tolist(),
            counts=table.reshape(-1, table.shape[-1]).round(3).tolist(),
        )
        for family in families
    }
