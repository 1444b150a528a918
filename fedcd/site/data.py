"""A site's rows under one study, with what has been worked out from them so far."""

import hashlib
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from fedcd.core.errors import InputError
from fedcd.core.native import Bytes2
from fedcd.core.schema import MISSING, Schema
from fedcd.core.study import Study
from fedcd.core.text import counted, name_key
from fedcd.prepare.cells import Cells, select
from fedcd.prepare.events import with_derived_events
from fedcd.prepare.screening import profile
from fedcd.protocol.setup import ColumnProfile
from fedcd.protocol.wire import Packet
from fedcd.reading.table import Column, Table
from fedcd.site.policy import Policy, refusal
from fedcd.site.sources import Source

Memory = MutableMapping[str, Packet]
"""Arrays that stay at the site between rounds, even where each round is a new process."""

Key = Sequence[BaseModel | str | float]

T = TypeVar("T")


def digest(key: Key) -> bytes:
    texts = (part.model_dump_json() if isinstance(part, BaseModel) else repr(part) for part in key)
    return hashlib.sha256("\n".join(texts).encode()).digest()


class SiteData:
    """The file is read only when something is needed that memory does not hold."""

    def __init__(
        self, name: str, source: Source, policy: Policy, study: Study, memory: Memory
    ) -> None:
        self.name, self.policy, self.study = name, policy, study
        self._source, self._memory = source, memory
        self._objects: dict[str, tuple[object, Any]] = {}

    @cached_property
    def table(self) -> Table:
        """The columns that the policy allows, and the site variable if the study has one."""
        table = self._source.read(self.study.file_options(self.name))
        if table.rows < self.policy.min_rows:
            raise refusal(
                f"min_rows = {self.policy.min_rows}",
                "any answer from a table this small",
                ["leave the site out of the federation", "ask it to lower the limit"],
            )
        columns = [column for column in table.columns if self.policy.allows(column.name)]
        notices = list(table.notices)
        if held := len(table.columns) - len(columns):
            notices.append(f"its policy (variables) holds back {counted(held, 'column')}.")
        if (least := self.policy.min_rows) > 1:
            notices.append(f"its policy (min_rows) has it abstain where it has under {least} rows.")
        if self.study.site_variable:
            columns.append(
                Column(self.study.site_variable, (self.name,), np.zeros(table.rows, np.uint8))
            )
        allowed = replace(table, columns=tuple(columns), notices=tuple(notices))
        return with_derived_events(allowed, self.study)

    @cached_property
    def selection(self) -> tuple[dict[str, Cells], list[str]]:
        return select(self.table, self.study)

    @cached_property
    def profiles(self) -> dict[str, ColumnProfile]:
        return {key: profile(cells) for key, cells in self.selection[0].items()}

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
        stamp = np.frombuffer(digest([self.study, self.policy, *key]), np.uint8)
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
            if variable.continuous or not (cells := self.cells(variable.name)):
                continue
            try:
                codes[place] = cells.encode(variable)
            except InputError:
                if variable.cuts is not None or self.policy.min_count == 1:
                    raise
                raise refusal(
                    f"min_count = {self.policy.min_count}",
                    f"naming a rare level of {variable.name!r}, which no other site named",
                    ["declare the levels in the study file", "ask the site to lower it"],
                ) from None
        return codes
