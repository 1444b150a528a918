"""Requests about families, each a variable with its parents: how a site counts their tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from fedcd.study.arrays import Floats, Ints
from fedcd.study.limits import MAX_BATCH_CELLS
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.text import counted
from fedcd.sums.blocks import (
    Block,
    CountTable,
    DeclinedItems,
    Members,
    RowsBehind,
    RulesApplied,
    smallest_counts,
)
from fedcd.sums.fields import Fields, SumField, integers
from fedcd.sums.noise import Names, cell_names, level_names, noisy_counts
from fedcd.sums.request import RULES, Request
from fedcd.sums.tables.batch import Batch, Family
from fedcd.sums.tables.corrected import weighted_counter
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.likelihood import expected_tables
from fedcd.sums.tables.weighting import UNWEIGHTED, Correction, Weighting
from fedcd.sums.view import View
from fedcd.sums.wire import Vector, to_fixed

MAX_FAMILY_CELLS = 4_000_000
"""The most cells in one request about whole families."""
_ROWS_A_CELL = 10
"""With fewer complete rows than this for each cell, IPW gives way to aIPW, which deletes less."""

APPLIED_RULES = SumField(
    len(RULES), lambda sites: {rule for rule, count in zip(RULES, sites, strict=True) if count}
)
"""The set of rules under which some site declined a part of the request."""


class FamilyRequest(Request):
    """A `Batch` of queries, which a site counts with its correction for missing values."""

    variables: Schema
    correction: Correction = UNWEIGHTED
    groups: Vector
    members: Vector
    whole_families: bool = False
    """Whether the queries are the families of a learned graph, and not the moves of a search."""

    @classmethod
    def of_families(cls, variables: Schema, families: Iterable[Family], **fields: Any) -> Self:
        batch = Batch.of_families(cardinalities(variables), families)
        return cls(variables=variables, whole_families=True, **batch.arrays(), **fields)

    @property
    def optional(self) -> bool:  # type: ignore[override]
        """A search needs its answers. A run can do without a table of the graph that it found."""
        return self.whole_families

    @cached_property
    def batch(self) -> Batch:
        return Batch(cardinalities(self.variables), self.groups.reshape(-1, 4), self.members)

    @cached_property
    def families(self) -> list[Family]:
        return self.batch.families()

    @property
    def cells(self) -> Ints:
        """The size of each query's table."""
        if not self.whole_families:
            return self.batch.cells
        has_parents = [len(family) > 1 for family in self.families]
        return np.where(has_parents, self.batch.cells, self.batch.shapes[:, 2])

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        self.batch.check()
        if self.whole_families and (
            (self.batch.groups[:, 1:] != (0, 1, 0)).any()
            or any(len(set(family)) < len(family) for family in self.families)
        ):
            raise ValueError("not whole families, or a variable twice in one")
        if self.cells.sum() > (MAX_FAMILY_CELLS if self.whole_families else MAX_BATCH_CELLS):
            raise ValueError("batch too large")
        return self

    def names(self) -> list[str]:
        if not self.whole_families:
            return super().names()
        return [self.variables[place].name for place in np.unique(self.members)]

    def summary(self) -> str:
        if self.whole_families:
            return f"{counted(len(self.batch), 'table')}, as far as the policy allows"
        return f"{len(self.batch):,} queries"

    def tables(self, cells: Floats) -> list[Floats]:
        """The table of each whole family, from their cells end to end."""
        levels, pieces = self.batch.levels.tolist(), np.split(cells, np.cumsum(self.cells)[:-1])
        shapes = ([levels[variable] for variable in family] for family in self.families)
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def count(self, view: View) -> tuple[Floats, RowsBehind]:
        """At a site, the weighted tables end to end, and what each rests on."""
        counter = weighted_counter(view, self.variables, self.correction)
        if self.whole_families:
            return self._count_families(counter, view.data.policy.min_rows)
        batch, weighting = self.batch, self.correction.weighting
        tables, rows = counter.count(batch, weighting)
        parents, filters, candidates = batch.groups[:, :3].T

        def smallest() -> Ints:
            return smallest_counts(counter.count(batch, weighting, weigh=False)[0], batch.cells)

        def members() -> Members:
            queries, variables = batch.variables_of_queries()
            return Members(self.names(), queries, variables, any_hole_deletes=weighting == "ipw")

        sizes = np.repeat(parents, candidates) + 2  # The child and the candidate.
        return tables, RowsBehind(rows, sizes, np.repeat(filters, candidates), smallest, members)

    def _count_families(self, counter: Counter, min_rows: int) -> tuple[Floats, RowsBehind]:
        families, weighting = self.families, self.correction.weighting
        enough = np.maximum(_ROWS_A_CELL * self.cells, min_rows)

        def count(weigh: bool) -> tuple[Floats, Ints]:
            tables, rows = _family_tables(counter, self.batch, weighting, weigh)
            if weighting == "ipw" and (scarce := rows < enough).any():
                batch = Batch.of_families(counter.levels, compress(families, scarce))
                recounted = _family_tables(counter, batch, "aipw", weigh)
                tables[np.repeat(scarce, self.cells)], rows[scarce] = recounted
            return tables, rows

        @cache
        def smallest() -> Ints:
            unweighted, kept = count(weigh=False)
            # The rows that were deleted are a count too, as the site's size is known.
            deleted = smallest_counts(counter.codes.shape[1] - kept, 1)
            return np.minimum(smallest_counts(unweighted, self.cells), deleted)

        tables, rows = count(weigh=True)
        sizes = np.array(list(map(len, families)))
        members = partial(Members.of, self.variables, families)
        return tables, RowsBehind(rows, sizes, smallest=smallest, members=members)


