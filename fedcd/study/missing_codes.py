"""The customary ways to write that a value is missing."""

import re

import numpy as np

from fedcd.study.arrays import Floats
from fedcd.study.text import label_key, toml_string

_MISSING_WORDS = {
    *("unknown", "unk", "missing", "null", "nd", "nk", "n/k", "n/d", "n.a.", "n.d.", "<na>"),
    *("not available", "not recorded", "not known", "not done"),
}
_MISSING_MARKS = re.compile(r"[*?._/\-\u2013\u2014]+|\.[a-z]|#[a-z/0]+[!?]")
"""Bare punctuation, the special missing values of SAS and Stata, and a spreadsheet's errors."""
_MISSING_NUMBERS = re.compile(r"-?(9+[5-9]|9{2,}\d|8{2,}|7{2,}|9+\.9+)|-[1-9]|[09]")
_CODES_AT_AN_END = 9
"""A code book may have a whole family, such as -95 to -99."""
_LEAST_GAP, _LEAST_CLEAR_GAP = 2, 5
_VALUES_OF_A_MEASUREMENT = 15


def missing_words(words: set[str]) -> list[str]:
    """Those of these `label_key`s that are customary codes for missing."""
    marks = set(filter(_MISSING_MARKS.fullmatch, words))
    if any("+" in word for word in words):
        marks -= {"-", "--"}  # These are results beside + and ++.
    if "**" in words:
        marks -= {"*", "**", "***"}  # These are a rating.
    return sorted(words & _MISSING_WORDS | marks)


def missing_numbers(values: Floats, beyond_doubt: bool = False) -> list[float]:
    """The customary codes that lie apart from the rest of these sorted, different numbers."""
    codes = [*_leading_codes(values), *_leading_codes(values[::-1])]
    if len(codes) >= len(values):
        codes = [code for code in values.tolist() if code not in (0, 1)]
    rest = values[~np.isin(values, codes)]
    if not (codes and len(rest)):
        return []
    low, high = np.quantile(rest, (0.25, 0.75))

    def lies_apart(code: float) -> bool:
        gap = max(rest[0] - code, code - rest[-1])
        only_negative = code < 0 <= rest[0]
        if beyond_doubt:
            # Among a few values, an 88 or a 99 may well be one more.
            may_be_real = 0 <= code < 100 and (not code or len(rest) <= _VALUES_OF_A_MEASUREMENT)
            far = only_negative or gap > rest[-1] - rest[0]
            return bool(far and gap >= _LEAST_CLEAR_GAP and not may_be_real)
        if code == 0:
            many = len(rest) > _VALUES_OF_A_MEASUREMENT
            return many and bool(gap > max((high - low) / 2, _LEAST_GAP))
        sign_tells = only_negative and (code < -1 or len(rest) > 2)
        return bool(sign_tells or gap > max(2 * (high - low), _LEAST_GAP))

    return [code for code in sorted(set(codes)) if lies_apart(code)]


def _leading_codes(values: Floats) -> list[float]:
    """The run of codes at the start, up to its widest gap. A true 96 or -2 may follow the codes."""
    start, run = values[: _CODES_AT_AN_END + 1].tolist(), 0
    while run < len(start) and _MISSING_NUMBERS.fullmatch(label_key(str(start[run]))):
        run += 1
    gaps = np.abs(np.diff(start[: run + 1]))
    wide = np.flatnonzero(gaps > _LEAST_GAP)
    return list(start[: wide[-1] + 1 if len(wide) else min(run, 1)])


def blank_as_no(yes: str, no: str | None = None) -> str:
    """The line of a study file that gives the blanks of a flag their level."""
    return f'recode = {{ "" = {toml_string(no or ("0" if yes.isdigit() else "N"))} }}'
