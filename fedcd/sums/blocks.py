"""The pieces of which every answer is made. Each says what it holds, and what it rests on.

The code that answers a request computes blocks, and decides nothing about disclosure. That is left
to `release` in release.py, which is the only code that turns blocks into bytes.

A block holds many items end to end, such as the thousands of tables of one round.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Ints
from fedcd.study.notices import Notice
from fedcd.study.profile import ColumnProfile
from fedcd.study.schema import Schema
from fedcd.sums.masking import Holdings, SignedHoldings

Lengths = Ints | Sequence[int] | int
"""How many numbers belong to each item. A single number holds for every item."""

NO_COUNT = np.iinfo(np.int64).max
"""Stands for the smallest count of an item in which nothing was counted."""


@dataclass(frozen=True)
class Members:
    """Which variables the rows behind each item must hold, as pairs of an item and a variable."""

    names: Sequence[str]
    items: Ints
    variables: Ints
    """Places in `names`."""
    any_hole_deletes: bool = False
    """Whether a hole in some other variable may cost a site a row too, as under IPW."""

    @classmethod
    def of(cls, schema: Schema, by_item: Sequence[Sequence[int]]) -> Self:
        items = np.repeat(np.arange(len(by_item)), np.array(list(map(len, by_item)), np.int64))
        variables = np.fromiter(chain.from_iterable(by_item), np.int64)
        return cls([variable.name for variable in schema], items, variables)

    def totals(self, of_variables: NDArray[Any], items: int) -> NDArray[Any]:
        """For each item, the sum of a figure over its variables."""
        return np.bincount(self.items, of_variables[self.variables], items)


@dataclass(frozen=True, eq=False)
class RowsBehind:
    """The rows and variables behind each item. A single number holds for every item."""

    rows: Ints
    """The number of rows behind each item."""
    variables: Ints | int
    """The number of variables in each statistic."""
    filters: Ints | int = 0
    """The number of further variables that decided which rows were kept."""
    smallest: Callable[[], Ints | int] = lambda: NO_COUNT
    """The fewest rows in any occupied cell of each item, without weights. See `smallest_counts`.

    It is a function because only a table that goes in clear needs it, and it can cost a recount.
    """
    members: Callable[[], Members] | None = None
    """Lets the site tell where it is alone in a masked sum. Without it, the site is sure of another
    only if that has enough rows with every variable of the request."""
    parameters: Ints | int = 0
    """The size of each regression. A policy limits that by the patients, and not by the
    variables."""
    inseparable: bool = False
    """Whether the items are wrong unless all rest on the same sites, as in a covariance matrix."""


def smallest_counts(cells: NDArray[Any], lengths: Lengths | None = None) -> Ints:
    """The smallest count above zero in each of several tables, or in all of `cells`."""
    occupied = np.append(np.rint(cells).astype(np.int64), 0)
    occupied[occupied <= 0] = NO_COUNT
    if isinstance(lengths, int):
        lengths = np.full(len(cells) // lengths, lengths)
    starts = [0] if lengths is None else np.cumsum(lengths) - lengths
    return np.asarray(np.minimum.reduceat(occupied, starts))


# Each of these blocks fills a field of the request, and is added over the sites.


@dataclass(frozen=True)
class Statistics:
    """Numbers from which counts of rows can be worked out. The policy calls them all "tables"."""

    basis: RowsBehind
    values: Ints
    lengths: Lengths = 1
    if_declined: Ints | int = 0
    """What is sent in place of `values` for an item that the site declines."""
    cell_names: Callable[[], NDArray[np.uint64]] | None = None
    """With these, a masked sum gets noise, and `values` must be in fixed point. See noise.py."""


class CountTable(Statistics):
    """Tables of counts, weighted or not."""


class RegressionSums(Statistics):
    """Sums over rows of values, of their products, or of the derivatives of a likelihood."""


@dataclass(frozen=True, kw_only=True)
class CompletedTable(CountTable):
    """Tables in which some of the rows had their holes filled."""

    observed: Callable[[], CountTable]
    """The part of each table that comes from rows which really hold its variables."""


@dataclass(frozen=True)
class Score:
    """Scores or test statistics."""

    basis: RowsBehind
    values: Callable[[Ints], NDArray[np.int64]]
    """The scores, given the numbers of rows that may be shown. The last axis runs over the items.

    A penalty or a weight that used the true numbers would give those away.
    """
    lengths: Lengths = 1


@dataclass(frozen=True)
class DeclinedItems:
    """A 1 for each item of a block that the site declines, and a 0 for each other."""

    of: Statistics | Score


@dataclass(frozen=True)
class RulesApplied:
    """For each of `RULES`, a 1 if the site declines some item of the answer under it."""


# Each of these blocks becomes a field of the answer, which always travels in clear.


@dataclass(frozen=True)
class Fact:
    """Something about the file or the policy that depends on no row's values."""

    value: object


@dataclass(frozen=True)
class PolicyRule:
    """The value that the site's policy has for the rule after which the field is named."""


@dataclass(frozen=True)
class Labels:
    """The labels that occur in some variables."""

    rows: Mapping[str, Mapping[str, int]]
    """For each variable, the number of rows with each label."""


@dataclass(frozen=True)
class Profiles:
    """How many values each column holds."""

    columns: Sequence[ColumnProfile]


@dataclass(frozen=True)
class HoldingsToSign:
    """The same numbers of values, for the other sites. They are signed once they are rounded."""

    holdings: Holdings
    sign: Callable[[Holdings], SignedHoldings]


@dataclass(frozen=True)
class Notices:
    """Sentences about the file, of which some name a customary code for missing."""

    texts: Callable[[int], Sequence[Notice]]
    """The sentences, given the fewest rows that must hold a code for it to be named."""


@dataclass(frozen=True)
class OwnFigures:
    """Figures of this site alone, one an item. They leave only where its own tables may."""

    basis: RowsBehind
    values: Sequence[object]
    if_withheld: object = None


@dataclass(frozen=True)
class Causes:
    """The causes of missingness that the site learned. They leave only where its own tables may."""

    learn: Callable[[], object]


Summed = Statistics | Score | DeclinedItems | RulesApplied
InClear = Fact | PolicyRule | Labels | Profiles | HoldingsToSign | Notices | OwnFigures | Causes
Block = Summed | InClear
