"""The summary of each variable, and whether a measurement's values heap."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedcd.study.arrays import Floats
from fedcd.sums.blocks import Block, CountTable, Members, RowsBehind
from fedcd.sums.fields import Fields, integers
from fedcd.sums.summary import Summary
from fedcd.sums.terms import values
from fedcd.sums.view import View

_HEAP_RATIO, _HEAP_MARGIN = 2, 4
"""A heap holds this many times the rows of the next value on either side, and this many more."""
_HEAPED_SHARE = 0.02
"""A smaller share of rows in heaps hardly changes the shape of a distribution."""


class HeapingSummary(Summary):
    complete_rows: bool = False
    """Whether only the rows without a missing value count."""

    def fields(self) -> Fields:
        # For each measurement, the site's number of values if they heap, and otherwise 0.
        return {**super().fields(), "heaped": integers(len(self.variables))}

    def values(self, view: View) -> list[Floats]:
        numbers = values(view, self.variables)
        observed = ~np.isnan(numbers)
        if self.complete_rows:
            observed &= observed.all(axis=0)
        return [row[kept] for row, kept in zip(numbers, observed, strict=True)]

    def members(self) -> Members:
        if not self.complete_rows:
            return super().members()
        return Members.of(self.variables, [range(len(self.variables))] * len(self.variables))

    def blocks(
        self, values: Sequence[Floats], level_counts: Sequence[Any], basis: RowsBehind
    ) -> dict[str, Block]:
        heaped = [v.continuous and _heaps(x) for v, x in zip(self.variables, values, strict=True)]
        blocks = super().blocks(values, level_counts, basis)
        return blocks | {"heaped": CountTable(basis, basis.rows * np.array(heaped))}


def _heaps(numbers: Floats) -> bool:
    """Whether values pile up, as at a detection limit or at favoured round numbers."""
    padded = np.pad(np.unique(numbers, return_counts=True)[1], 1)
    counts, beside = padded[1:-1], np.maximum(padded[:-2], padded[2:])
    in_heaps = counts[counts > _HEAP_RATIO * beside + _HEAP_MARGIN].sum()
    return bool(in_heaps > _HEAPED_SHARE * len(numbers))
