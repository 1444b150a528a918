"""Check the quotes of delimited text.

Arrow's parser takes an unclosed quote to run on over the next rows, which would lose them in
silence. It also takes a quote after padding for part of the cell.
"""

import re
from typing import NamedTuple

from fedcd.data.reading.messages import setting
from fedcd.study.errors import InputError


class Checked(NamedTuple):
    data: bytes
    """The text, without spaces around its quoted cells."""
    breaks: list[int]
    """The lines that end inside a quoted cell, and so do not end a row."""


def check_quotes(data: bytes, delimiter: str, first_line: int, origin: str) -> Checked:
    """`data` is UTF-8, in which every line ends with a line feed."""
    ends = re.escape(delimiter.encode()) + b"\n"
    padding = b"" if delimiter == " " else b" "
    usual_cells = re.compile(
        rb'(?:[^"]*+(?<![^%b])"[^"\n]*+(?:""[^"\n]*+)*+"(?=[%b]))*+[^"]*+' % (ends, ends)
    )
    quoted_cell = re.compile(rb'("[^"]*+(?:""[^"]*+)*+") *?(?=[%b])' % ends)
    end_of_cell = re.compile(b"[%b]" % ends)
    pieces: list[bytes] = []
    breaks: list[int] = []
    place = copied = 0
    line = first_line
    end = data.rfind(b'"') + 2  # Often only the header has quotes.
    while place < end and (usual := usual_cells.match(data, place, end)) and usual.end() < end:
        quote = usual.end()
        start = quote
        while start and data[start - 1 : start] == padding:
            start -= 1
        if start and not end_of_cell.match(data, start - 1):
            place = quote + 1  # Inside a cell a quote is a character like any other, as in 5'11".
            continue
        line += data.count(b"\n", copied, start)
        if (cell := quoted_cell.match(data, quote)) is None:
            raise InputError(
                f"{origin}, line {line}: a quote is not closed at the end of its field. Close the "
                "quote, and double any quote inside the field. To skip a title, "
                f"{setting('header_row = NUMBER')}."
            )
        inside = cell[1].count(b"\n")
        breaks += range(line, line + inside)
        pieces += [data[copied:start], cell[1]]
        line += inside
        place = copied = cell.end()
    return Checked(b"".join([*pieces, data[copied:]]), breaks)
