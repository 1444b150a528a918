"""Dates in SPSS, Stata and SAS files, which are numbers that only a display format sets apart."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedcd.data.reading.columns import make_column
from fedcd.data.reading.table import Column

_DAY = 86_400
_FURTHEST_SECONDS = 1e15
"""A number beyond this is no date in any calendar, and is left as it is."""


class _FormatClass(NamedTuple):
    pattern: str
    """The names of its formats, without their widths."""
    epoch: str | None = None
    """The day that 0 stands for. With none, the number is a time of day or a duration."""
    seconds: float | None = 1
    """The length of one unit. It is None where that varies, as with months."""


_CLASSES = {
    "SPSS": (
        _FormatClass("[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS", "1582-10-14"),
        _FormatClass("[DM]?TIME"),
    ),
    "Stata": (
        _FormatClass("%-?T?D.*", "1960-01-01", _DAY),
        _FormatClass("%-?TC.*", "1960-01-01", 0.001),
        _FormatClass("%-?T[WMQHYB].*", seconds=None),
    ),
    "SAS": (
        _FormatClass(
            "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*|EURDFDT"
            "|(E|B|IS)8601(DT|DN|DZ|DX|LX)",
            "1960-01-01",
        ),
        _FormatClass(
            "DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|WEEKDAY|NENGO"
            "|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]"
            "|NLDATE[A-Z]*|EURDF[A-Z]+|(E|B|IS)8601DA|MINGUO|H(EB)?DATE|PDJUL[GI]",
            "1960-01-01",
            _DAY,
        ),
        _FormatClass("TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM[A-Z]*|(E|B|IS)8601(TM|TZ|TX|LZ)"),
    ),
}


def format_name(display: str | None) -> str:
    """A display format without its width, so that `SEXF8.` and `SEXF.` are the same."""
    return (display or "").upper().rstrip("0123456789.")


def with_dates(column: Column, maker: str, display: str | None) -> Column:
    """The column as ISO dates or times, if its format is of such a class."""
    name = format_name(display)
    found = next((each for each in _CLASSES[maker] if re.fullmatch(each.pattern, name)), None)
    if found is None:
        return column
    if found.seconds is not None:
        seconds = column.numbers * found.seconds
        usable = np.abs(seconds) < _FURTHEST_SECONDS
        # NumPy's dates go past the year 9999, where Python's own end.
        offsets = np.where(usable, seconds, 0).round().astype("timedelta64[s]")
        moments = (np.datetime64(found.epoch or "1970-01-01") + offsets).astype(str).tolist()
        texts = [
            _spelled(moment, found) if known else value
            for moment, known, value in zip(moments, usable, column.values, strict=True)
        ]
        column = make_column(column.name, texts, column.index)
    return replace(column, dated=True)


def _spelled(moment: str, found: _FormatClass) -> str:
    day, _, time = moment.partition("T")
    return f"{day} {time}".removesuffix(" 00:00:00") if found.epoch else time
