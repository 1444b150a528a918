"""Parse the rows below the header of delimited text into columns, with Arrow."""

import csv
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fedcd.data.reading.columns import MANY, from_arrow, measurement_from_arrow
from fedcd.data.reading.grid import Body
from fedcd.data.reading.header import Header, Record
from fedcd.data.reading.numbers import DecimalMarks, is_whole
from fedcd.data.reading.table import Column
from fedcd.study.arrays import Ints
from fedcd.study.machine import cores

_MEMORY_A_BYTE = 3
_BLOCK_BYTES = 1 << 23
"""Arrow parses this much at a time, and no row may be longer."""


class Parsed(NamedTuple):
    cells: list[Any]
    """An Arrow array of strings for each column."""
    lines: Ints
    odd: list[Record]


def parse_rows(text: memoryview, delimiter: str, header: Header, breaks: Sequence[int]) -> Parsed:
    """`text` starts at the first row. `breaks` are the lines that end inside a quoted cell."""
    import pyarrow

    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = next(csv.reader([row.text], delimiter=delimiter))
        return "skip"

    # Arrow ends the process if it runs out of memory, where this raises MemoryError.
    np.empty(_MEMORY_A_BYTE * len(text), np.uint8)
    cells = None
    if not breaks:
        with suppress(pyarrow.ArrowInvalid):
            cells = _parse(text, delimiter, header.width, None)
    cells = cells or _parse(text, delimiter, header.width, set_aside)
    lines = _first_lines(header.first_row, len(cells[0]) + len(odd), breaks)
    padded = [row for row, fields in odd.items() if header.fits(fields)]
    in_order = np.concatenate((np.delete(lines, list(odd)), lines[padded]))
    if padded:
        cells = _append(cells, [odd.pop(row) for row in padded])
    return Parsed(cells, in_order, [(int(lines[row]), fields) for row, fields in odd.items()])


def build_columns(parsed: Parsed, header: Header, marks: DecimalMarks) -> Body:
    """It empties `parsed`, so that each column's text is freed as soon as it has been used."""
    import pyarrow

    names, cells = [*header.names, *[""] * header.width], parsed.cells

    def build(place: int) -> Column:
        own, cells[place] = cells[place], None
        return _column(names[place], own, marks)

    with ThreadPoolExecutor(cores()) as pool:
        columns = list(pool.map(build, range(header.width)))
    pyarrow.default_memory_pool().release_unused()
    return Body(columns, parsed.lines, parsed.odd)


def _parse(
    text: memoryview | bytes, delimiter: str, width: int, on_odd_row: Callable[[Any], str] | None
) -> list[Any]:
    """Without `on_odd_row`, each line must be one whole row, and all cores parse at once."""
    import pyarrow
    from pyarrow import csv as arrow_csv

    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pyarrow.BufferReader(text),
        # With threads, Arrow does not know the number of a row that it sets aside.
        arrow_csv.ReadOptions(
            column_names=names, use_threads=not on_odd_row, block_size=_BLOCK_BYTES
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=bool(on_odd_row),
            ignore_empty_lines=False,
            invalid_row_handler=on_odd_row,
        ),
        # What a cell means is for the study to say, so all stay text.
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pyarrow.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return list(table.columns)


def _append(cells: list[Any], rows: list[list[str]]) -> list[Any]:
    """The columns with these rows below them, each padded or cut to fit."""
    import pyarrow

    text, width = io.StringIO(), len(cells)
    csv.writer(text).writerows((row + [""] * width)[:width] for row in rows)
    below = _parse(text.getvalue().encode(), ",", width, lambda _row: "error")
    return [pyarrow.chunked_array(a.chunks + b.chunks) for a, b in zip(cells, below, strict=True)]


def _first_lines(first: int, rows: int, breaks: Sequence[int]) -> Ints:
    """The line on which each row starts."""
    continued = [line + 1 - first for line in breaks if line >= first]
    return np.delete(np.arange(first, first + rows + len(continued), dtype=np.int64), continued)


def _column(name: str, cells: Any, marks: DecimalMarks) -> Column:
    sample = cells.drop_null()[: 2 * MANY].unique()
    if len(sample) >= MANY:
        texts = sample.to_pylist()
        if is_whole(texts):
            return measurement_from_arrow(name, cells, None)
        if mark := marks.of(texts):
            return measurement_from_arrow(name, cells, mark)
    return from_arrow(name, cells)