def _family_tables(
    counter: Counter, batch: Batch, weighting: Weighting, weigh: bool
) -> tuple[Floats, Ints]:
    tables, rows = [], []
    for piece in batch.pieces():
        cells, kept = counter.count(piece, weighting, weigh)
        rows.append(kept)
        split = np.split(cells, np.cumsum(piece.cells)[:-1])
        for family, table in zip(piece.families(), split, strict=True):
            # A variable without parents was counted against itself, so the diagonal is its table.
            tables.append(table if len(family) > 1 else table[:: batch.levels[family[0]] + 1])
    return np.concatenate(tables), np.concatenate(rows)


class CountTables(FamilyRequest):
    """The weighted table of counts of each query."""

    fewer_counts = "choose the mixture GS, GW or LW"

    expected: bool = False
    """Whether a search also wants the tables as they would be at each site if the child and the
    candidate were independent given the parents."""

    def fields(self) -> Fields:
        if not self.whole_families:
            return self.query_fields(self.batch, self.expected)
        return {
            "rules": APPLIED_RULES,
            "declined_tables": integers(len(self.batch)),
            "tables": noisy_counts(int(self.cells.sum())),
        }

    @staticmethod
    def query_fields(batch: Batch, expected: bool) -> Fields:
        tables = noisy_counts(int(batch.cells.sum()))
        fields = {"rows": integers(len(batch)), "tables": tables}
        return fields | {"expected": tables} if expected else fields

    def _cell_names(self) -> Names:
        axes = self.batch.axes()
        if self.whole_families:
            axes[[len(family) == 1 for family in self.families], -2] = -1
        return cell_names(list(map(level_names, self.variables)), axes)

    def compute(self, view: View) -> Mapping[str, Block]:
        cells, basis = self.count(view)
        tables = CountTable(basis, to_fixed(cells), self.cells, cell_names=cache(self._cell_names))
        if self.whole_families:
            declined = DeclinedItems(tables)
            return {"rules": RulesApplied(), "declined_tables": declined, "tables": tables}
        blocks = {"rows": CountTable(basis, basis.rows), "tables": tables}
        if self.expected:
            expected = expected_tables(cells, self.batch.shapes)
            blocks["expected"] = replace(tables, values=to_fixed(expected))
        return blocks
