"""The summary of each variable within one group of patients, such as an arm."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedcd.study.arrays import Floats
from fedcd.sums.blocks import Block, CountTable, DeclinedItems, Members, RowsBehind, Statistics
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.fields import Fields, integers
from fedcd.sums.summary import Summary, VariableSummary
from fedcd.sums.terms import values
from fedcd.sums.view import View

_WINSORISED = 0.05, 0.95


class GroupSummary(Summary):
    """It rests on all of a site's rows, as a table of the variable by group would.

    The field "patients" counts all those rows too.
    """

    group: Condition | None = None
    winsorised: bool = False
    """Whether each site first cuts its measurements off at their 5th and 95th percentiles."""
    only_counted: tuple[int, ...] = ()
    """The variables of which only the number of values is wanted."""
    may_decline: bool = False

    @property
    def optional(self) -> bool:  # type: ignore[override]
        return self.may_decline

    def fields(self) -> Fields:
        return {**super().fields(), "patients": integers()}

    def values(self, view: View) -> list[Floats]:
        rows = values(view, self.variables)
        rows = rows[:, self.group.holds(rows)] if self.group else rows
        observed = [row[~np.isnan(row)] for row in rows]
        for variable, row in zip(self.variables, observed, strict=True):
            if self.winsorised and variable.continuous and len(row):
                row.clip(*np.quantile(row, _WINSORISED), out=row)
        return observed

    def members(self) -> Members:
        by = [self.group.variable] if self.group else []
        return Members.of(self.variables, [[place, *by] for place in range(len(self.variables))])

    def blocks(
        self, values: Sequence[Floats], level_counts: Sequence[Any], basis: RowsBehind
    ) -> dict[str, Block]:
        wanted = ~np.isin(range(len(values)), self.only_counted)
        return super().blocks(
            [row if shown else row[:0] for row, shown in zip(values, wanted, strict=True)],
            [counts * shown for counts, shown in zip(level_counts, wanted, strict=True)],
            basis,
        )

    def read(self, sums: Mapping[str, Any]) -> list[VariableSummary]:
        return [
            summary._replace(variation=None) if place in self.only_counted else summary
            for place, summary in enumerate(super().read(sums))
        ]

    def compute(self, view: View) -> Mapping[str, Block]:
        known = ~np.isnan(values(view, self.variables))
        at_site, rows = known.sum(axis=1), np.array([known.shape[1]])
        blocks, rebased = dict(super().compute(view)), dict[RowsBehind, RowsBehind]()
        for name, block in blocks.items():
            if isinstance(block, Statistics):
                basis = rebased.setdefault(block.basis, replace(block.basis, rows=at_site))
                blocks[name] = replace(block, basis=basis)
        observed = blocks["observed"]
        assert isinstance(observed, CountTable)
        patients = RowsBehind(rows, 1, members=partial(Members.of, self.variables, [[]]))
        return blocks | {
            "declined": DeclinedItems(observed),
            "patients": CountTable(patients, rows),
        }
