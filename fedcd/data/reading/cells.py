"""The text of a cell that a file or DataFrame holds as a typed value."""

import datetime
import re
from decimal import Decimal

import numpy as np

from fedcd.study.decoding import decode
from fedcd.study.text import number_text

TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)

_INVISIBLE = "\ufeff\u200b\x1a"
_NUMERAL = re.compile(r"[+\-\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][+-]?\d+)?")


def strip(text: str) -> str:
    """Remove padding, with the byte order and end marks that joined files leave behind."""
    return text.strip().strip(_INVISIBLE).strip()


def is_numeral(text: str) -> bool:
    """Whether the text looks like a number in any country's spelling."""
    return _NUMERAL.fullmatch(text) is not None


def cell_text(value: object) -> str:
    """Spell a value as a clean CSV file would."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float):
        return "" if value != value else number_text(value)
    if isinstance(value, np.floating):
        # Going through text keeps a narrow float's own shortest digits.
        return cell_text(float(str(value)))
    if isinstance(value, Decimal):
        return "" if value.is_nan() else f"{value:f}"
    if isinstance(value, bytes):
        return decode(value).text
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
