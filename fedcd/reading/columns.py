"""Build and rework columns without holding a string for each cell."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcd.reading.cells import may_be_padded, strip
from fedcd.reading.table import Column
from fedcd.reading.texts import MANY, Texts, compact

_Index = NDArray[np.integer[Any]] | slice
_ALL = slice(None)


def make_column(
    name: str, texts: Sequence[str], index: NDArray[np.integer[Any]], *, dated: bool = False
) -> Column:
    """The column of `texts[index]`, with padding stripped and equal or unused texts removed."""
    used = np.zeros(len(texts), dtype=bool)
    used[index] = True
    if not may_be_padded(texts) and len(set(texts)) == len(texts):
        kept = list(compress(texts, used.tolist()))
        renumber = (used.cumsum() - 1).astype(_index_type(len(kept)))
        return Column(name, compact(kept), renumber[index], dated=dated)
    positions: dict[str, int] = {}
    moved = [
        positions.setdefault(strip(text), len(positions)) if occurs else 0
        for text, occurs in zip(texts, used.tolist(), strict=True)
    ]
    renumber = np.array(moved, dtype=_index_type(len(positions)))
    return Column(name, compact(list(positions)), renumber[index], dated=dated)


def respell(column: Column, texts: Sequence[str]) -> Column:
    """The column with `texts` in place of its values."""
    merged = make_column(column.name, texts, column.index)
    return replace(column, values=merged.values, index=merged.index)


class ColumnBuilder:
    """Collects a column a chunk of rows at a time.

    Where values hardly repeat, as in unrounded measurements, the chunks wait in packed form. So
    only one such column at a time has a string for each value.
    """

    def __init__(self) -> None:
        self._positions: defaultdict[str, int] = defaultdict(count().__next__)
        self._chunks: list[NDArray[np.unsignedinteger[Any]]] = []
        self._rows = 0
        self._waiting: list[tuple[Texts, _Index]] = []

    def add(self, texts: Sequence[str], index: _Index = _ALL) -> None:
        """Add the cells `texts[index]`."""
        if len(self._positions) > max(MANY, self._rows / 2):
            self._waiting.append((Texts(texts), index))
        else:
            self._take(texts, index)

    def build(self, name: str, *, dated: bool = False) -> Column:
        """Hand over the column, and free what was collected."""
        for chunk in self._waiting:
            self._take(*chunk)
        self._waiting.clear()
        texts = list(self._positions)
        index = np.concatenate(self._chunks or [np.empty(0, np.uint8)])
        self._positions.clear()
        self._chunks.clear()
        return make_column(name, texts, index, dated=dated)

    def _take(self, texts: Iterable[str], index: _Index) -> None:
        found = np.fromiter(map(self._positions.__getitem__, texts), np.uint32)[index]
        self._chunks.append(found.astype(_index_type(len(self._positions))))
        self._rows += len(found)


def _index_type(values: int) -> np.dtype[Any]:
    return np.min_scalar_type(max(values - 1, 0))
