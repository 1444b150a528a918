"""Rewrite decimal commas and thousands separators as plain numbers."""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.text import listing
from fedcd.reading.columns import respell
from fedcd.reading.messages import places, setting
from fedcd.reading.table import Column, Table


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


def _read(text: str, mark: str) -> str | None:
    """The plain spelling of `text`, if it is a number whose decimal mark is `mark`."""
    match = _PATTERNS[mark].fullmatch(text)
    if match is None:
        return None
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    sign = match["sign"].replace("\u2212", "-")
    return sign + _NOT_DIGIT.sub("", match["whole"]) + fraction + (match["power"] or "")


@dataclass
class _Survey:
    """What a column's values say about its decimal mark. Values are given by position."""

    marks: set[str] = field(default_factory=set)
    certain: dict[int, str] = field(default_factory=dict)
    ambiguous: list[int] = field(default_factory=list)


def _survey(column: Column, decimal: str | None, exact: Container[str]) -> _Survey:
    survey = _Survey()
    words = lists = 0
    for position, text in enumerate(column.values):
        if not text or text.isdigit() or text in exact:
            continue
        if _PLAIN_FRACTION.fullmatch(text):
            survey.marks.add(".")
            continue
        point, comma = _read(text, "."), _read(text, ",")
        if point and comma and point != comma:
            survey.ambiguous.append(position)
        elif plain := point or (comma if decimal != "." else None):
            if point != comma:
                survey.marks.add("." if point else ",")
            if plain != text:
                survey.certain[position] = plain
        else:
            words += 1
            lists += bool(_LIST_OF_CODES.fullmatch(text))
    is_text = words > max(_FEW_WORDS, len(column.values) / 2)
    # Among answers such as 1,2,3 the value 1,2 is two codes.
    is_list = lists * 10 > len(survey.certain) + len(survey.ambiguous)
    return _Survey() if is_text or is_list else survey


def plain_numbers(
    table: Table,
    decimal: str | None,
    *,
    unit: str,
    typed: bool = False,
    exact: Container[str] = (),
    point_is_usual: bool = True,
) -> Table:
    """Respell each column's numbers, by the option, the column's evidence or else the file's.

    In a `typed` table only columns that hold a comma are text to be respelled. Values in `exact`
    were stored as numbers. With `point_is_usual`, 1.234 is a fraction unless something objects.
    """
    surveys = [
        _Survey()
        if column.dated or column.codes or (typed and not any("," in v for v in column.values))
        else _survey(column, decimal, exact)
        for column in table.columns
    ]
    file_marks = set().union(*(survey.marks for survey in surveys))
    columns, changed, unsettled, examples = [], [], [], []
    for column, survey in zip(table.columns, surveys, strict=True):
        marks = {decimal} if decimal else survey.marks or file_marks
        doubtful = [column.values[position] for position in survey.ambiguous]
        if not marks and point_is_usual and not any("," in text for text in doubtful):
            marks = {"."}
        if doubtful and len(marks) != 1:
            line = table.lines[np.argmax(column.index == survey.ambiguous[0])]
            unsettled.append(f"column {column.name!r} ({unit} {line})")
            examples.append(repr(doubtful[0]))
            continue
        spellings = dict(survey.certain)
        for position, text in zip(survey.ambiguous, doubtful, strict=True):
            if (plain := _read(text, min(marks))) and plain != text:
                spellings[position] = plain
        if spellings:
            changed.append(repr(column.name))
            column = respell(column, [spellings.get(*item) for item in enumerate(column.values)])
        columns.append(column)
    if unsettled:
        remedy = setting('decimal = ","', 'decimal = "."')
        raise InputError(
            f"{table.origin}: in {listing(unsettled)}, a mark before three digits could be a "
            f"decimal mark or a thousands separator. To say which is the decimal mark, {remedy}.",
            private=f"The values are {listing(examples)}.",
        )
    notices = table.notices
    if changed:
        notices += (
            f"{table.origin}: read numbers with decimal commas or thousands separators in "
            f"{places('column', changed)}.",
        )
    return replace(table, columns=tuple(columns), notices=notices)
