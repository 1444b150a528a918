"""The conditional tables of a graph, from counts that are added over the sites."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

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
    modelled: set[Family] = field(default_factory=set)
    """Those whose table holds a model's probabilities, scaled to its rows, in place of counts."""

    @classmethod
    def of(cls, request: CountTables, sums: Ints) -> Self:
        totals = split_sums(request.fields(), sums)
        tables = zip(request.families, request.tables(totals["tables"]), strict=True)
        return cls(dict(compress(tables, totals["declined_tables"] == 0)), totals["rules"])

    def probabilities(self, family: Family) -> Floats:
        return (shares if family in self.modelled else probabilities)(self.tables[family])

    def holds(self, families: Iterable[Family]) -> bool:
        return all(family in self.tables for family in families)


def stored_tables(
    names: Sequence[str], families: Iterable[Family], counts: Counts
) -> dict[str, ConditionalTable]:
    """The `tables` of result.json."""
    return {
        names[family[-1]]: ConditionalTable(
            parents=[names[parent] for parent in family[:-1]],
            rows=round(float((table := counts.tables[family]).sum())),
            probabilities=counts.probabilities(family).reshape(-1, table.shape[-1]).tolist(),
            counts=None
            if family in counts.modelled
            else table.reshape(-1, table.shape[-1]).round(3).tolist(),
        )
        for family in families
    }
