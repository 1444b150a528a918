"""Find the column names among the first records of a text file or sheet.

Names leave the site, so a row that may be data is refused rather than taken for the header.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fedcd.data.reading.assembly import check_names, check_width
from fedcd.data.reading.cells import is_numeral, strip
from fedcd.data.reading.evidence import (
    Evidence,
    Row,
    compare_header,
    is_clearly_header,
    is_sentence,
    lacks_index_name,
)
from fedcd.data.reading.messages import setting
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.notices import Notice, warning
from fedcd.study.text import name_key

Record = tuple[int, list[str]]
"""The number of a line or sheet row, and its fields."""

HEAD_ROWS = 300
_HEAD_CELLS = 200_000
"""The layout is found from the first rows, and from fewer if the table is very wide."""
_MOST_TITLES = 50
_MOST_NOTES = 10
_AMPLE_ROWS = 30
"""With so many rows below it, a true header stands out from them."""
_LEAST_FILLED = 0.1
"""A column belongs to the table if this share of the later rows has something in it."""
_GIVE_COLUMNS = setting('columns = ["first name", "second name", ...]')


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One name for each field of a row, which is "" where the header gives none."""
    line: int | None
    """None if the file has no header, and the study gave the names."""
    first_row: int
    """The line on which the data starts."""
    usual_width: int
    title_lines: list[int]
    blank_lines: list[int]
    commas_below: bool
    """Whether a cell of the first rows holds a comma."""
    doubts: tuple[Notice, ...]
    description_lines: list[int]
    """The lines between the names and the data that only describe the columns."""

    @property
    def named(self) -> int:
        """The number of fields up to the last that has a name."""
        return max((place for place, name in enumerate(self.names, 1) if name), default=0)

    @property
    def width(self) -> int:
        """The number of fields to parse. Many programs end every row with a delimiter."""
        return max(self.usual_width, len(self.names))

    def fits(self, fields: Sequence[str]) -> bool:
        """Whether a record of another width only lacks empty fields at its end.

        A lone row with one more does not fit, as an unquoted delimiter may have shifted it.
        """
        return self.named <= len(fields) <= len(self.names) and not is_blank(fields)


def is_blank(fields: Sequence[str]) -> bool:
    return not strip("".join(fields))


def find_header(records: Iterable[Record], options: FileOptions, origin: str, unit: str) -> Header:
    head, blank = _head(records, options.header_row or 1)
    if not head:
        raise InputError(f"{origin} is empty.")
    check_width(max(len(fields) for _, fields in head), origin)
    qualtrics = _qualtrics_lines(head, options.header_row)
    stated_line, extra = qualtrics[0] if qualtrics else options.header_row, qualtrics[1:]
    head = [record for record in head if record[0] not in extra]
    lines = [line for line, _ in head]
    rows = [[name_key(strip(cell)) for cell in fields] for _, fields in head]
    if stated_line is not None and stated_line not in lines:
        raise InputError(
            f"{origin}: `header_row` under [file] is {options.header_row}, "
            f"but that {unit} is blank or holds no header."
        )
    stated = None if stated_line is None else lines.index(stated_line)
    doubts: tuple[Notice, ...] = ()
    if options.columns is not None:
        names, at = _given(options.columns, rows, stated, origin)
    else:
        at = _skip_titles(rows, lines) if stated is None else stated
        below = _without_notes(rows[at + 1 :])
        shift = [""] if lacks_index_name(rows[at], below, stated is not None) else []
        names = shift + [strip(cell) for cell in head[at][1]]
        if stated is None:
            evidence = compare_header(shift + rows[at], below)
            doubts = _doubt_prose(evidence, head[at], below, origin, unit)
            _refuse_doubtful(evidence, head[at:], below, at > 0, origin, unit)
            if evidence.for_names <= evidence.for_data:
                check_names(names, origin, where=f", {unit} {lines[at]},", quote=False)
    start = 0 if at is None else at + 1
    if start == len(head):
        raise InputError(f"{origin} has a header but no rows of data.")
    return Header(
        names,
        line=None if at is None else lines[at],
        first_row=lines[start],
        usual_width=_usual_width(rows),
        title_lines=lines[: at or 0],
        blank_lines=[line for line in blank if line < lines[start]],
        commas_below=any("," in cell for row in rows[start:] for cell in row),
        doubts=doubts,
        description_lines=extra,
    )


def _head(records: Iterable[Record], first: int) -> tuple[list[Record], list[int]]:
    """The first records that hold something, and the lines of those that do not."""
    head, blank = [], []
    rows = cells = 0
    for line, fields in records:
        if is_blank(fields):
            blank.append(line)
            continue
        head.append((line, fields))
        if line >= first:
            rows += 1
            cells += len(fields)
        if rows >= HEAD_ROWS or cells >= _HEAD_CELLS:
            break
    return head, blank


