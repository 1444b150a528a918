"""Faults that one file can show, and that would make a result wrong."""

import re

import numpy as np

from fedcd.data.cells import Cells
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
_VALUES_OF_A_SHORT_CODE, _VALUES_OF_A_MEASUREMENT = 5, 15
_LEAST_REPEATS = 3

_LEAST_BLANKS = 0.05
_LEAST_UNTIMED, _MOST_TIMED = 8, 0.1
_MOST_WILD = 0.1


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


def clear_missing_codes(cells: Cells, raw: Cells, least: int) -> list[float]:
    """Codes that recur far from a measurement's values, and that the study has left as values.

    They are sought in `raw`, the column as the file has it, so that no study can use them to ask
    about a rare value.
    """
    declared = cells.spec.range or cells.spec.levels or cells.spec.type == "categorical"
    if declared or len(raw.sorted_numbers) <= _VALUES_OF_A_SHORT_CODE:
        return []
    rows = {
        code: int(raw.counts[(raw.as_numbers == code) & ~np.isnan(cells.as_numbers)].sum())
        for code in missing_numbers(raw.sorted_numbers, beyond_doubt=True)
        if label_key(str(code)) not in map(label_key, cells.spec.recode)
    }
    codes = [code for code, count in rows.items() if count >= least]
    return codes if sum(map(rows.__getitem__, codes)) >= _LEAST_REPEATS else []


def wild_values(numbers: Floats) -> Floats:
    """The few numbers that a wide gap parts from all the others, as another unit or a slip does.

    A long tail has gaps too. So the gap must be the wider, the longer the tail before it is, and
    the fewer numbers there are.
    """
    numbers = numbers[~np.isnan(numbers)]
    distances = np.abs(numbers - np.median(numbers)) if len(numbers) else numbers
    ordered = np.sort(distances[distances > 0])
    if len(ordered) < 1 / _MOST_WILD:
        return numbers[:0]
    tail = ordered[int(len(ordered) * (1 - _MOST_WILD)) - 1 :]
    needed = (2 + 1000 / len(ordered)) * tail[:-1] / np.quantile(ordered, 0.75)
    gaps = np.flatnonzero(tail[1:] > tail[:-1] * needed)
    return np.asarray(numbers[distances > tail[gaps[0]]]) if len(gaps) else numbers[:0]


def would_sway_a_mean(numbers: Floats) -> bool:
    """Whether they hold a wild value, or a clear code for missing, however few rows hold it."""
    codes = missing_numbers(np.unique(numbers[~np.isnan(numbers)]), beyond_doubt=True)
    return len(wild_values(numbers)) > 0 or any(code < 0 or code > 100 for code in codes)


def is_flag(cells: Cells, least: int = 1) -> bool:
    """Whether it has one value and blanks, as when "no" is written by leaving the cell empty."""
    if cells.distinct != 1 or len(cells.spec.levels or ()) == 1 or cells.observed < least:
        return False
    blanks = np.count_nonzero(~cells.filled & ~cells.present)
    return bool(blanks >= max(least, _LEAST_BLANKS * len(cells.column.index)))


def blank_as_no(yes: str, no: str | None = None) -> str:
    """The line of a study file that gives the blanks of a flag their level."""
    return f'recode = {{ "" = {toml_string(no or ("0" if yes.isdigit() else "N"))} }}'


def untimed_level(time: Cells, status: Cells, least: int = 1) -> str | None:
    """A level of the status whose patients lack the time, while most of the others have one."""
    labels = np.array([label_key(label or "") for label in status.labels()])
    timed = time.present
    for level in sorted(set(labels.tolist()) - {""}):
        at_level = (labels == level).take(status.column.index)
        others = timed[status.present & ~at_level]
        if (
            at_level.sum() >= max(_LEAST_UNTIMED, least)
            and timed[at_level].mean() <= _MOST_TIMED
            and others.sum() >= max(_LEAST_REPEATS, least, len(others) / 2)
        ):
            return str(level)
    return None
