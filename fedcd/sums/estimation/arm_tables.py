"""Counts of the observed patients in each arm: by their covariates, and through their follow-up."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pydantic import Field

from fedcd.study.arrays import Floats2
from fedcd.study.errors import InputError
from fedcd.study.schema import Schema
from fedcd.sums.blocks import Block, CountTable, DeclinedItems, Members, RowsBehind, smallest_counts
from fedcd.sums.estimation.completed import symmetric_each
from fedcd.sums.estimation.follow_up import FollowUp
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.fields import Fields, integers, lower_half, reals
from fedcd.sums.noise import Names, level_names, name_of
from fedcd.sums.request import Request
from fedcd.sums.terms import values
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed

MOST_CONDITIONS = 6_000
MOST_PAIRED_CONDITIONS = 400
_ROWS_AT_A_TIME = 50_000


class ByGroup(Request):
    """A site whose policy does not allow the table declines it, and the run does without."""

    optional = True

    variables: Schema
    groups: tuple[Condition, ...] = Field(min_length=1, max_length=200)

    def _members_of_groups(self, rows: Floats2) -> Floats2:
        return np.array([group.holds(rows) for group in self.groups], np.float32)

    def _names(self, conditions: Sequence[Condition]) -> Names:
        """A name for each condition, from which the noise of its cells follows."""
        return np.array(
            [
                level_names(variable)[list(c.levels)].sum()
                if c.levels
                else name_of(variable, f"above {c.above} up to {c.up_to}")
                for c in conditions
                for variable in [self.variables[c.variable]]
            ],
            np.uint64,
        )

    def _blocks(
        self, rows: int, width: int, cells: Floats2, names: Names | None = None, **tables: Floats2
    ) -> dict[str, Block]:
        """`width` counts a table's variables, and `cells` are the counts that the tables show.

        With `names`, which are those of the cells within each group, the tables get noise.
        """
        by_group = None if names is None else np.add.outer(self._names(self.groups), names).ravel
        members = partial(Members.of, self.variables, [[self.groups[0].variable]])
        smallest = partial(smallest_counts, np.ravel(cells))
        basis = RowsBehind(np.array([rows]), width, 0, smallest, members)
        fixed = {name: to_fixed(np.ravel(table)) for name, table in tables.items()}
        blocks = {
            name: CountTable(basis, table, len(table), cell_names=by_group)
            for name, table in fixed.items()
        }
        return {"declined": DeclinedItems(next(iter(blocks.values()))), **blocks}


class ConditionCounts(ByGroup):
    """In each group, the patients who meet each condition."""

    conditions: tuple[Condition, ...] = Field(min_length=1, max_length=MOST_CONDITIONS)

    def fields(self) -> Fields:
        return {"declined": integers(), "counts": reals(len(self.groups), len(self.conditions))}

    def compute(self, view: View) -> Mapping[str, Block]:
        rows = values(view, self.variables)
        groups = self._members_of_groups(rows).astype(bool)
        counts = np.array([(groups & c.holds(rows)).sum(axis=1) for c in self.conditions]).T
        return self._blocks(rows.shape[1], 2, counts, self._names(self.conditions), counts=counts)

    def summary(self) -> str:
        return "sites count each arm by its covariates"


class PairCounts(ByGroup):
    """In each group, the patients who meet each pair of conditions."""

    conditions: tuple[Condition, ...] = Field(min_length=1, max_length=MOST_PAIRED_CONDITIONS)

    def fields(self) -> Fields:
        counts = symmetric_each(len(self.groups), len(self.conditions))
        return {"declined": integers(), "counts": counts}

    def compute(self, view: View) -> Mapping[str, Block]:
        rows = values(view, self.variables)
        counts = np.zeros((len(self.groups), len(self.conditions), len(self.conditions)))
        for part in np.array_split(rows, 1 + rows.shape[1] // _ROWS_AT_A_TIME, axis=1):
            marks = np.array([c.holds(part) for c in self.conditions], np.float32)
            for table, members in zip(counts, self._members_of_groups(part), strict=True):
                table += (marks * members) @ marks.T
        halves = np.array(list(map(lower_half, counts)))
        names = self._names(self.conditions)
        pairs = lower_half(np.add.outer(names, names))
        return self._blocks(rows.shape[1], 3, halves, pairs, counts=halves)

    def summary(self) -> str:
        return "sites count each arm by pairs of covariates"


class PatientCounts(ByGroup):
    """The patients at sites that have every group, and in each group those who lack no value."""

    def fields(self) -> Fields:
        return {"declined": integers(), "comparable": reals(), "complete": reals(len(self.groups))}

    def compute(self, view: View) -> Mapping[str, Block]:
        rows = values(view, self.variables)
        groups = self._members_of_groups(rows)
        complete = groups[:, ~np.isnan(rows).any(axis=0)].sum(axis=1, dtype=float)
        comparable = np.array([rows.shape[1] * groups.any(axis=1).all()], float)
        return self._blocks(rows.shape[1], 1, complete, comparable=comparable, complete=complete)

    def summary(self) -> str:
        return "sites count their complete patients"


class LifeTable(ByGroup):
    """By group and period: each way in which follow-up ended, and the patients at risk."""

    follow_up: FollowUp

    def fields(self) -> Fields:
        table = reals(len(self.groups), self.follow_up.periods)
        names = ("event", "competing", "censoring", "at_risk", "entering")
        return {"declined": integers(), **dict.fromkeys(names, table)}

    def compute(self, view: View) -> Mapping[str, Block]:
        rows, follow_up = values(view, self.variables), self.follow_up
        if (rows[follow_up.time] < 0).any():
            raise InputError(
                f"{view.data.table.origin}, column {self.variables[follow_up.time].name!r}: a time "
                "is negative. Correct the file, or list the code under `missing` in the study file."
            )
        groups = self._members_of_groups(rows).astype(float)
        event = follow_up.person_periods(rows, "event")
        competing = follow_up.person_periods(rows, "competing").ended
        censoring = follow_up.person_periods(rows, "censoring")
        endings = {"event": event.ended, "competing": competing, "censoring": censoring.ended}
        tables = {name: groups @ ended for name, ended in endings.items()}
        return self._blocks(
            rows.shape[1],
            1 + len(follow_up.variables),
            np.array(list(tables.values())),
            **tables,
            at_risk=groups @ event.at_risk,
            entering=groups @ (censoring.at_risk + event.ended + competing),
        )

    def summary(self) -> str:
        return "sites count events and patients at risk"
