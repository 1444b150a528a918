"""Find the column names among the first records of a text file or sheet.

Names leave the site, so a row that may be data is refused rather than taken for the header.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedcd.core.errors import InputError
from fedcd.core.file_options import FileOptions
from fedcd.core.text import name_key
from fedcd.reading.assembly import check_names, check_width
from fedcd.reading.cells import strip
from fedcd.reading.evidence import Evidence, compare_with_rows_below, shape
from fedcd.reading.messages import setting

Record = tuple[int, list[str]]
"""The number of a line or sheet row, and its fields."""

_MOST_TITLES = 50
_AMPLE_ROWS = 30
_GIVE_COLUMNS = setting('columns = ["first name", "second name", ...]')


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One name for each field of a row, which is "" where the header gives none."""
    titles: int
    """How many records come before the header."""
    start: int
    """How many records come before the data."""


def find_header(head: Sequence[Record], options: FileOptions, origin: str, unit: str) -> Header:
    """The header of a table whose first records, without the blank ones, are `head`."""
    check_width(max(len(fields) for _, fields in head), origin)
    lines = [line for line, _ in head]
    rows = [[name_key(strip(cell)) for cell in fields] for _, fields in head]
    if options.header_row is not None and options.header_row not in lines:
        raise InputError(
            f"{origin}: `header_row` under [file] is {options.header_row}, "
            f"but that {unit} is blank or holds no header."
        )
    stated = None if options.header_row is None else lines.index(options.header_row)
    if options.columns is not None:
        return _given(options.columns, rows, stated, origin)
    at = _skip_titles(rows, lines) if stated is None else stated
    below = rows[at + 1 :]
    shift = [""] if _lacks_index_name(rows[at], below, stated is not None) else []
    names = shift + [strip(cell) for cell in head[at][1]]
    evidence = _weigh_header(shift + rows[at], below)
    if stated is None:
        _refuse_doubtful(evidence, head[at:], below, at > 0, origin, unit)
    quote = stated is not None or evidence.for_names > evidence.for_data
    check_names(names, origin, where=f", {unit} {lines[at]},", quote=quote)
    return Header(names, titles=at, start=at + 1)


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of fields in the later rows, which are past any titles."""
    widths = Counter(len(row) for row in rows[len(rows) // 2 :])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _refuse_doubtful(
    evidence: Evidence,
    records: Sequence[Record],
    below: list[list[str]],
    titled: bool,
    origin: str,
    unit: str,
) -> None:
    """Refuse unless the first of the records, and it alone, looks like a header."""
    line, fields = records[0]
    # A tiny table may offer no evidence. But below a title the true header may have been skipped.
    needs_evidence = titled or len(below) >= _AMPLE_ROWS or (below and evidence.for_data)
    if needs_evidence and evidence.for_names <= evidence.for_data:
        raise InputError(
            f"{origin} seems to have no header: {unit} {line} may be a row of data. "
            f"If there is none, {_GIVE_COLUMNS}. If that {unit} does hold the column names, "
            f"set `header_row = {line}` there.",
            private=f"It starts with {fields[:5]}.",
        )
    if not below:
        return
    following = records[1][0]
    lone_title = len(fields) == 1 and following > line + 1
    if _is_header(below[0], below[1:], least=1 if lone_title else 2):
        raise InputError(
            f"{origin}: {unit}s {line} and {following} both look like a header. Remove a second "
            f"header or a row of units, or {setting('header_row = NUMBER')} to the last {unit} "
            "before the data."
        )


def _given(
    columns: Sequence[str], rows: list[list[str]], stated: int | None, origin: str
) -> Header:
    names = [strip(name) for name in columns]
    check_names(names, origin, where=", in `columns` under [file],")
    keys = [name_key(name) for name in names if name]
    for at, row in enumerate(rows[:_MOST_TITLES] if stated is None else ()):
        filled = [cell for cell in row if cell]
        if sorted(filled) == sorted(keys):
            spelling = {name_key(name): name for name in names}
            return Header([spelling.get(cell, "") for cell in row], titles=at, start=at + 1)
    if stated is not None:
        return Header(names, titles=stated, start=stated + 1)
    if _is_header(rows[0], rows[1:]):
        raise InputError(
            f"{origin} seems to start with a header that differs from `columns` under [file]. "
            "Remove `columns`, or add `header_row = 1` to replace the file's own names."
        )
    return Header(names, titles=0, start=0)


def _skip_titles(rows: list[list[str]], lines: list[int]) -> int:
    later = rows[len(rows) // 2 :]
    width = usual_width(rows)
    used = Counter(position for row in later for position, cell in enumerate(row) if cell)
    spanned = sum(count * 10 > len(later) for count in used.values())
    for at, row in enumerate(rows[: min(_MOST_TITLES, len(rows) - 1)]):
        below = rows[at + 1 :]
        filled = sum(map(bool, row))
        has_index = (
            filled == 1 and spanned == 2 and len(row) == width and not any(row[: min(used) + 1])
        )
        sparse = filled * 2 <= spanned and not has_index
        short = len(row) < width and filled < spanned
        if (sparse or short) and not _lacks_index_name(row, below, stated=False):
            continue
        # A title as wide as the table gives itself away by the true header below it.
        following = sum(map(bool, below[0]))
        set_apart = lines[at + 1] > lines[at] + 1 or filled < following
        if not (set_apart and filled <= following and _is_header(below[0], below[1:])):
            return at
    return 0


def _lacks_index_name(row: list[str], below: list[list[str]], stated: bool) -> bool:
    """Whether the header is one field short because rows start with R's row names."""
    longer = [fields for fields in below if len(fields) == len(row) + 1]
    if len(longer) <= 0.9 * len(below) or not any(fields[-1] for fields in longer):
        return False
    firsts = {fields[0] for fields in longer}
    numbered = len({shape(text).replace("0", "") for text in firsts}) == 1
    return len(firsts) == len(longer) and (stated or (numbered and "0" in shape(min(firsts))))


def _weigh_header(row: list[str], below: list[list[str]]) -> Evidence:
    """A header may recur where exports were joined, but a row that often recurs is data."""
    others = [fields for fields in below if fields != row]
    evidence = compare_with_rows_below(row, others)
    repeats = len(below) - len(others)
    joined = evidence.over_numbers or (evidence.over_levels > 1 and repeats * 10 <= len(below))
    return compare_with_rows_below(row, below) if repeats and not joined else evidence


def _is_header(row: list[str], below: list[list[str]], least: int = 2) -> bool:
    """Whether a row is so unlike those below that it is hardly data."""
    filled = [cell for cell in row if cell]
    if len(below) < 2 or len(set(filled)) * 2 <= len(filled):
        return False
    evidence = compare_with_rows_below(row, below)
    if evidence.for_data or (len(below) < 10 and not evidence.over_numbers):
        return False
    return evidence.over_numbers + evidence.over_levels >= max(least, len(filled) / 2)
