"""Weigh whether a row names the columns or is one more row of data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedcd.reading.cells import is_numeral

MISSING = frozenset({"", "na", "n/a", "nan", "null", "?", "."})
MOSTLY = 0.8
"""The share of a column that decides its kind. The rest may be slips or codes for missing."""

_ANSWERS = frozenset({"yes", "no", "true", "false"})
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b.*|\d\d?:\d\d.*")
_DIGIT = re.compile(r"\d")


def shape(text: str) -> str:
    """The text with every digit alike, so that P001 and P002 compare equal."""
    return _DIGIT.sub("0", text)


@dataclass
class Evidence:
    """Counts of a row's cells, by how each compares with the cells below it."""

    over_numbers: int = 0
    """Words above a column of numbers."""
    over_levels: int = 0
    """Words that never recur in a column whose other values do."""
    recurring: int = 0
    """Words that are also values of their column, or that are answers such as yes."""
    values: int = 0
    """Numbers, dates, identifiers and missing codes."""

    @property
    def for_names(self) -> int:
        return 2 * self.over_numbers + self.over_levels

    @property
    def for_data(self) -> int:
        return 2 * self.values + self.recurring


def compare_with_rows_below(row: Sequence[str], below: Sequence[Sequence[str]]) -> Evidence:
    """All cells must already be stripped and case-folded."""
    evidence = Evidence()
    for position, cell in enumerate(row):
        if not cell:
            continue
        column = Counter(fields[position] for fields in below if position < len(fields))
        counts = {text: count for text, count in column.items() if text not in MISSING}
        total = sum(counts.values())
        if is_numeral(cell) or _DATE.fullmatch(cell) or _is_identifier(cell, counts):
            evidence.values += 1
        elif cell in column:
            # NA is also sodium, so a missing code counts only where it recurs.
            evidence.recurring += 1
        elif cell in MISSING or cell[0] in "<>":
            continue
        elif sum(n for text, n in counts.items() if is_numeral(text)) > MOSTLY * total:
            evidence.over_numbers += 1
        elif cell in _ANSWERS:
            evidence.recurring += 1
        elif sum(n for n in counts.values() if n > 1) > MOSTLY * total:
            evidence.over_levels += 1
    return evidence


def _is_identifier(cell: str, counts: dict[str, int]) -> bool:
    pattern = shape(cell)
    return pattern.count("0") > 1 and sum(shape(text) == pattern for text in counts) * 2 > len(
        counts
    )
