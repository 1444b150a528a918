"""Find rows that have the table's shape but are not data: repeated headers, totals and notes."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.cells import is_numeral
from fedcd.data.reading.columns import MANY
from fedcd.data.reading.evidence import MISSING, MOSTLY, shape
from fedcd.data.reading.messages import places
from fedcd.data.reading.table import Column, Table
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.text import as_number, name_key

_TOTAL = re.compile(
    r"((grand |sub-?)?total(s|e|es)?|totaal|sum|summe|summa|somme|suma|gesamt(summe|ergebnis)?"
    r"|insgesamt|mean|average|median|count|mittelwert|moyenne)"
    r"( (rows|records|patients|cases|général|general))?\W*(n\W*)?\d*\W*",
    re.IGNORECASE,
)
_REMARK = re.compile(
    r"\(?\d+ (rows?|records?|row\(s\))\b.*|#.*|n ?= ?\d+|end of .*"
    r"|(notes?|source|quelle|generated|exported|printed|created)\b[: ].*",
    re.IGNORECASE,
)
_WORDS = re.compile(r"\D+|.*[^\W\d]{2} .*[^\W\d]{2}.*")
_MOST_FOOTERS = 10
_ENOUGH_ROWS = 10
"""In a longer table, a last row that is unlike all others is hardly chance."""


def is_closing_remark(fields: Sequence[str], set_apart: bool) -> bool:
    """Whether a short record would be a footer, if no data follows it."""
    first = fields[0].strip()
    is_prose = len(fields) == 1 and " " in first
    return bool(_TOTAL.fullmatch(first) or _REMARK.fullmatch(first)) or (set_apart and is_prose)


def without_strays(table: Table, unit: str, blank: Sequence[int]) -> Table:
    """Skip, with a notice, what is clearly not data, and point out what may not be."""
    repeated = _repeated_headers(table)
    if len(repeated) and _names_are_levels(table, len(repeated)):
        why = "where the cells equal the column names"
        table = _note(table, "header-like-rows-kept", "kept", repeated, unit, why)
    else:
        table = _skip(
            table, "repeated-headers-skipped", repeated, unit, "where the header is repeated"
        )
    totals = np.union1d(_subtotals(table), _footers(table, blank))
    table = _skip(table, "totals-skipped", totals, unit, "taken for a total or a footer")
    if table.rows > _ENOUGH_ROWS and _ends_in_sums(table):
        last = np.array([table.rows - 1])
        why = "which may be a total. Remove it if it is"
        table = _note(table, "possible-total-kept", "kept", last, unit, why)
    return table


def _note(table: Table, code: str, verb: str, rows: NDArray[np.intp], unit: str, why: str) -> Table:
    return table.with_notice(code, f"{verb} {places(unit, table.lines[rows].tolist())}, {why}.")


def _skip(table: Table, code: str, rows: NDArray[np.intp], unit: str, why: str) -> Table:
    if not len(rows):
        return table
    if len(rows) == table.rows:
        raise InputError(f"{table.origin} has a header but no rows of data.")
    noted = _note(table, code, "skipped", rows, unit, why)
    return noted.take(np.delete(np.arange(table.rows), rows))


def _holds_name(column: Column) -> NDArray[np.bool_]:
    key = name_key(column.name)
    return column.rows_where([name_key(text) == key for text in column.texts])


def _repeated_headers(table: Table) -> NDArray[np.intp]:
    repeated = np.ones(table.rows, dtype=bool)
    for column in sorted(table.columns, key=lambda column: len(column.values)):
        repeated &= _holds_name(column)
        if not repeated.any():
            break
    return np.flatnonzero(repeated)


def _names_are_levels(table: Table, repeats: int) -> bool:
    """Whether columns such as `smoker` have their own name as a level."""
    if all(map(is_numeral, (column.name for column in table.columns))):
        return True
    if len(table.columns) == 1:
        return not _is_numeric(table.columns[0], but=table.columns[0].name)
    return all(_holds_name(column).sum() > repeats for column in table.columns)


def _is_numeric(column: Column, but: str) -> bool:
    others = [v for v in column.values[:MANY] if v != but and v.casefold() not in MISSING]
    return sum(map(is_numeral, others)) > MOSTLY * len(others)


def _subtotals(table: Table) -> NDArray[np.intp]:
    """Rows anywhere that say `Total` in a first column of numbers."""
    first = table.columns[0]
    words = [at for at, value in enumerate(first.texts) if _TOTAL.fullmatch(value)]
    labels = [at for at in words[:_MOST_FOOTERS] if _is_numeric(first, but=first.values[at])]
    return np.flatnonzero(np.isin(first.index, labels))


def _footers(table: Table, blank: Sequence[int]) -> NDArray[np.intp]:
    end = _start_of_notes(table)
    while end > max(1, table.rows - _MOST_FOOTERS) and _is_footer(table, end - 1, blank):
        end -= 1
    return np.arange(end, table.rows)


def _start_of_notes(table: Table) -> int:
    """Where prose begins that is spread over the cells below the table, or else the table's end.

    Its rows hold a few words that occur nowhere else, and some stand under numbers or dates.
    """
    start, misplaced = table.rows, False
    for row in range(table.rows - 1, max(table.rows - _MOST_FOOTERS, 1), -1):
        cells = [(c, text) for c in table.columns if (text := c.values[c.index[row]])]
        if 2 * len(cells) > len(table.columns) or not all(
            _WORDS.fullmatch(text)
            and text.casefold() not in MISSING
            and np.count_nonzero(column.index == column.index[row]) == 1
            for column, text in cells
        ):
            break
        start = row
        misplaced |= any(column.dated or _is_numeric(column, but=text) for column, text in cells)
    return start if misplaced and start < table.rows - 1 else table.rows


def _is_footer(table: Table, row: int, blank: Sequence[int]) -> bool:
    cells = [(c, text) for c in table.columns if (text := c.values[c.index[row]])]
    if not cells:
        return False
    (column, label), rest = cells[0], cells[1:]
    if label.casefold() in MISSING or np.count_nonzero(column.index == column.index[row]) > 1:
        return False
    set_apart = table.lines[row] - 1 in blank
    has_gaps = len(cells) < len(table.columns)
    if _TOTAL.fullmatch(label):
        # Total is also a kind of hip replacement, so a small table needs another sign.
        only_figures = not any(map(str.isalpha, "".join(text for _, text in rest)))
        return only_figures and (set_apart or has_gaps or table.rows > _ENOUGH_ROWS)
    if rest or shape(label) == shape(column.values[column.index[0]]):
        return False
    if _REMARK.fullmatch(label):
        return True
    is_prose = " " in label and not is_numeral(label)
    alone = not any(" " in value for value in column.texts[:3] if value != label)
    return is_prose and has_gaps and (set_apart or (alone and table.rows > _ENOUGH_ROWS))


def _ends_in_sums(table: Table) -> bool:
    """Whether the last row holds the sum of some column's three or more other values."""
    for column in table.columns:
        if len(column.values) > 3 and np.count_nonzero(column.index == column.index[-1]) == 1:
            amounts = _amounts(column)
            last = amounts[column.index[-1]]
            if 0 < last == amounts.max() and np.isclose(
                amounts[column.index[:-1]].sum(), last, 1e-6
            ):
                return True
    return False


def _amounts(column: Column) -> Floats:
    """Each value as a number with either decimal mark, or else 0."""
    amounts = column.numbers.copy()
    for place in np.flatnonzero(np.isnan(amounts)).tolist():
        amounts[place] = as_number(column.values[place].replace(",", ".")) or 0
    return np.where(np.abs(amounts) < 1e100, amounts, 0)
