"""Build columns from texts, from numbers and from Arrow's strings."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.cells import strip
from fedcd.data.reading.table import Column, PackedValues, Positions
from fedcd.study.arrays import Floats
from fedcd.study.text import number_text

MANY = 1_000
"""A column with this many different numbers keeps them as floats, and not as a string each."""
_LONG_COLUMN = 50_000
_NEARLY_ALL = 0.99
LARGEST_EXACT = 1e15
"""A float holds every whole number below this. A longer one may be a code, and stays text."""


def make_column(name: str, texts: Iterable[str], index: Positions) -> Column:
    """The column of `texts[index]`, with padding stripped and equal or unused texts removed."""
    stripped = list(map(strip, texts))
    used = np.zeros(len(stripped), bool)
    used[index] = True
    positions: dict[str, int] = {}
    moved = [
        positions.setdefault(text, len(positions)) if occurs else 0
        for text, occurs in zip(stripped, used.tolist(), strict=True)
    ]
    return Column(name, tuple(positions), np.array(moved, _index_type(len(positions))).take(index))


def from_texts(name: str, cells: Iterable[str]) -> Column:
    positions: dict[str, int] = {}
    index = np.fromiter((positions.setdefault(cell, len(positions)) for cell in cells), np.uint32)
    return make_column(name, positions, index)


def from_numbers(name: str, numbers: Floats) -> Column:
    """The column of these numbers, among which NaN is an empty cell."""
    if numbers.dtype != np.float64:
        # Going through text keeps a narrow float's own shortest digits.
        narrow, index = np.unique(numbers, return_inverse=True)
        numbers = narrow.astype(str).astype(np.float64)[index]
    finite = np.isfinite(numbers)
    others, index = np.unique(numbers[~finite], return_inverse=True)
    texts = ("" if np.isnan(other) else str(other) for other in others)
    return _joined(make_column(name, texts, index), numbers[finite], finite)


def from_durations(name: str, durations: NDArray[np.timedelta64]) -> Column:
    """The column of their lengths in days."""
    return from_numbers(name, durations / np.timedelta64(1, "D"))


def from_arrow(name: str, cells: Any) -> Column:
    """The column of a chunked array of strings, among which null is an empty cell."""
    if not len(cells):  # To combine no chunks, Arrow would import pandas.
        return from_texts(name, ())
    coded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
    texts = (text or "" for text in coded.dictionary.to_pylist())
    return make_column(name, texts, _as_numpy(coded.indices))


def measurement_from_arrow(name: str, cells: Any, decimal_mark: str | None) -> Column:
    """Like `from_arrow`, and far quicker where most cells are different numbers."""
    import pyarrow
    from pyarrow import compute

    def as_floats(chosen: Any) -> Floats:
        texts = cells.filter(chosen)
        if decimal_mark == ",":
            texts = compute.replace_substring(texts, ",", ".")
        return _as_numpy(texts.cast(pyarrow.float64()).combine_chunks())

    plain, numbers = cells.is_valid(), None
    if decimal_mark == ".":
        # Most such columns hold nothing else, and trying that is quicker than a pattern.
        with suppress(pyarrow.ArrowInvalid):
            numbers = as_floats(plain)
    if numbers is None or not (np.abs(numbers) < LARGEST_EXACT).all():
        fraction = rf"([{decimal_mark}]\d+)?([eE][+-]?\d\d?)?" if decimal_mark else ""
        matches = compute.match_substring_regex(cells, rf"^-?\d{{1,15}}{fraction}$")
        plain = compute.and_kleene(plain, matches)
        numbers = as_floats(plain)
    others = from_arrow(name, cells.filter(compute.invert(plain)))
    is_number = _as_numpy(plain.cast(pyarrow.uint8()).combine_chunks()).view(bool)
    return _joined(others, numbers, is_number, decimal_mark)


def _joined(
    others: Column, numbers: Floats, is_number: NDArray[np.bool_], decimal_mark: str | None = None
) -> Column:
    """The column that has `numbers` in the rows that are marked, and `others` in the rest."""
    distinct, among_numbers = _values_and_index(numbers)
    values: Sequence[str] = PackedValues(tuple(others.values), distinct, decimal_mark)
    if len(distinct) < MANY and decimal_mark is None:
        values = (*others.values, *map(number_text, distinct.tolist()))
    index = np.empty(len(is_number), _index_type(len(values)))
    index[~is_number] = others.index
    index[is_number] = among_numbers + len(others.values)
    return Column(others.name, values, index)


def _values_and_index(numbers: Floats) -> tuple[Floats, Positions]:
    """The different numbers, and each row's among them.

    Where fractions hardly repeat, finding the few that do would take most of the reading time. So
    each row keeps its own, and only whole numbers, which codes for missing are, are merged.
    """
    sample = numbers[:: len(numbers) // MANY + 1]
    sample = sample[sample != np.floor(sample)]
    if len(numbers) < _LONG_COLUMN or len(np.unique(sample)) < _NEARLY_ALL * len(sample):
        return np.unique(numbers, return_inverse=True)
    whole = numbers == np.floor(numbers)
    codes, among_codes = np.unique(numbers[whole], return_inverse=True)
    index = np.cumsum(~whole, dtype=np.int32) + np.int32(len(codes) - 1)
    index[whole] = among_codes
    return np.concatenate((codes, numbers[~whole])), index


def respell(column: Column, texts: Sequence[str]) -> Column:
    """The column with `texts` in place of its own."""
    if isinstance(column.values, PackedValues):
        return replace(column, values=replace(column.values, texts=tuple(texts)))
    merged = make_column(column.name, texts, column.index)
    return replace(column, values=merged.values, index=merged.index)


def _as_numpy(array: Any) -> NDArray[Any]:
    """Arrow's own `to_numpy` imports pandas, which takes longer than reading most files."""
    return np.from_dlpack(array)


def _index_type(values: int) -> np.dtype[Any]:
    return np.min_scalar_type(max(values - 1, 0))
