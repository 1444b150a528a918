"""Make a table of the records of a text file or sheet."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.file_options import FileOptions
from fedcd.reading.assembly import named_only
from fedcd.reading.cells import strip
from fedcd.reading.columns import ColumnBuilder
from fedcd.reading.header import Record, find_header, usual_width
from fedcd.reading.messages import places, setting
from fedcd.reading.strays import is_closing_remark, without_strays
from fedcd.reading.table import Table

_HEAD_RECORDS = 300
_HEAD_CELLS = 200_000
_CHUNK_CELLS = 20_000
_CHUNK_ROWS = 100


def read_grid(records: Iterator[Record], options: FileOptions, origin: str, *, unit: str) -> Table:
    """Find the header, collect the rows below it, and report every record that is skipped."""
    blank: list[int] = []
    filled = _filled(records, blank)
    head = _head(filled, options.header_row or 1)
    if not head:
        raise InputError(f"{origin} is empty.")
    header = find_header(head, options, origin, unit)
    body = _Body(header.names, usual_width([fields for _, fields in head]))
    body.collect(chain(head[header.start :], filled))
    if body.ragged:
        remedy = setting("delimiter", "header_row" if options.columns is None else "columns")
        raise InputError(
            f"{origin}: each row should have {body.named} fields, but there are too many or too "
            f"few on {places(unit, body.ragged)}. Quote cells that hold the delimiter, and remove "
            f"notes and totals. If the layout was misread, {remedy}."
        )
    if not body.lines:
        raise InputError(f"{origin} has a header but no rows of data.")
    skipped = {
        "above the header": [line for line, _ in head[: header.titles]],
        "with nothing in any cell": blank,
        "taken for a footer": body.remarks,
    }
    notices = [f"{origin}: skipped {places(unit, at)}, {why}." for why, at in skipped.items() if at]
    columns = tuple(map(ColumnBuilder.build, body.builders, header.names))
    table = Table(origin, columns, np.array(body.lines, dtype=np.int64), tuple(notices))
    return without_strays(named_only(table), unit, blank)


def _filled(records: Iterable[Record], blank: list[int]) -> Iterator[Record]:
    for record in records:
        if strip("".join(record[1])):
            yield record
        else:
            blank.append(record[0])


def _head(records: Iterator[Record], first: int) -> list[Record]:
    head = []
    rows = cells = 0
    for line, fields in records:
        head.append((line, fields))
        if line >= first:
            rows += 1
            cells += len(fields)
        if rows >= _HEAD_RECORDS or cells >= _HEAD_CELLS:
            break
    return head


class _Body:
    """The rows below the header, gathered column by column."""

    def __init__(self, names: list[str], usual: int) -> None:
        self.builders = [ColumnBuilder() for _ in names]
        self.named = max((at for at, name in enumerate(names, 1) if name), default=0)
        self.lines = array("q")
        self.ragged: list[int] = []
        self.remarks: list[int] = []
        self._usual = usual

    def collect(self, records: Iterable[Record]) -> None:
        width = len(self.builders)
        size = max(_CHUNK_ROWS, _CHUNK_CELLS // max(width, 1))
        chunk: list[list[str]] = []
        previous = 0
        for line, fields in records:
            if len(fields) == width or self._differs_by_padding(fields):
                chunk.append(fields if len(fields) == width else (fields + [""] * width)[:width])
                self.lines.append(line)
                previous = line
                if len(chunk) == size:
                    self._flush(chunk)
            elif len(fields) < width and is_closing_remark(fields, self._set_apart(line, previous)):
                self.remarks.append(line)
            else:
                self.ragged.append(line)
        self._flush(chunk)
        self.ragged = sorted(self.ragged + [line for line in self.remarks if line < previous])

    def _set_apart(self, line: int, previous: int) -> bool:
        """Whether a blank line or another remark lies between this line and the last row."""
        follows_ragged = bool(self.ragged) and self.ragged[-1] > previous
        return 0 < previous < line - 1 and not follows_ragged

    def _differs_by_padding(self, fields: list[str]) -> bool:
        # A lone row with an extra empty field may have been shifted by an unquoted delimiter.
        expected = len(fields) == self._usual or len(fields) < len(self.builders)
        extra = strip("".join(fields[len(self.builders) :]))
        return expected and len(fields) >= self.named and not extra

    def _flush(self, chunk: list[list[str]]) -> None:
        for builder, cells in zip(self.builders, zip(*chunk, strict=True), strict=False):
            builder.add(cells)
        chunk.clear()
