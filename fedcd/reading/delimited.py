"""Stream the records of a delimited text file."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TextIO

from fedcd.core.decoding import decode
from fedcd.core.errors import InputError
from fedcd.core.file_options import FileOptions
from fedcd.reading.dialect import announced_delimiter, find_delimiter
from fedcd.reading.grid import read_grid
from fedcd.reading.header import Record
from fedcd.reading.messages import NAME_THE_ENCODING, places, setting
from fedcd.reading.numbers import plain_numbers
from fedcd.reading.table import Table

_SAMPLE_LINES = 300
_SAMPLE_CHARACTERS = 1 << 20
_UNMARKED_UTF16 = 'encoding = "utf-16-le"'
_NO_DELIMITER = "\x1f"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_DOCUMENT = re.compile(
    r'\s*(<[?!]|<(html|table|meta|head|body|div)\b|\[?\s*\{\s*"|\[\s*\[|%PDF|\{\\rtf)',
    re.IGNORECASE,
)


def read_delimited(path: Path, options: FileOptions, origin: str) -> Table:
    declared = _declared_encoding(options, origin)
    decoded = decode(path.read_bytes(), declared)
    if declared and decoded.encoding != declared and not decoded.marked:
        raise InputError(
            f"{origin} is not valid {declared} text. Save it as UTF-8, or {NAME_THE_ENCODING}."
        )
    table = _read(io.StringIO(decoded.text, newline=""), options, origin)
    notices = () if decoded.encoding == declared else decoded.notices(origin, NAME_THE_ENCODING)
    return replace(table, notices=(*notices, *table.notices))


def _declared_encoding(options: FileOptions, origin: str) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"{origin}: the `encoding` {options.encoding!r} under [file] is unknown. "
            'Usual ones are "utf-8", "utf-16", "cp1252" and "cp1250".'
        ) from None
    return options.encoding and codecs.lookup(options.encoding).name


def _read(file: TextIO, options: FileOptions, origin: str) -> Table:
    sample = _sample(file, origin)
    announced = announced_delimiter(sample[0]) if sample else None
    if announced:
        del sample[0]
    first = 2 if announced else 1
    body = sample[max((options.header_row or first) - first, 0) :]
    delimiter = options.delimiter or announced
    if delimiter is None and len(options.columns or ()) != 1:
        delimiter = find_delimiter(body, origin)
    records = _Records(chain(sample, file), delimiter or _NO_DELIMITER, first, options.header_row)
    try:
        table = read_grid(iter(records), options, origin, unit="line")
    except InputError as error:
        # Broken quotes are the likely cause of whatever else went wrong.
        raise (_quote_error(records.broken, origin) if records.broken else error) from None
    if records.broken:
        raise _quote_error(records.broken, origin)
    return plain_numbers(table, options.decimal, unit="line", point_is_usual=delimiter != ";")


def _sample(file: TextIO, origin: str) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in file:
        lines.append(line)
        size += len(line)
        if len(lines) >= _SAMPLE_LINES or size >= _SAMPLE_CHARACTERS:
            break
    text = "".join(lines)
    if _DOCUMENT.match(text) or len(_CONTROL.findall(text)) * 100 > len(text):
        raise InputError(
            f"{origin} is damaged, or is not a table in a format that fedcd reads: delimited text, "
            "Excel, OpenDocument, Parquet, SPSS, Stata or SAS. Export it again in one of these. If "
            f"it is UTF-16 without a byte order mark, {setting(_UNMARKED_UTF16)}."
        )
    return lines


class _Records:
    """Each record with the line where it starts. Lines with broken quotes are set aside."""

    def __init__(
        self, lines: Iterable[str], delimiter: str, first: int, header_row: int | None
    ) -> None:
        self.broken: list[int] = []
        self._lines = lines
        self._delimiter = delimiter
        self._first = first
        self._header_row = header_row or first

    def __iter__(self) -> Iterator[Record]:
        lines = self._unpadded()
        # Titles are prose, whose quotes need not pair.
        for number, title in zip(range(self._first, self._header_row), lines, strict=False):
            yield number, title.split(self._delimiter)
        start = line = max(self._first, self._header_row)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        while True:
            try:
                for fields in reader:
                    yield line, fields
                    line = start + reader.line_num
            except csv.Error:
                self.broken.append(line)
                line = start + reader.line_num
            else:
                return

    def _unpadded(self) -> Iterator[str]:
        """Remove spaces after a closing quote, which strict parsing would refuse."""
        delimiter = re.escape(self._delimiter)
        quoted = re.compile(rf'((?:^|{delimiter}) *+"(?:[^"]|"")*+") *(?={delimiter}|[\r\n]|$)')
        for line in self._lines:
            line = line.lstrip("\ufeff")
            yield quoted.sub(r"\1", line) if '" ' in line else line


def _quote_error(lines: list[int], origin: str) -> InputError:
    return InputError(
        f"{origin}, {places('line', lines)}: a quote is not closed at the end of its field, or "
        f"the field is longer than {csv.field_size_limit():,} characters. Close the quote, and "
        f"double any quote inside the field. To skip a title, {setting('header_row = NUMBER')}."
    )
