"""Find the delimiter of a text file from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from fedcd.data.reading.cells import is_numeral
from fedcd.data.reading.messages import setting
from fedcd.study.errors import InputError

_BY_PREFERENCE = "\t;|,"
_COMMA_OUTSIDE_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")
_SPACED_CELL = re.compile(r'"[^"]*"|\S+')
_SEP_LINE = re.compile(r'"?sep=([,;\t|])"?[,;\t| ]*[\r\n]*', re.IGNORECASE)
_NUMBER_WITH_COMMA = re.compile(r"[+-]?(\d[\d. ]*,\d+|\d{1,3}(,\d{3})+(\.\d+)?)")


def announced_delimiter(line: str) -> str | None:
    """The delimiter that Excel's `sep=;` line names."""
    match = _SEP_LINE.fullmatch(line)
    return match[1] if match else None


def find_delimiter(sample: Sequence[str], origin: str) -> str | None:
    """The delimiter that splits the most lines alike, or None for a file of one column."""
    lines = [line for line in sample if line.strip()]
    shapes = {delimiter: _shape(lines, delimiter) for delimiter in _BY_PREFERENCE}
    best = max(shapes, key=lambda delimiter: shapes[delimiter][0])
    agreeing, width = shapes[best]
    if not agreeing:
        return " " if _is_spaced(lines, origin) else None
    if best == ",":
        return None if _is_column_of_numbers(lines) else best
    commas_fit_better = shapes[","][0] == agreeing and shapes[","][1] > width
    return "," if commas_fit_better and _COMMA_OUTSIDE_NUMBER.search(lines[-1]) else best


def _shape(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """How many records share the commonest width above one, and that width."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        for fields in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            # A quote left in a field shows a split inside another delimiter's quoted text.
            cut = any(f'{other}"' in field for field in fields[:3] for other in _BY_PREFERENCE)
            if len(fields) > 1:
                widths[len(fields)] += 1 if cut else 2
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _is_column_of_numbers(lines: Sequence[str]) -> bool:
    return all(_NUMBER_WITH_COMMA.fullmatch(line.strip()) for line in lines if "," in line) and (
        "," not in lines[0]
    )


def _is_spaced(lines: Sequence[str], origin: str) -> bool:
    """Whether spaces separate the columns, as R's write.table has it. One column has them too."""
    rows = [_SPACED_CELL.findall(line) for line in lines]
    # The header may lack a name for R's row names.
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(r) - len(rows[0]) not in (0, 1) for r in rows):
        return False
    if '" "' in lines[0] or all(map(is_numeral, rows[-1])):
        return True
    if len(rows[0]) > 2:
        if any(all(is_numeral(row[at]) for row in rows[1:]) for at in range(len(rows[0]))):
            return True
        spaces, one_column = setting('delimiter = " "'), 'delimiter = ","'
        raise InputError(
            f"{origin} may separate its columns by spaces. If so, {spaces}. If it has only one "
            f"column, set `{one_column}` there."
        )
    return False
