"""Undo the noise of binary fractions, which would make two levels of one dose.

A program that stores 0.1 in single precision exports it as 0.10000000149011612, and a formula
that adds 0.1 to 0.2 gives 0.30000000000000004.
"""

from dataclasses import replace

import numpy as np

from fedcd.data.reading.columns import MANY, respell
from fedcd.data.reading.table import Column, PackedValues
from fedcd.study.arrays import Floats
from fedcd.study.text import number_text

_SINGLE_DIGITS = 6
"""The significant digits that always survive single precision."""
_DOUBLE_NOISE = 1e-14
"""The relative error that arithmetic in double precision, or an export of 15 digits, leaves."""
_LEAST_NOISY_LENGTH = 11
"""A shorter number is too coarse to show the noise, and so is meant as it is written."""


def without_noise(column: Column) -> Column:
    if column.dated or column.codes:
        return column
    if isinstance(packed := column.values, PackedValues):
        sample = packed.numbers[:: len(packed.numbers) // MANY + 1]
        if (_meant(sample, 0) != sample).any():
            column = replace(column, values=replace(packed, numbers=_meant(packed.numbers, 0)))
    texts = list(column.texts)
    long = [at for at, text in enumerate(texts) if len(text) >= _LEAST_NOISY_LENGTH and "." in text]
    if not long:
        return column
    decimals = np.array([len(texts[at].partition(".")[2]) for at in long])
    numbers = column.numbers[long]
    last_digit = np.where(["e" in texts[at].lower() for at in long], 0, 0.5 * 0.1**decimals)
    meant = _meant(numbers, last_digit)
    changed = np.flatnonzero((meant != numbers) & ~np.isnan(numbers)).tolist()
    for place in changed:
        texts[long[place]] = number_text(meant[place])
    return respell(column, texts) if changed else column


def _meant(numbers: Floats, rounding: Floats | float) -> Floats:
    """Each number, or the short one of which it is a noisy copy that was rounded by so much."""
    with np.errstate(all="ignore"):
        size = np.abs(numbers)
        scale = 10.0 ** np.maximum(_SINGLE_DIGITS - 1 - np.floor(np.log10(size)), 0)
        short = np.round(numbers * scale) / scale
        single = np.abs(numbers - short.astype(np.float32)) <= rounding + _DOUBLE_NOISE * size
        double = np.abs(numbers - short) <= _DOUBLE_NOISE * size
    return np.where((single | double) & (scale > 1), short, numbers)
