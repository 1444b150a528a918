"""Where a site's rows come from."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from fedcd.data.patients import one_row_each
from fedcd.data.reading import read_table
from fedcd.data.reading.table import Column, PackedValues, Table
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.notices import Notice
from fedcd.study.study_file import Study

MANIFEST_VARIABLE = "FEDCD_SIMULATED_SITES"
"""In a simulation, this names the file that tells each node where its rows are."""


class Source(Protocol):
    def read(self, options: FileOptions) -> Table: ...

    def fingerprint(self) -> bytes:
        """A digest that changes whenever the rows do."""


@dataclass(frozen=True)
class FileSource:
    path: Path

    def read(self, options: FileOptions) -> Table:
        return one_row_each(read_table(self.path, options), options)

    def fingerprint(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise InputError(
                f"Cannot read {self.path.name}: {error.strerror}. Check the path."
            ) from None


@dataclass(frozen=True)
class TableSource:
    """A table that is already in memory, and so cannot change."""

    table: Table

    def read(self, options: FileOptions) -> Table:
        return one_row_each(self.table, options)

    def fingerprint(self) -> bytes:
        return b""


class SnapshotSource(FileSource):
    """A table handed to another process on this machine, for the length of one run."""

    def write(self, table: Table) -> None:
        columns = [
            (c.name, c.texts, dict(c.codes), c.dated, c.position, c.holds) for c in table.columns
        ]
        notices = list(map(dict, table.notices))
        described = json.dumps([table.origin, notices, table.rows_not_chosen, columns])
        arrays = (array for c in table.columns for array in (c.index, c.numbers[len(c.texts) :]))
        with self.path.open("wb") as file:
            np.savez(file, np.frombuffer(described.encode(), np.uint8), table.lines, *arrays)

    def read(self, options: FileOptions) -> Table:
        with np.load(self.path, allow_pickle=False) as stored:
            header, lines, *arrays = (stored[f"arr_{i}"] for i in range(len(stored.files)))
        origin, notices, not_chosen, described = json.loads(header.tobytes())
        columns = tuple(
            Column(name, PackedValues(tuple(texts), numbers), index, *rest)
            for (name, texts, *rest), index, numbers in zip(
                described, arrays[::2], arrays[1::2], strict=True
            )
        )
        notices = tuple(map(Notice.model_validate, notices))
        return Table(origin, columns, lines, notices, rows_not_chosen=not_chosen)


def write_manifest(folder: Path, sources: Mapping[str, Source], study: Study) -> Path:
    """List the sites for the nodes of a simulation. Tables that are not files go into `folder`."""
    entries = []
    for number, (name, source) in enumerate(sources.items()):
        if isinstance(source, FileSource):
            entries.append((name, str(source.path), False))
        else:
            snapshot = SnapshotSource(folder / f"site-{number}.npz")
            snapshot.write(source.read(study.file_options(name)))
            entries.append((name, str(snapshot.path), True))
    manifest = folder / "sites.json"
    manifest.write_text(json.dumps(entries))
    return manifest


def from_manifest(manifest: Path, node: int) -> tuple[str, Source]:
    name, path, is_snapshot = json.loads(manifest.read_bytes())[node]
    return name, (SnapshotSource if is_snapshot else FileSource)(Path(path))
