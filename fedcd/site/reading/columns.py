"""Build and rework columns without holding a string for each cell."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcd.site.reading.cells import strip
from fedcd.site.table import Column


def make_column(
    name: str, texts: Sequence[str], index: NDArray[np.integer[Any]], *, dated: bool = False
) -> Column:
    """The column of `texts[index]`, with padding stripped and equal or unused texts removed."""
    used = np.zeros(len(texts), dtype=bool)
    used[index] = True
    positions: dict[str, int] = {}
    moved = [
        positions.setdefault(strip(text), len(positions)) if occurs else 0
        for text, occurs in zip(texts, used.tolist(), strict=True)
    ]
    renumber = np.array(moved, dtype=_index_type(len(positions)))
    return Column(name, tuple(positions), renumber[index], dated=dated)


def respell(column: Column, texts: Sequence[str]) -> Column:
    """The column with `texts` in place of its values."""
    merged = make_column(column.name, texts, column.index)
    return replace(column, values=merged.values, index=merged.index)


class ColumnBuilder:
    """Collects a column a chunk of rows at a time."""

    def __init__(self) -> None:
        self._positions: defaultdict[str, int] = defaultdict(count().__next__)
        self._chunks: list[NDArray[np.unsignedinteger[Any]]] = []

    def add(self, cells: Iterable[str]) -> None:
        self._keep(self._locate(cells))

    def add_coded(self, texts: Iterable[str], index: NDArray[np.integer[Any]]) -> None:
        """Add the cells `texts[index]`."""
        self._keep(self._locate(texts)[index])

    def build(self, name: str, *, dated: bool = False) -> Column:
        """Hand over the column, and free what was collected."""
        texts = list(self._positions)
        index = np.concatenate(self._chunks or [np.empty(0, np.uint8)])
        self._positions.clear()
        self._chunks.clear()
        return make_column(name, texts, index, dated=dated)

    def _locate(self, cells: Iterable[str]) -> NDArray[np.uint32]:
        return np.fromiter(map(self._positions.__getitem__, cells), np.uint32)

    def _keep(self, index: NDArray[np.uint32]) -> None:
        self._chunks.append(index.astype(_index_type(len(self._positions))))


def _index_type(values: int) -> np.dtype[Any]:
    return np.min_scalar_type(max(values - 1, 0))
