"""A site's rows under one study, with what has been worked out from them so far."""

import hashlib
import json
from collections.abc import MutableMapping
from functools import cached_property

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.native import Bytes2
from fedcd.core.schema import Schema, cardinalities
from fedcd.core.study import Study
from fedcd.core.text import name_key
from fedcd.protocol.families import Correction
from fedcd.protocol.setup import ColumnProfile
from fedcd.protocol.wire import Packet
from fedcd.site.cells import Cells, select
from fedcd.site.counting import MISSING, Causes, Counter
from fedcd.site.screening import profile
from fedcd.site.sources import Source
from fedcd.site.table import Table

Memory = MutableMapping[str, Packet]
"""Arrays that stay at the site between rounds, where each round is a new process."""


class SiteData:
    def __init__(self, name: str, source: Source, study: Study, memory: Memory | None) -> None:
        self.name, self.study = name, study
        self._source, self._memory = source, memory
        self._counter: tuple[tuple[Schema, Correction], Counter] | None = None
        if memory is not None:
            self._check_unchanged(memory)

    def _check_unchanged(self, memory: Memory) -> None:
        fingerprint = np.frombuffer(self._source.fingerprint(), np.uint8)
        if "fingerprint" not in memory:
            memory["fingerprint"] = [fingerprint]
        elif not np.array_equal(memory["fingerprint"][0], fingerprint):
            memory.pop("encoded", None)
            raise InputError(
                "The data file changed during the run, so earlier answers no longer hold. "
                "Start the run again."
            )

    @cached_property
    def table(self) -> Table:
        return self._source.read(self.study.file_options(self.name))

    @cached_property
    def selection(self) -> tuple[dict[str, Cells], list[str]]:
        return select(self.table, self.study)

    @cached_property
    def profiles(self) -> dict[str, ColumnProfile]:
        return {key: profile(cells) for key, cells in self.selection[0].items()}

    def cells(self, variable: str) -> Cells | None:
        """The values of a variable that may be used, or None if this site has no such column."""
        key = name_key(variable)
        if key in self.profiles and (kind := self.profiles[key].withheld):
            raise InputError(
                f"{self.table.origin}, column {variable!r}: it holds {kind}, which stay at the "
                "site. Exclude it, or declare its levels or bins in the study file."
            )
        return self.selection[0].get(key)

    def encode(self, schema: Schema) -> Bytes2:
        """A row of level codes for each agreed variable."""
        codes = np.full((len(schema), self.table.rows), MISSING, np.uint8)
        for place, variable in enumerate(schema):
            if cells := self.cells(variable.name):
                codes[place] = cells.encode(variable)
        return codes

    def counter(self, schema: Schema, correction: Correction) -> Counter:
        if self._counter is None or self._counter[0] != (schema, correction):
            codes, causes = self._recall(schema, correction)
            self._counter = (schema, correction), Counter(codes, cardinalities(schema), causes)
        return self._counter[1]

    def _recall(self, schema: Schema, correction: Correction) -> tuple[Bytes2, Causes]:
        """The encoded rows and the causes of missingness, from an earlier round if possible."""
        if self._memory is None:
            return self._prepare(schema, correction)
        described = "".join(part.model_dump_json() for part in (self.study, correction, *schema))
        key = np.frombuffer(hashlib.sha256(described.encode()).digest(), np.uint8)
        if (kept := self._memory.get("encoded")) and np.array_equal(kept[0], key):
            return kept[1], dict(json.loads(kept[2].tobytes()))
        codes, causes = self._prepare(schema, correction)
        listed = np.frombuffer(json.dumps(list(causes.items())).encode(), np.uint8)
        self._memory["encoded"] = [key, codes, listed]
        return codes, causes

    def _prepare(self, schema: Schema, correction: Correction) -> tuple[Bytes2, Causes]:
        codes = self.encode(schema)
        if correction.weighting == "pairwise":
            return codes, {}
        # Imported here, so that only the round that learns the causes pays for SciPy.
        from fedcd.site.missingness import learn_causes

        levels = cardinalities(schema)
        return codes, learn_causes(codes, levels, correction.alpha, correction.max_conditioning)
