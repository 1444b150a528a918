"""Read a sheet of an Excel or OpenDocument workbook."""

from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from fedcd.data.reading.assembly import check_width
from fedcd.data.reading.cells import TIME_TYPES, cell_text
from fedcd.data.reading.columns import from_texts
from fedcd.data.reading.formulas import check_formulas
from fedcd.data.reading.grid import Body, assemble
from fedcd.data.reading.header import Header, Record, find_header
from fedcd.data.reading.libraries import reading, require
from fedcd.data.reading.messages import setting
from fedcd.data.reading.numbers import DecimalMarks, plain_numbers
from fedcd.data.reading.table import Column, Table
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.text import name_key, quoted


def read_workbook(path: Path, options: FileOptions, origin: str) -> Table:
    calamine = require("python_calamine", origin)
    # Given a path, calamine would trust the extension.
    with path.open("rb") as file, reading(origin, "a workbook"):
        sheet = _choose(calamine.CalamineWorkbook.from_filelike(file), options.sheet, origin)
        if sheet.start is None:
            raise InputError(f"{origin}: the sheet is empty.")
        check_width(sheet.width, origin)
        check_formulas(path, sheet.name, origin)
        cells = _Cells(sheet, margin=options.columns is None)
        records = cells.records()
    header = find_header(records, options, origin, "row")
    cells.check_merged_names(header, origin)
    rows = [fields for line, fields in records if line >= header.first_row]
    names = chain(header.names, repeat(""))
    columns = [cells.mark_dates(each) for each in map(from_texts, names, zip(*rows, strict=True))]
    body = Body(columns, np.arange(len(rows), dtype=np.int64) + header.first_row, [])
    if header.named > len(columns):
        body = Body([], body.lines[:0], records[-len(rows) :])
    table = assemble(header, body, origin, "row")
    return plain_numbers(table, DecimalMarks.given(options), unit="row", exact=cells.fractions)


def _choose(workbook: Any, wanted: str | None, origin: str) -> Any:
    names = [s.name for s in workbook.sheets_metadata if str(s.typ).endswith(".WorkSheet")]
    private = f"Its sheets are {quoted(names, 30)}."
    if wanted is not None:
        for name in names:
            if name_key(name) == name_key(wanted):
                return workbook.get_sheet_by_name(name)
        raise InputError(
            f"{origin} has no sheet {wanted!r}. Correct `sheet` under [file] in the study file.",
            private=private,
        )
    filled = [s for s in map(workbook.get_sheet_by_name, names) if s.start is not None]
    if not filled:
        raise InputError(f"{origin} is empty.")
    if len(filled) > 1:
        remedy = setting('sheet = "NAME"')
        raise InputError(
            f"{origin} has {len(filled)} sheets with data. To choose one, {remedy}.",
            private=private,
        )
    return filled[0]


class _Cells:
    """A sheet's cells as text, with a record of which were stored as dates or fractions."""

    def __init__(self, sheet: Any, *, margin: bool) -> None:
        self.fractions: set[str] = set()
        self._dates: set[str] = set()
        self._sheet = sheet
        # With the empty margin, columns count from A as their owner's do.
        self._first_column = 0 if margin else sheet.start[1]
        self._merged = sheet.merged_cell_ranges or ()

    def records(self) -> list[Record]:
        """Rows from the top. A cell that is merged down over several rows holds for each."""
        width, margin = self._sheet.width, [""] * (self._sheet.start[1] - self._first_column)
        rows = [margin + list(map(self._text, row[-width:])) for row in self._sheet.iter_rows()]
        for (top, left), (bottom, _) in self._merged:
            if 0 <= (column := left - self._first_column) < len(margin) + width:
                for row in rows[top + 1 : bottom + 1]:
                    row[column] = rows[top][column]
        return list(enumerate(rows, 1))

    def check_merged_names(self, header: Header, origin: str) -> None:
        for (top, left), (bottom, right) in self._merged:
            names = header.names[left - self._first_column : right - self._first_column + 1]
            if top < (header.line or 0) <= bottom + 1 and any(names) and not all(names):
                raise InputError(
                    f"{origin}, row {header.line}: one name is merged over the columns {left + 1} "
                    f"to {right + 1}. Give each column a name of its own."
                )

    def mark_dates(self, column: Column) -> Column:
        dates = sum(value in self._dates for value in column.values)
        return replace(column, dated=dates * 2 >= max(sum(map(bool, column.values)), 1))

    def _text(self, value: object) -> str:
        if isinstance(value, float) and not value.is_integer():
            # A spreadsheet shows 15 digits, and its formulas leave noise beyond them.
            text = cell_text(float(f"{value:.15g}"))
            self.fractions.add(text)
            return text
        text = cell_text(value)
        if isinstance(value, TIME_TYPES):
            self._dates.add(text)
        return text
