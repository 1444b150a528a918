"""Rewrite decimal commas and thousands separators as plain numbers."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fedcd.data.reading.columns import respell
from fedcd.data.reading.messages import named_columns, setting
from fedcd.data.reading.noise import without_noise
from fedcd.data.reading.table import Column, PackedValues, Table
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.text import listing


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = (
        rf"[1-9]\d{{0,2}}(?P<group>[{group} '\u2019\xa0\u202f\u2009])\d{{3}}(?:(?P=group)\d{{3}})*"
    )
    if group == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    return re.compile(
        rf"(?P<sign>[+\-\u2212]?)(?P<whole>{grouped}|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<power>[eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_NOT_DIGIT = re.compile(r"\D")
_PLAIN_FRACTION = re.compile(r"-?\d+\.(\d\d?|\d{4,})|-?0\.\d+", re.ASCII)
_LIST_OF_CODES = re.compile(r"\d+(,\d+){2,}")
_FEW_WORDS = 12
"""A column of numbers may hold this many different words, such as `<5` or `not done`."""
_NUMBERS_PER_LIST = 10
"""With more lists such as `1,2,3` than one to so many numbers, `1,2` is a list too."""


def _read(text: str, mark: str) -> str | None:
    """The plain spelling of `text`, if it is a number whose decimal mark is `mark`."""
    match = _PATTERNS[mark].fullmatch(text)
    if match is None:
        return None
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    sign = match["sign"].replace("\u2212", "-")
    return sign + _NOT_DIGIT.sub("", match["whole"]) + fraction + (match["power"] or "")


@dataclass
class _Spellings:
    """What a column's values say about its decimal mark. Values are given by position."""

    marks: set[str] = field(default_factory=set)
    certain: dict[int, str] = field(default_factory=dict)
    """The plain spelling of each value that needs one, and has only one."""
    ambiguous: list[int] = field(default_factory=list)
    """Values such as `1,234`, which are a number under either mark."""


def _examine(texts: Sequence[str], decimal: str | None, exact: Container[str]) -> _Spellings:
    found = _Spellings()
    words = lists = 0
    for position, text in enumerate(texts):
        if not text or text.isdigit() or text in exact:
            continue
        if _PLAIN_FRACTION.fullmatch(text):
            found.marks.add(".")
            continue
        point, comma = _read(text, "."), _read(text, ",")
        if point and comma and point != comma:
            found.ambiguous.append(position)
        elif plain := point or (comma if decimal != "." else None):
            if point != comma:
                found.marks.add("." if point else ",")
            if plain != text:
                found.certain[position] = plain
        else:
            words += 1
            lists += bool(_LIST_OF_CODES.fullmatch(text))
    is_text = words > max(_FEW_WORDS, len(texts) / 2)
    is_list = lists * _NUMBERS_PER_LIST > len(found.certain) + len(found.ambiguous)
    return _Spellings() if is_text or is_list else found


@dataclass(frozen=True)
class DecimalMarks:
    """What is known of a file's decimal mark before its values are seen."""

    stated: str | None
    point_is_usual: bool = True
    """Whether 1.234 is a fraction unless something objects."""
    cell_by_cell: bool = False

    @classmethod
    def given(cls, options: FileOptions, point_is_usual: bool = True) -> Self:
        return cls(options.decimal, point_is_usual, options.cell_by_cell)

    def alone(self, text: str) -> str:
        """A cell's plain spelling, whatever the others hold. One that is left in doubt is empty."""
        point, comma = _read(text, "."), _read(text, ",")
        if point and comma and point != comma:
            mark = self.stated or ("." if self.point_is_usual and "," not in text else "")
            return {".": point, ",": comma, "": ""}[mark]
        return point or (comma if self.stated != "." else None) or text

    def of(self, sample: Sequence[str]) -> str | None:
        """The mark of a column of numbers, if a sample of it leaves no doubt."""
        if self.cell_by_cell:
            return None
        found = _examine(sample, self.stated, ())
        if found.ambiguous and not found.marks:
            return self.stated or ("." if self.point_is_usual else None)
        marks = found.marks | {self.stated} if found.marks and self.stated else found.marks
        return min(marks) if len(marks) == 1 else None


def is_whole(sample: Sequence[str]) -> bool:
    """Whether nearly all are whole numbers. A leading zero marks a code, which stays text."""
    return sum(not text.isdigit() or text < "1" for text in sample) <= _FEW_WORDS


def plain_numbers(
    table: Table, known: DecimalMarks, *, unit: str, typed: bool = False, exact: Container[str] = ()
) -> Table:
    """Respell each column's numbers, by the option, the column's evidence or else the file's.

    In a `typed` table only columns that hold a comma are text to be respelled. Values in `exact`
    were stored as numbers.
    """
    if known.cell_by_cell:
        read_alone = (_read_alone(column, known, typed, exact) for column in table.columns)
        return replace(table, columns=tuple(read_alone))
    examined, changed = [], []
    for column in table.columns:
        skip = column.dated or column.codes or (typed and not any("," in v for v in column.texts))
        examined.append(_examine(() if skip else column.texts, known.stated, exact))
        if isinstance(column.values, PackedValues) and (mark := column.values.decimal_mark):
            examined[-1].marks.add(mark)
            changed += [column.name] * (mark == ",")
    file_marks = set().union(*(found.marks for found in examined))
    columns, unsettled, examples = [], [], []
    for column, found in zip(table.columns, examined, strict=True):
        marks = {known.stated} if known.stated else found.marks or file_marks
        doubtful = [column.values[position] for position in found.ambiguous]
        if not marks and known.point_is_usual and not any("," in text for text in doubtful):
            marks = {"."}
        if doubtful and len(marks) != 1:
            line = table.lines[np.argmax(column.index == found.ambiguous[0])]
            unsettled.append(f"column {column.name!r} ({unit} {line})")
            examples.append(repr(doubtful[0]))
            continue
        spellings = dict(found.certain)
        for position, text in zip(found.ambiguous, doubtful, strict=True):
            if (plain := _read(text, min(marks))) and plain != text:
                spellings[position] = plain
        if spellings:
            changed.append(column.name)
            column = respell(column, [spellings.get(*item) for item in enumerate(column.texts)])
        columns.append(without_noise(column))
    if unsettled:
        remedy = setting('decimal = ","', 'decimal = "."')
        raise InputError(
            f"{table.origin}: in {listing(unsettled)}, a mark before three digits could be a "
            f"decimal mark or a thousands separator. To say which is the decimal mark, {remedy}.",
            private=f"The values are {listing(examples)}.",
        )
    if changed := list(dict.fromkeys(changed)):
        text = "read numbers with decimal commas or thousands separators in "
        table = table.with_notice("decimal-marks", f"{text}{named_columns(changed)}.", *changed)
    return replace(table, columns=tuple(columns))


def _read_alone(column: Column, known: DecimalMarks, typed: bool, exact: Container[str]) -> Column:
    if column.dated or column.codes:
        return column
    texts = [
        text if text in exact or (typed and "," not in text) else known.alone(text)
        for text in column.values
    ]
    return without_noise(respell(replace(column, values=texts), texts))
