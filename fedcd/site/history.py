"""The sets of rows on which a site has answered. Two that nearly agree would show the rest."""

import hashlib
import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.table import Table
from fedcd.study.errors import InputError
from fedcd.study.paths import write_atomically
from fedcd.study.text import name_key

HISTORY_FORMAT = 1
FEW_ROWS = 4
_ODD = np.uint64(0x9E3779B97F4A7C15)

Hashes = NDArray[np.uint64]


class History:
    """A file beside the audit log for each set of rows, with a hash of each row."""

    def __init__(self, audit_log: Path, table: Table) -> None:
        self._folder, self._rows = audit_log.with_name("answered-rows"), _row_hashes(table)
        self._path = self._folder / f"{hashlib.sha256(self._rows.data).hexdigest()[:32]}.npz"

    def changed_rows(self) -> int:
        """By how many rows the table differs from an answered one, if by a few only. Else 0."""
        if self._path.exists():
            return 0
        changes = [FEW_ROWS + 1]
        for earlier in map(stored_rows, self._folder.glob("*.npz")):
            shared = len(np.intersect1d(earlier, self._rows))
            changes.append(max(len(earlier), len(self._rows)) - shared)
        return min(changes) if min(changes) <= FEW_ROWS else 0

    def admit(self) -> None:
        if self.changed_rows():
            raise InputError(
                "It holds this run, as its rows are nearly those of a run that it has answered. "
                "Ask its operator to run `fedcd approve --study FILE`, and then submit again."
            )
        self.record()

    def record(self) -> None:
        if not self._path.exists():
            np.savez(content := io.BytesIO(), format_version=HISTORY_FORMAT, rows=self._rows)
            self._folder.mkdir(exist_ok=True)
            write_atomically({self._path: content.getvalue()}, mode=0o600)


def stored_rows(path: Path) -> Hashes:
    with np.load(path, allow_pickle=False) as stored:
        if stored["format_version"] != HISTORY_FORMAT:
            raise InputError(f"Its {path.parent.name} folder is in a newer format. Upgrade fedcd.")
        return np.asarray(stored["rows"])


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _mixed(numbers: Hashes) -> Hashes:
    for _ in range(2):
        numbers = (numbers ^ numbers >> np.uint64(32)) * _ODD
    return numbers


def _row_hashes(table: Table) -> Hashes:
    """Sorted, and different for rows that are alike. Columns that a study derives do not count."""
    rows = np.zeros(table.rows, np.uint64)
    for column in table.columns:
        if column.position:
            values = column.numbers.view(np.uint64).copy()
            for place in np.flatnonzero(np.isnan(column.numbers)).tolist():
                values[place] = _hash(column.values[place])
            rows += _mixed(values ^ np.uint64(_hash(name_key(column.name))))[column.index]
    rows.sort()
    repeats = np.arange(table.rows) - np.searchsorted(rows, rows)
    return np.sort(rows + _mixed(repeats.astype(np.uint64)))
