"""How a batch of regressions, and the sums that answer it, are laid out in a message."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedcd.study.arrays import Ints, Ints2
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_BATCH_QUERIES
from fedcd.sums.regression.linear import MAX_PARAMETERS, Layout

LARGEST_PARAMETER = 1e7

ROWS, WEIGHT, LOSS, ABSOLUTE, GRADIENT = range(5)
"""The places in the answer for one family. After the gradient comes the Hessian's lower half."""


def answer_size(parameters: int) -> int:
    return GRADIENT + parameters * (parameters + 3) // 2


@dataclass(frozen=True)
class Families:
    layout: Layout
    shapes: Ints2
    """A row a family: its number of parents, and of other variables that its rows must have."""
    members: Ints
    """Family after family: the child, the parents and those other variables."""

    @cached_property
    def starts(self) -> Ints:
        """Where each family begins in `members`, and where the last one ends."""
        return np.concatenate(([0], np.cumsum(1 + self.shapes.sum(axis=1))))

    @cached_property
    def sizes(self) -> Ints:
        """The number of parameters of each family."""
        widths, first = np.diff(self.layout.starts), self.starts[:-1]
        running, children = np.cumsum(widths[self.members]), self.members[first]
        inputs = 1 + running[first + self.shapes[:, 0]] - running[first]
        return np.asarray(widths[children] * inputs + np.array(self.layout.continuous)[children])

    @cached_property
    def lengths(self) -> Ints:
        """The length of each family's answer."""
        return np.array([answer_size(size) for size in self.sizes.tolist()], np.int64)

    def check(self) -> None:
        """Raise ValueError unless every index is in range and every size within its limit."""
        count = len(self.layout.widths)
        if not 0 < len(self.shapes) <= MAX_BATCH_QUERIES:
            raise ValueError("wrong number of families")
        if self.shapes.min() < 0 or self.shapes.max() >= count:
            raise ValueError("sizes out of range")
        if self.starts[-1] != len(self.members):
            raise ValueError("wrong number of members")
        if self.members.min() < 0 or self.members.max() >= count:
            raise ValueError("unknown variable")
        if not np.diff(self.layout.starts)[self.members[self.starts[:-1]]].all():
            raise ValueError("a child has no column")
        if self.sizes.max() > MAX_PARAMETERS or self.lengths.sum() > MAX_BATCH_CELLS:
            raise ValueError("batch too large")

    def __iter__(self) -> Iterator[tuple[list[int], list[int]]]:
        """Each child with its parents, and the other variables."""
        for own, (parents, _) in zip(
            np.split(self.members, self.starts[1:-1]), self.shapes, strict=True
        ):
            yield own[: 1 + parents].tolist(), own[1 + parents :].tolist()
