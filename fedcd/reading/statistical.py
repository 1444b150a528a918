"""Read SPSS, Stata and SAS files, with their value labels and declared missing values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedcd.core.file_options import FileOptions
from fedcd.reading.assembly import check_names, typed_table
from fedcd.reading.cells import TIME_TYPES, cell_text
from fedcd.reading.columns import make_column
from fedcd.reading.labels import is_measurement, labelled, labels_in_use
from fedcd.reading.libraries import reading, require
from fedcd.reading.messages import NAME_THE_ENCODING, places
from fedcd.reading.table import Column, Table

_MAKERS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}
_REMEDY = f"Export it again or, if its text is in an unusual encoding, {NAME_THE_ENCODING}."
_PASS_CELLS = 4_000_000
_MOST_PASSES = 12

Labels = Mapping[str, Mapping[object, object]]


def read_statistical(path: Path, kind: str, options: FileOptions, origin: str) -> Table:
    pyreadstat = require("pyreadstat", origin)
    encoding = {"encoding": options.encoding} if options.encoding and kind != "por" else {}
    # Unless asked to keep them, pyreadstat blanks the values that are declared missing.
    read = partial(getattr(pyreadstat, f"read_{kind}"), str(path), output_format="dict", **encoding)
    with reading(origin, f"a file from {_MAKERS[kind]}", _REMEDY):
        meta = read(metadataonly=True)[1]
        check_names(meta.column_names, origin)
        columns = []
        for names in _passes(meta.column_names, meta.number_rows, path):
            cells = read(usecols=names)[0]
            types = meta.readstat_variable_types
            columns += [_column(name, cells.pop(name), types[name] == "float") for name in names]
    declared: Labels = meta.variable_value_labels
    notices = []
    if _MAKERS[kind] == "SAS" and (catalog := _catalog(path)):
        with reading(f"The .sas7bcat file beside {origin}", "a SAS format catalog", _REMEDY):
            formats = pyreadstat.read_sas7bcat(str(catalog), output_format="dict", **encoding)[1]
        declared = _by_variable(formats.value_labels, meta.original_variable_types)
        notices.append(f"{origin}: took value labels from {catalog.name}.")
    measurements = []
    for position, column in enumerate(columns):
        if not (labels := labels_in_use(column, declared.get(column.name, {}))):
            continue
        if is_measurement(column, labels):
            measurements.append(repr(column.name))
        else:
            columns[position] = labelled(column, labels)
    if measurements:
        notices.append(
            f"{origin}: kept the numbers in {places('column', measurements)}, where few values "
            "have a label. If a labelled value means missing, declare it as a missing code."
        )
    return typed_table(columns, options, origin, notices)


def _passes(names: list[str], rows: int | None, path: Path) -> Iterator[list[str]]:
    """Groups of columns to read together, since the library makes an object of every cell."""
    cells = rows * len(names) if rows and rows > 0 else path.stat().st_size // 8
    passes = min(cells // _PASS_CELLS + 1, _MOST_PASSES)
    size = max(-(-len(names) // passes), 1)
    return (names[start : start + size] for start in range(0, len(names), size))


def _column(name: str, cells: Sequence[Any], single_precision: bool) -> Column:
    positions: dict[Any, int] = {None: 0}
    index = np.fromiter(
        (positions.setdefault(cell, len(positions)) if cell == cell else 0 for cell in cells),
        np.uint32,
    )
    texts = [
        cell_text(np.float32(value) if single_precision and isinstance(value, float) else value)
        for value in positions
    ]
    dated = any(isinstance(value, TIME_TYPES) for value in positions)
    return make_column(name, texts, index, dated=dated)


def _catalog(path: Path) -> Path | None:
    """The catalog named like the data, else SAS's default one, else the only one."""
    found = {p.stem.lower(): p for p in path.parent.iterdir() if p.suffix.lower() == ".sas7bcat"}
    only = next(iter(found.values())) if len(found) == 1 else None
    return found.get(path.stem.lower()) or found.get("formats") or only


def _by_variable(formats: Labels, format_of: Mapping[str, str | None]) -> Labels:
    """Match formats to variables, whose format may carry a width, as in `SEXF8.`."""
    by_name = {name.upper(): labels for name, labels in formats.items()}
    return {
        variable: by_name.get((name or "").upper().rstrip("0123456789."), {})
        for variable, name in format_of.items()
    }
