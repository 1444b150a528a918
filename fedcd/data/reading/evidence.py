"""Weigh whether a row names the columns or is one more row of data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedcd.data.reading.cells import is_numeral

MISSING = frozenset({"", "na", "n/a", "nan", "null", "?", ".", "*"})
MOSTLY = 0.8
"""The share of a column that decides its kind. The rest may be slips or codes for missing."""
_NEARLY_ALL = 0.9
_FEW_ROWS = 10
"""In fewer rows than this, a word that does not recur may well be a rare level."""
_WORDS_OF_A_SENTENCE = 4
"""The fewest words of prose that ends in a full stop. Without one, it takes twice as many."""
_MOST_CLAUSES = 4

Row = list[str]
"""Cells that are stripped and case-folded."""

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


def compare_with_rows_below(row: Row, below: Sequence[Row]) -> Evidence:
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


def compare_header(row: Row, below: list[Row]) -> Evidence:
    """A header may recur where exports were joined, but a row that often recurs is data."""
    others = [fields for fields in below if fields != row]
    evidence = compare_with_rows_below(row, others)
    repeats = len(below) - len(others)
    seldom = repeats * _FEW_ROWS <= len(below)
    joined = evidence.over_numbers or (evidence.over_levels > 1 and seldom)
    return compare_with_rows_below(row, below) if repeats and not joined else evidence


def is_clearly_header(row: Row, below: list[Row], least: int = 2) -> bool:
    """Whether a row is so unlike those below, in `least` cells or more, that it is hardly data."""
    filled = [cell for cell in row if cell]
    if len(below) < 2 or len(set(filled)) * 2 <= len(filled):
        return False
    evidence = compare_with_rows_below(row, below)
    if evidence.for_data or (len(below) < _FEW_ROWS and not evidence.over_numbers):
        return False
    return evidence.over_numbers + evidence.over_levels >= max(least, len(filled) / 2)


def lacks_index_name(row: Row, below: list[Row], stated: bool) -> bool:
    """Whether the header is one field short because rows start with R's row names."""
    longer = [fields for fields in below if len(fields) == len(row) + 1]
    if len(longer) <= _NEARLY_ALL * len(below) or not any(fields[-1] for fields in longer):
        return False
    firsts = {fields[0] for fields in longer}
    if len(firsts) < len(longer):
        return False
    one_pattern = len({shape(text).replace("0", "") for text in firsts}) == 1
    if stated or (one_pattern and "0" in shape(min(firsts))):
        return True
    # Row names may be any words. Then the short row must head the rest, and the next must not.
    rest = [fields[1:] for fields in longer]
    worded = not any(map(is_numeral, firsts)) and not is_sentence(row)
    return worded and is_clearly_header(row, rest) and not is_clearly_header(rest[0], rest[1:], 1)


def is_sentence(row: Sequence[str]) -> bool:
    """Whether a row is prose, which commas may have cut into cells. A question can be a name."""
    cells = [cell.split() for cell in row if cell.strip()]
    if not 0 < len(cells) <= _MOST_CLAUSES or any(words[-1].endswith("?") for words in cells):
        return False
    words = [word for cell in cells for word in cell]
    full_stop = words[-1].endswith((".", "!")) and len(words[-1]) > len("no.")
    least = _WORDS_OF_A_SENTENCE if full_stop else 2 * _WORDS_OF_A_SENTENCE
    return len(words) >= max(least, 3 * len(cells)) and max(map(len, cells)) > least / 2
