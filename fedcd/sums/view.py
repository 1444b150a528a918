"""What the code that answers a request may see: one sample of the site's rows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fedcd.data.cells import Cells
from fedcd.data.reading.table import Table
from fedcd.study.arrays import Bytes2
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.sample import Group, Sample
from fedcd.sums.wire import Packet

Key = Sequence[BaseModel | str | float]
T = TypeVar("T")


def digest(key: Key) -> bytes:
    texts = (part.model_dump_json() if isinstance(part, BaseModel) else repr(part) for part in key)
    return hashlib.sha256("\n".join(texts).encode()).digest()


class Thresholds(Protocol):
    """The part of a site's policy that shapes what it computes."""

    @property
    def min_rows(self) -> int: ...

    @property
    def min_count(self) -> int: ...


class SiteRows(Protocol):
    """A site's rows under one study and its own policy. site/data.py describes each method."""

    @property
    def name(self) -> str: ...

    @property
    def policy(self) -> Thresholds: ...

    @property
    def table(self) -> Table: ...

    @property
    def exclusions(self) -> list[int]: ...

    def cells(self, variable: str) -> Cells | None: ...

    def codes(self, schema: Schema) -> Bytes2: ...

    def recall(self, slot: str, key: Key, compute: Callable[[], Packet]) -> Packet: ...

    def keep(self, slot: str, key: object, make: Callable[[], T]) -> T: ...


def all_codes(data: SiteRows, schema: Schema) -> Bytes2:
    """`data.codes`, without a digest of the whole schema for each variable that is looked up."""
    return data.keep("codes", schema, lambda: data.codes(schema))


@dataclass(frozen=True)
class View:
    data: SiteRows
    sample: Sample
    masked: bool
    """Whether the coordinator will see the answer's sums only within a sum over enough sites."""

    def rng(self, *key: str | int) -> np.random.Generator:
        """A generator that depends on the key and the site's name, and on nothing else."""
        return np.random.default_rng(int.from_bytes(digest([self.data.name, *key])))

    def take(self, columns: NDArray[Any]) -> NDArray[Any]:
        """The sample, from an array whose last axis runs over all the site's rows."""
        sample, rows = self.sample, columns.shape[-1]
        if group := sample.group:
            return columns[..., self.data.keep("group", group, lambda: self._rows_in(group))]
        if sample.kind == "all":
            return columns
        chosen: NDArray[Any]
        if sample.kind == "bootstrap":
            chosen = self.rng("bootstrap", sample.seed, sample.index).integers(0, rows, (rows,))
        else:
            rng = self.rng("folds", sample.seed)
            fold = (rng.permutation(rows) + rng.integers(sample.folds)) % sample.folds
            chosen = np.flatnonzero((fold == sample.index) == (sample.kind == "test"))
        return np.ascontiguousarray(columns[..., chosen])

    def _rows_in(self, group: Group) -> NDArray[np.bool_]:
        cells = self.data.cells(group.variable.name)
        codes = cells.encode(group.variable) if cells else np.full(self.data.table.rows, MISSING)
        return np.asarray(np.isin(codes, group.levels) | ((codes == MISSING) & group.or_missing))

    def codes(self, schema: Schema) -> Bytes2:
        return self.take(all_codes(self.data, schema))

    def recall(self, slot: str, key: Key, compute: Callable[[], Packet]) -> Packet:
        """`SiteData.recall`, apart for each sample."""
        sample = self.sample
        return self.data.recall(f"{slot} {sample.kind} {sample.index}", [sample, *key], compute)
