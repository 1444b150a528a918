"""The summary of each variable on its own: its missing values, and its levels or its moments."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Ints
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.blocks import (
    Block,
    CountTable,
    DeclinedItems,
    Members,
    RegressionSums,
    RowsBehind,
    smallest_counts,
)
from fedcd.sums.exact_moments import (
    LARGEST_VALUE,
    VARIANCE_DIGITS,
    Variation,
    to_variance_digits,
    variation,
)
from fedcd.sums.fields import Fields, integers, reals
from fedcd.sums.request import Request
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed


class VariableSummary(NamedTuple):
    """One variable, over all sites."""

    declined: bool
    """Whether a site's policy kept its part back. The other figures then lack that site."""
    sites: int
    """The number of sites that have values."""
    observed: int
    """The number of values. The variable is missing in all other rows."""
    level_counts: Floats
    """Empty for a measurement."""
    variation: Variation | None
    """None for a categorical variable."""


class Summary(Request):
    """`read` turns the answers into a `VariableSummary` for each variable.

    A subclass can add fields, and can choose other rows by overriding `values` and `members`.
    """

    variables: Schema

    def fields(self) -> Fields:
        size = len(self.variables)
        return {
            "declined": integers(size),
            "sites": integers(size),
            "observed": integers(size),
            "level_counts": reals(sum(self._levels)),
            "moments": integers(sum(v.continuous for v in self.variables), VARIANCE_DIGITS),
        }

    def values(self, view: View) -> list[Floats]:
        """Each variable's numbers or level codes, without the missing ones."""
        observed = []
        for variable, codes in zip(self.variables, view.codes(self.variables), strict=True):
            if variable.continuous and (cells := view.data.cells(variable.name)):
                numbers = view.take(cells.numbers()[cells.column.index])
                observed.append(numbers[~np.isnan(numbers)].clip(-LARGEST_VALUE, LARGEST_VALUE))
            else:
                observed.append(codes[codes != MISSING])
        return observed

    def members(self) -> Members:
        """For each variable, the variables that a row must hold to be among its `values`."""
        return Members.of(self.variables, [[place] for place in range(len(self.variables))])

    def compute(self, view: View) -> Mapping[str, Block]:
        values = self.values(view)
        counts = [
            np.bincount(codes.astype(np.int64), minlength=levels) if levels else np.zeros(0)
            for codes, levels in zip(values, self._levels, strict=True)
        ]

        def smallest() -> Ints:
            return np.concatenate(list(map(smallest_counts, counts)))

        observed = np.array(list(map(len, values)))
        return self.blocks(values, counts, RowsBehind(observed, 1, 0, smallest, self.members))

    def blocks(
        self, values: Sequence[Floats], level_counts: Sequence[Any], basis: RowsBehind
    ) -> dict[str, Block]:
        """The blocks of the fields above. `basis` has an item for each variable."""
        measured = np.array([variable.continuous for variable in self.variables])
        digits = list(map(to_variance_digits, compress(values, measured)))
        counted = partial(CountTable, basis)
        return {
            "declined": DeclinedItems(counted(basis.rows)),
            "sites": counted(np.sign(basis.rows)),
            "observed": counted(basis.rows),
            "level_counts": counted(to_fixed(np.concatenate(level_counts)), self._levels),
            "moments": RegressionSums(
                basis, np.array(digits, np.int64).ravel(), measured * VARIANCE_DIGITS
            ),
        }

    def read(self, sums: Mapping[str, Any]) -> list[VariableSummary]:
        """`sums` is the `fields` of the answers."""
        level_counts = np.split(sums["level_counts"], np.cumsum(self._levels)[:-1])
        moments, observed = iter(sums["moments"]), sums["observed"].tolist()
        return [
            VariableSummary(
                declined=bool(sums["declined"][place]),
                sites=int(sums["sites"][place]),
                observed=observed[place],
                level_counts=level_counts[place],
                variation=variation(next(moments), observed[place]) if v.continuous else None,
            )
            for place, v in enumerate(self.variables)
        ]

    @property
    def _levels(self) -> list[int]:
        return [0 if variable.continuous else len(variable.levels) for variable in self.variables]

    def summary(self) -> str:
        return "sites summarise each variable"