def _qualtrics_lines(head: Sequence[Record], stated: int | None) -> list[int]:
    """The lines of Qualtrics's names, of its questions, and of any import codes."""
    first_records, lines = head[:_MOST_TITLES], [line for line, _ in head]
    for place, (line, fields) in enumerate(first_records):
        if place > 1 and 2 * sum(cell[2:].startswith("ImportId") for cell in fields) > len(fields):
            # Lines above a stated header are not parsed, so a question may take several records.
            return lines[0 if line == stated else place - 2 : place + 1]
    for (line, names), (following, questions) in pairwise(first_records):
        if ("ResponseId", "Response ID") in zip(names, questions, strict=False):
            return [line, following]
    return []


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields in the later rows, which are past any titles."""
    widths = Counter(len(row) for row in rows[len(rows) // 2 :])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _doubt_prose(
    evidence: Evidence, header: Record, below: list[Row], origin: str, unit: str
) -> tuple[Notice, ...]:
    """A doubt about a header that reads like a sentence. Unless it names every column, refuse."""
    line, fields = header
    if not is_sentence(fields):
        return ()
    doubt = (
        f"{origin}: {unit} {line} reads like a sentence, and may not be the header. To say which "
        f"{unit} holds the column names, {setting('header_row = NUMBER')}."
    )
    names = sum(map(bool, fields))
    if evidence.for_names <= evidence.for_data or any(sum(map(bool, r)) > names for r in below):
        raise InputError(doubt, private=f"It starts with {fields[:5]}.")
    return (warning("doubtful-header", doubt),)


def _refuse_doubtful(
    evidence: Evidence,
    records: Sequence[Record],
    below: list[Row],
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
    if is_clearly_header(below[0], below[1:], least=1 if lone_title else 2):
        raise InputError(
            f"{origin}: {unit}s {line} and {following} both look like a header. Remove a second "
            f"header or a row of units, or {setting('header_row = NUMBER')} to the last {unit} "
            f"before the data. If that {unit} does not hold the names, give them in `columns` too."
        )


def _given(
    columns: Sequence[str], rows: list[Row], stated: int | None, origin: str
) -> tuple[list[str], int | None]:
    """The names that the study gives, and the place of the file's own header if it has one."""
    names = [strip(name) for name in columns]
    check_names(names, origin, where=", in `columns` under [file],")
    if stated is not None:
        return names, stated
    spelling = {name_key(name): name for name in names if name}
    for at, row in enumerate(rows[:_MOST_TITLES]):
        if sorted(filter(None, row)) == sorted(spelling):
            return [spelling.get(cell, "") for cell in row], at
    if is_clearly_header(rows[0], rows[1:]):
        raise InputError(
            f"{origin} seems to start with a header that differs from `columns` under [file]. "
            "Remove `columns`, or add `header_row = 1` to replace the file's own names."
        )
    return names, None


def _fuller_header_follows(filled: int, below: list[Row]) -> bool:
    """Whether only words lie between a row and a clear header that names more columns."""
    for at, row in enumerate(below[:_MOST_NOTES]):
        if any(map(is_numeral, row)):
            break
        rest = _without_notes(below[at + 1 :])
        if sum(map(bool, row)) > filled and is_clearly_header(row, rest, 1):
            return True
    return False


def _without_notes(rows: list[Row]) -> list[Row]:
    """The rows without any notes below the table, which are words in a few of its cells."""
    end = len(rows)
    for row in reversed(rows[1:][-_MOST_NOTES:]):
        if any(map(is_numeral, row)) or 2 * sum(map(bool, row)) > len(row):
            break
        end -= 1
    return rows[:end]


def _skip_titles(rows: list[Row], lines: list[int]) -> int:
    """The place of the first row that is not a title."""
    later = rows[len(rows) // 2 :]
    width = _usual_width(rows)
    used = Counter(position for row in later for position, cell in enumerate(row) if cell)
    columns = sum(count > _LEAST_FILLED * len(later) for count in used.values())
    for at, row in enumerate(rows[: min(_MOST_TITLES, len(rows) - 1)]):
        below = rows[at + 1 :]
        filled = sum(map(bool, row))
        # An unnamed index and one variable leave half of a true header empty.
        has_index = (
            filled == 1 and columns == 2 and len(row) == width and not any(row[: min(used) + 1])
        )
        sparse = filled * 2 <= columns and not has_index
        short = len(row) < width and filled < columns
        if (sparse or short) and not lacks_index_name(row, below, stated=False):
            continue
        if is_sentence(row) and (
            is_sentence(below[0]) or is_clearly_header(below[0], below[1:], 1)
        ):
            continue
        if filled < columns and not has_index and _fuller_header_follows(filled, below):
            continue
        # A title as wide as the table gives itself away by the true header below it.
        following = sum(map(bool, below[0]))
        set_apart = lines[at + 1] > lines[at] + 1 or filled < following
        if not (set_apart and filled <= following and is_clearly_header(below[0], below[1:])):
            return at
    return 0
