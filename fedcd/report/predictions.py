"""The file that `fedcd predict` writes. It has a line for each patient, so it is kept private."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.table import Column, Table
from fedcd.model.inference import Scored
from fedcd.report.folder import spreadsheet_text
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.paths import write_atomically
from fedcd.study.text import as_number, name_key, suggestion


def check_destination(out: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a file. Give --out the name of a CSV file.")
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"{out} is an input of this command. Choose another file for --out.")
    if os.path.lexists(out) and not overwrite:
        raise InputError(f"{out} exists. Choose another file, or replace it with --overwrite.")
    existing = next(path for path in out.absolute().parents if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write in {existing}. Choose another place for --out.")


def write_predictions(out: Path, scored: Scored, keep: Iterable[str]) -> None:
    name, levels, chances = scored.target.name, scored.target.levels, scored.probabilities
    kept = [_column(scored.table, wanted) for wanted in keep]
    best = np.where(np.isnan(chances[:, 0]), len(levels), chances.argmax(axis=1))
    columns = [
        ("row", scored.table.lines.tolist()),
        *((column.name, _texts(column.values)[column.index]) for column in kept),
        ("predicted", _texts([*levels, ""])[best]),
        *((f"P({name}={level})", chances[:, k].tolist()) for k, level in enumerate(levels)),
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_texts(header for header, _ in columns))
    writer.writerows(zip(*(cells for _, cells in columns), strict=True))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically({out: text.getvalue().encode()}, mode=0o600)
    except OSError as error:
        raise FedcdError(f"Cannot write {out}: {error.strerror}.") from None


def _texts(cells: Iterable[str]) -> NDArray[np.object_]:
    """A negative number is no formula, and stays a number."""
    return np.array([c if as_number(c) is not None else spreadsheet_text(c) for c in cells], object)


def _column(table: Table, name: str) -> Column:
    for column in table.columns:
        if name_key(column.name) == name_key(name):
            return column
    hint = suggestion(name, (column.name for column in table.columns))
    raise InputError(f"{table.origin} has no column {name!r} to --keep.{hint}")
