"""Make a table of the cells below the header of a text file or sheet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.assembly import named_only
from fedcd.data.reading.header import Header, Record, is_blank
from fedcd.data.reading.messages import places, setting
from fedcd.data.reading.strays import is_closing_remark, without_strays
from fedcd.data.reading.table import Column, Table
from fedcd.study.arrays import Ints
from fedcd.study.errors import InputError


class Body(NamedTuple):
    columns: list[Column]
    lines: Ints
    """The line of each row. They need not be in order."""
    odd: list[Record]
    """The records that have too few or too many fields to be rows."""


def assemble(header: Header, body: Body, origin: str, unit: str) -> Table:
    """The table of the rows that hold data. Every record that is skipped is reported."""
    empty = _empty_rows(body.columns, len(body.lines))
    blank = [*header.blank_lines, *body.lines[empty].tolist()]
    blank = sorted(blank + [line for line, fields in body.odd if is_blank(fields)])
    remarks, ragged = _remarks_and_ragged(body.odd, int(body.lines[~empty].max(initial=0)), header)
    beyond_names = ~_empty_rows(body.columns[len(header.names) :], len(body.lines))
    if ragged := sorted(ragged + body.lines[beyond_names].tolist()):
        remedy = setting("delimiter", "header_row" if header.line else "columns")
        raise InputError(
            f"{origin}: each row should have {header.named} fields, but there are too many or too "
            f"few on {places(unit, ragged)}. Quote cells that hold the delimiter, and remove "
            f"notes and totals. If the layout was misread, {remedy}."
        )
    if empty.all():
        raise InputError(f"{origin} has a header but no rows of data.")
    where = f"{unit} {header.line}" if header.line else ""
    table = Table(origin, tuple(body.columns), body.lines, header.doubts, header=where)
    if empty.any() or (np.diff(body.lines) < 0).any():
        order = np.argsort(body.lines)
        table = table.take(order[~empty[order]])
    for code, lines, why in (
        ("titles-skipped", header.title_lines, "above the header"),
        ("descriptions-skipped", header.description_lines, "where Qualtrics describes the columns"),
        ("blank-lines-skipped", blank, "with nothing in any cell"),
        ("footer-skipped", remarks, "taken for a footer"),
    ):
        if lines:
            table = table.with_notice(code, f"skipped {places(unit, lines)}, {why}.")
    return without_strays(named_only(table), unit, blank)


def _empty_rows(columns: list[Column], rows: int) -> NDArray[np.bool_]:
    empty = np.ones(rows, bool)
    for column in columns:
        if empty.any():
            empty &= column.rows_where([not text for text in column.texts])
    return empty


def _remarks_and_ragged(
    odd: list[Record], last_row: int, header: Header
) -> tuple[list[int], list[int]]:
    """The lines of the odd records that close the file as a footer, and those of the others."""
    remarks: list[int] = []
    ragged: list[int] = []
    for line, fields in odd:
        if is_blank(fields):
            continue
        follows_ragged = bool(ragged) and ragged[-1] > last_row
        set_apart = 0 < last_row < line - 1 and not follows_ragged
        may_close = line > last_row and len(fields) < len(header.names)
        (remarks if may_close and is_closing_remark(fields, set_apart) else ragged).append(line)
    return remarks, ragged
