"""Faults that one file can show, and that would make a result wrong."""

import numpy as np

from fedcd.data.cells import Cells
from fedcd.study.arrays import Floats
from fedcd.study.missing_codes import missing_numbers
from fedcd.study.text import label_key

_VALUES_OF_A_SHORT_CODE = 5
_LEAST_REPEATS = 3

_LEAST_BLANKS = 0.05
_LEAST_UNTIMED, _MOST_TIMED = 8, 0.1
_MOST_WILD = 0.1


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
    """Whether they hold a wild value, a clear code for missing or a 0 apart, if only in one row."""
    values = np.unique(numbers[~np.isnan(numbers)])
    clear = any(code < 0 or code > 100 for code in missing_numbers(values, beyond_doubt=True))
    return clear or 0 in missing_numbers(values) or len(wild_values(numbers)) > 0


def is_flag(cells: Cells, least: int = 1) -> bool:
    """Whether it has one value and blanks, as when "no" is written by leaving the cell empty."""
    if cells.distinct != 1 or len(cells.spec.levels or ()) == 1 or cells.observed < least:
        return False
    blanks = np.count_nonzero(~cells.filled & ~cells.present)
    return bool(blanks >= max(least, _LEAST_BLANKS * len(cells.column.index)))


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
