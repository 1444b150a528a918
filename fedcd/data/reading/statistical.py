"""Read SPSS, Stata and SAS files, with their value labels and declared missing values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedcd.data.reading.assembly import check_width, typed_table
from fedcd.data.reading.cells import cell_text, strip
from fedcd.data.reading.columns import from_numbers, from_texts
from fedcd.data.reading.dates import format_name, with_dates
from fedcd.data.reading.labels import is_measurement, labelled, labels_in_use
from fedcd.data.reading.libraries import reading, require
from fedcd.data.reading.messages import NAME_THE_ENCODING, named_columns
from fedcd.data.reading.table import Table
from fedcd.study.file_options import FileOptions
from fedcd.study.notices import note

_MAKERS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}
_REMEDY = f"Export it again or, if its text is in an unusual encoding, {NAME_THE_ENCODING}."
_PASS_CELLS = 4_000_000
"""About 130 MB of Python floats."""
_MOST_PASSES = 12
"""Each pass reads the whole file again."""

Labels = Mapping[str, Mapping[object, object]]


def read_statistical(path: Path, kind: str, options: FileOptions, origin: str) -> Table:
    pyreadstat, maker = require("pyreadstat", origin), _MAKERS[kind]
    encoding = {"encoding": options.encoding} if options.encoding and kind != "por" else {}
    # Unless asked to keep them, pyreadstat blanks the values that are declared missing. Its own
    # conversion of dates knows only some formats, and refuses a whole file for one far date.
    read = partial(getattr(pyreadstat, f"read_{kind}"), str(path), output_format="dict", **encoding)
    with reading(origin, f"a file from {maker}", _REMEDY):
        meta = read(metadataonly=True)[1]
        check_width(len(meta.column_names), origin)
        columns = []
        for names in _passes(meta.column_names, meta.number_rows, path):
            cells = read(usecols=names, disable_datetime_conversion=True)[0]
            for name in names:
                stored = meta.readstat_variable_types[name]
                if stored == "string":
                    columns.append(from_texts(name, map(cell_text, cells.pop(name))))
                    continue
                numbers = np.array(cells.pop(name), np.float32 if stored == "float" else float)
                display = meta.original_variable_types[name]
                columns.append(with_dates(from_numbers(name, numbers), maker, display))
    declared: Labels = meta.variable_value_labels
    notices = []
    if maker == "SAS" and (catalog := _catalog(path)):
        with reading(f"The .sas7bcat file beside {origin}", "a SAS format catalog", _REMEDY):
            formats = pyreadstat.read_sas7bcat(str(catalog), output_format="dict", **encoding)[1]
        declared = _by_variable(formats.value_labels, meta.original_variable_types)
        used = [name for name, labels in declared.items() if labels]
        text = (
            f"{origin}: took value labels for {named_columns(used)} from {catalog.name}."
            if used
            else f"{origin}: no column has a format of {catalog.name}, so it gave no labels."
        )
        notices.append(note("format-catalog", text, *used))
    measurements = []
    for position, column in enumerate(columns):
        code_book = declared.get(column.name, {})
        codes = tuple(strip(cell_text(code)) for code in code_book)
        in_use = replace(column, values=codes) if options.cell_by_cell else column
        if not (labels := labels_in_use(in_use, code_book)):
            continue
        if is_measurement(in_use, labels):
            measurements.append(column.name)
        else:
            columns[position] = labelled(column, labels)
    if measurements:
        text = (
            f"{origin}: kept the numbers in {named_columns(measurements)}, where few values "
            "have a label. If a labelled value means missing, declare it as a missing code."
        )
        notices.append(note("labels-not-used", text, *measurements))
    return typed_table(columns, options, origin, notices)


def _passes(names: list[str], rows: int | None, path: Path) -> Iterator[list[str]]:
    """Groups of columns to read together, since the library makes an object of every cell."""
    cells = rows * len(names) if rows and rows > 0 else path.stat().st_size // 8
    passes = min(cells // _PASS_CELLS + 1, _MOST_PASSES)
    size = max(-(-len(names) // passes), 1)
    return (names[start : start + size] for start in range(0, len(names), size))


def _catalog(path: Path) -> Path | None:
    """The catalog named like the data, else SAS's default one, else the only one."""
    found = {p.stem.lower(): p for p in path.parent.iterdir() if p.suffix.lower() == ".sas7bcat"}
    only = next(iter(found.values())) if len(found) == 1 else None
    return found.get(path.stem.lower()) or found.get("formats") or only


def _by_variable(formats: Labels, format_of: Mapping[str, str | None]) -> Labels:
    by_name = {format_name(name): labels for name, labels in formats.items()}
    return {variable: by_name.get(format_name(name), {}) for variable, name in format_of.items()}
