"""The checks that make a table of any format's columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedcd.data.reading.cells import strip
from fedcd.data.reading.messages import places
from fedcd.data.reading.numbers import DecimalMarks, plain_numbers
from fedcd.data.reading.table import Column, Table
from fedcd.study import limits
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.notices import Notice
from fedcd.study.text import listing, name_key

_PLACEHOLDER = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")


def check_width(width: int, origin: str) -> None:
    if width > limits.MAX_COLUMNS:
        raise InputError(
            f"{origin} has {width:,} columns, and the limit is {limits.MAX_COLUMNS:,}. "
            "Export only the columns that the study needs."
        )


def check_names(names: Sequence[str], origin: str, *, where: str = "", quote: bool = True) -> None:
    """Refuse too many or duplicate names. Without `quote`, the names stay private.

    A file's own duplicates are refused only later, once the study has excluded what it will.
    """
    check_width(len(names), origin)
    positions = defaultdict(list)
    for position, name in enumerate(map(strip, names), 1):
        if not _PLACEHOLDER.fullmatch(name):
            positions[name_key(name)].append(position)
    clashes = [group for group in positions.values() if len(group) > 1]
    if clashes:
        hidden = listing(f"({places('column', group)})" for group in clashes)
        shown = listing(f"{names[group[0] - 1]!r} ({places('column', group)})" for group in clashes)
        raise InputError(
            f"{origin}{where} has duplicate column names, ignoring case and padding: "
            f"{shown if quote else hidden}. Rename or remove the duplicates.",
            private="" if quote else shown,
        )


def named_only(table: Table) -> Table:
    """Leave out the columns without a name, and refuse a table that holds nothing."""
    if not table.rows:
        raise InputError(f"{table.origin} has no rows of data.")
    named, unnamed = [], []
    for position, column in enumerate(table.columns, 1):
        if not _PLACEHOLDER.fullmatch(name := strip(column.name)):
            named.append(replace(column, name=name, position=position))
        elif any(column.values):
            unnamed.append(position)
    if not named:
        raise InputError(f"{table.origin} has no column with a name.")
    if unnamed:
        text = f"left out {places('column', unnamed)}, with data but no name, as a row index has."
        table = table.with_notice("unnamed-columns", text)
    return replace(table, columns=tuple(named))


def typed_table(
    columns: Sequence[Column], options: FileOptions, origin: str, notices: Sequence[Notice] = ()
) -> Table:
    """The table of a source that stores its own names and types, and so has no layout to find."""
    rows = len(columns[0].index) if columns else 0
    lines = np.arange(1, rows + 1, dtype=np.int64)
    table = named_only(Table(origin, tuple(columns), lines, tuple(notices)))
    return plain_numbers(table, DecimalMarks.given(options), unit="row", typed=True)
