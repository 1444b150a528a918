"""A site's rows under one study, with what has been worked out from them so far."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fedcd.data.cells import Cells, select
from fedcd.data.durations import with_durations
from fedcd.data.eligibility import check_spellings, eligible_rows
from fedcd.data.events import with_derived_events
from fedcd.data.reading.table import Column, Table
from fedcd.data.screening import profile
from fedcd.site.policy import OPEN, Policy
from fedcd.site.rare_values import raw_profile, steady_profile, without_rare_values
from fedcd.site.sources import Source
from fedcd.study.arrays import Bytes2, Ints
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.profile import ColumnProfile, Withheld
from fedcd.study.schema import MISSING, Schema
from fedcd.study.study_file import Study
from fedcd.study.text import counted, name_key
from fedcd.sums.view import Key, digest
from fedcd.sums.wire import Packet

Memory = MutableMapping[str, Packet]
"""Arrays that stay at the site between rounds, even where each round is a new process."""


T = TypeVar("T")


class SiteData:
    """The file is read only when something is needed that memory does not hold."""

    def __init__(
        self,
        name: str,
        source: Source,
        policy: Policy,
        study: Study,
        memory: Memory,
        unshared: frozenset[str] = frozenset(),
    ) -> None:
        """`unshared` are variables that it leaves out, as no other site in the sum holds them."""
        self.name, self.policy, self.study, self.unshared = name, policy, study, unshared
        self._source, self._memory = source, memory
        self._tolerated = policy.min_count - 1
        self._objects: dict[str, tuple[object, Any]] = {}

    @cached_property
    def _file(self) -> Table:
        table = self._source.read(self.study.file_options(self.name))
        # A site that is too small for its policy abstains, so that the others can go on.
        return table if table.rows >= self.policy.min_rows else table.take(np.zeros(0, np.int64))

    @cached_property
    def _raw_profiles(self) -> dict[str, ColumnProfile]:
        allowed = (column for column in self._file.columns if self.policy.allows(column.name))
        return {column.name: raw_profile(column, self._file) for column in allowed}

    @cached_property
    def withheld(self) -> dict[str, Withheld]:
        """What each column holds that a site with a policy keeps back, whatever the study says."""
        if self.policy is OPEN:
            return {}
        unscreened = set(map(name_key, self.policy.unscreened))
        return {
            name: kind
            for name, raw in self._raw_profiles.items()
            if (kind := raw.withheld or raw.suspected) and name_key(name) not in unscreened
        }

    @cached_property
    def _all_patients(self) -> Table:
        """The columns that the policy allows, any durations, and any site variable.

        A withheld column is emptied here, so that nothing later can depend on its values.
        """
        table, policy = self._file, self.policy
        first = np.zeros(table.rows, np.uint8)
        barred = [column.name for column in table.columns if not policy.allows(column.name)]
        private = {*barred, *self.withheld}
        notices = [notice for notice in table.notices if private.isdisjoint(notice.variables)]
        notices += _policy_notices(policy, len(barred), table.rows)
        allowed = replace(table, columns=tuple(c for c in table.columns if c.name not in barred))
        columns = [
            Column(column.name, ("",), first) if column.name in self.withheld else column
            for column in with_durations(allowed, self.study, self._tolerated, self.name).columns
        ]
        if self.study.site_variable:
            columns.append(Column(self.study.site_variable, (self.name,), first))
        return replace(table, columns=tuple(columns), notices=tuple(notices))

    @cached_property
    def _eligible(self) -> tuple[Ints, list[int]]:
        table = self._all_patients
        usable = replace(
            table, columns=tuple(c for c in table.columns if c.name not in self.withheld)
        )
        check_spellings(usable, self.study, self._tolerated, self.name)
        rows, excluded = eligible_rows(usable, self.study, self._tolerated, self.name)
        # To refuse would tell that some patient, though not many, meets the criteria.
        kept = rows if len(rows) >= self.policy.min_rows else rows[:0]
        return kept, [table.rows_not_chosen, *excluded, len(rows) - len(kept)]

    @property
    def exclusions(self) -> list[int]:
        """The rows lost to `one_row`, at each step of `eligible_rows`, and to `min_rows`."""
        return self._eligible[1]

    @cached_property
    def table(self) -> Table:
        """The eligible patients, with every variable that the study derives."""
        table = self._all_patients
        if self.study.eligibility:
            table = table.take(self._eligible[0])
        return with_derived_events(table, self.study, self._tolerated, self.name)

    @property
    def stated_rows(self) -> int:
        """The number of patients that goes in clear.

        With criteria it is the cell of a table that the study chose, so it is rounded down to a
        multiple of `min_count`, as other such counts are.
        """
        rows = self.table.rows
        return rows - rows % self.policy.min_count if self.study.eligibility else rows

    def select(self, table: Table, tolerated: int = 0) -> tuple[dict[str, Cells], list[str]]:
        return select(table, self.study, tolerated, self.name)

    @cached_property
    def selection(self) -> tuple[dict[str, Cells], list[str]]:
        """The variables by `name_key`, and the columns that the study leaves out."""
        return self.select(self.table, self._tolerated)

    @cached_property
    def common(self) -> dict[str, Cells]:
        """The variables without their rare values. All that a site says in words rests on these."""
        if (least := self.policy.min_count) == 1:
            return self.selection[0]
        columns = tuple(without_rare_values(column, least) for column in self.table.columns)
        return self.select(replace(self.table, columns=columns))[0]

    @cached_property
    def profiles(self) -> dict[str, ColumnProfile]:
        """They describe all patients, so that no choice of criteria can single one out in them.

        Only a variable that the eligible patients lack is described as empty.
        """
        if not self.study.eligibility:
            return {key: self._profile(key, cells) for key, cells in self.selection[0].items()}
        study = self.study.model_copy(update={"eligibility": {}})
        everyone = SiteData(self.name, self._source, self.policy, study, {}, self.unshared)
        everyone._file = self._file
        empty = {"observed": 0, "numbers": 0, "words": 0}
        return {
            key: whole
            if self.selection[0][key].observed >= self.policy.min_rows
            else whole.model_copy(update=empty)
            for key, whole in everyone.profiles.items()
        }

    @property
    def observed(self) -> dict[str, int]:
        """How many eligible patients have each variable that may be used."""
        return {
            key: min(described.observed, self.selection[0][key].observed)
            if self.study.eligibility
            else described.observed
            for key, described in self.profiles.items()
            if not described.withheld
        }

    def _profile(self, key: str, cells: Cells) -> ColumnProfile:
        column = cells.column.name
        if column in self.withheld or key in self.unshared:
            kind = self.withheld.get(column)
            return ColumnProfile(name=cells.name, observed=0, numbers=0, words=0, withheld=kind)
        if self.policy is OPEN or not (column in self._raw_profiles or cells.spec.days_between):
            return profile(cells)
        derived = cells.spec.days_between
        whole = raw_profile(cells.column, self.table) if derived else self._raw_profiles[column]
        return steady_profile(whole, self.common[key], self.table)

    def cells(self, variable: str) -> Cells | None:
        """The values of a variable that may be used, or None if this site has none to offer."""
        key = name_key(variable)
        if key not in self.profiles or self.profiles[key].observed < self.policy.min_rows:
            return None
        if kind := self.profiles[key].withheld:
            raise InputError(
                f"{self.table.origin}, column {variable!r}: it holds {kind}, which stay at the "
                "site. Exclude it, or declare its levels or bins in the study file."
            )
        return self.selection[0][key]

    def recall(self, slot: str, key: Key, compute: Callable[[], Packet]) -> Packet:
        """The arrays in `slot` if they were computed for this key and study, or else new ones."""
        stamp = np.frombuffer(
            digest([self.study, self.policy, *sorted(self.unshared), *key]), np.uint8
        )
        kept = self._memory.get(slot)
        if kept is None or not np.array_equal(kept[0], stamp):
            self._memory[slot] = kept = [stamp, *compute()]
        return kept[1:]

    def keep(self, slot: str, key: object, make: Callable[[], T]) -> T:
        """Like `recall`, for any object, but only for as long as this process lives."""
        if slot not in self._objects or self._objects[slot][0] != key:
            self._objects[slot] = key, make()
        kept: T = self._objects[slot][1]
        return kept

    def codes(self, schema: Schema) -> Bytes2:
        """A row of level codes for each agreed variable. A continuous one is all MISSING."""
        return self.recall("codes", schema, lambda: [self._encode(schema)])[0]

    def _encode(self, schema: Schema) -> Bytes2:
        codes = np.full((len(schema), self.table.rows), MISSING, np.uint8)
        for place, variable in enumerate(schema):
            if not variable.continuous and (cells := self.cells(variable.name)):
                codes[place] = cells.encode(variable)
        return codes


def _policy_notices(policy: Policy, barred: int, rows: int) -> Iterator[Notice]:
    if not rows and policy.min_rows > 1:
        text = f"it has under {policy.min_rows} rows, so its policy (min_rows) has it take no part."
        yield note("site-too-small", text)
    if barred:
        text = f"its policy (variables) holds back {counted(barred, 'column')}."
        yield note("policy-variables", text)
    if (least := policy.min_rows) > 1:
        text = f"its policy (min_rows) has it abstain where it has under {least} rows."
        yield note("policy-min-rows", text)
    if (least := policy.min_count) > 1:
        yield note(
            "policy-min-count",
            f"its policy (min_count) reads a value as missing if under {least} rows hold it and it "
            "fits no level or number. The site's own log lists any such value.",
        )
