"""Read a delimited text file."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from fedcd.data.reading.dialect import announced_delimiter, find_delimiter
from fedcd.data.reading.formats import unpacked
from fedcd.data.reading.grid import assemble
from fedcd.data.reading.header import HEAD_ROWS, Record, find_header
from fedcd.data.reading.libraries import reading
from fedcd.data.reading.messages import NAME_THE_ENCODING, setting
from fedcd.data.reading.numbers import DecimalMarks, plain_numbers
from fedcd.data.reading.parsing import build_columns, parse_rows
from fedcd.data.reading.quotes import check_quotes
from fedcd.data.reading.table import Table
from fedcd.study.decoding import decode
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.notices import Notice

_SAMPLE_BYTES = 1 << 22
_NO_DELIMITER = "\x1f"
"""A control character, which splits no line of a file that has one column."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_MOST_CONTROL = 0.01
"""Text with a larger share of control characters is a binary file."""
_DOCUMENT = re.compile(
    r'\s*(<[?!]|<(html|table|meta|head|body|div)\b|\[?\s*\{\s*"|\[\s*\[|%PDF|\{\\rtf)',
    re.IGNORECASE,
)
_ALIGNMENT = re.compile(rb'("[^"]*")|^ +| +$| (?= )', re.MULTILINE)


def read_delimited(path: Path, options: FileOptions, origin: str) -> Table:
    data, notices = _as_utf8(path, options, origin)
    sample = _sample(data, origin)
    announced = announced_delimiter(sample[0])
    # Titles are prose, whose quotes need not pair, so parsing starts below those that are known.
    first = options.header_row or (2 if announced else 1)
    delimiter = options.delimiter or announced
    if delimiter is None and len(options.columns or ()) != 1:
        delimiter = find_delimiter(sample[first - 1 :], origin)
    delimiter = delimiter or _NO_DELIMITER
    titles = [
        (line, title.split(delimiter))
        for line, title in enumerate(sample[: first - 1], 1)
        if not (announced and line == 1)
    ]
    data = data[_offset(data, first - 1) :]
    if delimiter == " ":
        data = _ALIGNMENT.sub(rb"\1", data)
    data, breaks = check_quotes(data, delimiter, first, origin)
    marks = DecimalMarks.given(options, point_is_usual=delimiter != ";")
    with reading(origin, "delimited text", "Check that no cell is longer than 100,000 characters."):
        header = find_header(
            chain(titles, _records(data, delimiter, first)), options, origin, "line"
        )
        rows = memoryview(data)[_offset(data, header.first_row - first) :]
        # A comma in any cell could be a decimal mark, which only the whole file can settle.
        early = replace(marks, point_is_usual=marks.point_is_usual and not header.commas_below)
        parsed = parse_rows(rows, delimiter, header, breaks)
        del data, rows  # The file, its cells and their columns need not all be in memory at once.
        body = build_columns(parsed, header, early)
    table = plain_numbers(assemble(header, body, origin, "line"), marks, unit="line")
    return replace(table, notices=(*notices, *table.notices))


def _as_utf8(path: Path, options: FileOptions, origin: str) -> tuple[bytes, tuple[Notice, ...]]:
    """The text with a line feed after each line, and a notice if the file was not UTF-8."""
    declared = _declared_encoding(options, origin)
    data = unpacked(path, origin)
    decoded = decode(data, declared)
    if declared and decoded.encoding != declared and not decoded.marked:
        raise InputError(
            f"{origin} is not valid {declared} text. Save it as UTF-8, or {NAME_THE_ENCODING}."
        )
    if not decoded.whole:
        raise InputError(
            f"{origin} is not a table of text in an encoding that fedcd knows. Save it as UTF-8, "
            f"or {NAME_THE_ENCODING}."
        )
    notices = () if decoded.encoding == declared else decoded.notices(origin, NAME_THE_ENCODING)
    # Files that were joined end to end keep each one's byte order mark.
    if decoded.encoding != "utf-8" or decoded.marked or "\ufeff" in decoded.text:
        data = decoded.text.replace("\ufeff", "").encode()
    del decoded  # It is as large as the file, and what follows makes another copy.
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n", notices


def _declared_encoding(options: FileOptions, origin: str) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"{origin}: the `encoding` {options.encoding!r} under [file] is unknown. "
            'Usual ones are "utf-8", "utf-16", "cp1252" and "cp1250".'
        ) from None
    return options.encoding and codecs.lookup(options.encoding).name


def _sample(data: bytes, origin: str) -> list[str]:
    """The first lines, if they can be those of a table."""
    lines = [line.decode() for line in islice(io.BytesIO(data), HEAD_ROWS)]
    text = "".join(lines)[:_SAMPLE_BYTES]
    if (
        _DOCUMENT.match(text)
        or len(_CONTROL.findall(text)) > _MOST_CONTROL * len(text)
        or 0 in data
    ):
        remedy = setting('encoding = "utf-16-le"')
        raise InputError(
            f"{origin} is damaged, or is not a table in a format that fedcd reads: delimited text, "
            "Excel, OpenDocument, Parquet, SPSS, Stata or SAS. Export it again in one of these. If "
            f"it is UTF-16 without a byte order mark, {remedy}."
        )
    return lines


def _offset(data: bytes, lines: int) -> int:
    """Where the text goes on after so many lines."""
    return sum(map(len, islice(io.BytesIO(data), lines)))


def _records(data: bytes, delimiter: str, first: int) -> Iterator[Record]:
    """Each record with the line where it starts. Only those that the header needs are read."""
    reader, line = csv.reader(map(bytes.decode, io.BytesIO(data)), delimiter=delimiter), first
    for fields in reader:
        yield line, fields
        line = first + reader.line_num
