"""How a batch of regressions, and the sums that answer it, are laid out in a message."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_BATCH_QUERIES
from fedcd.sums.fields import SumField
from fedcd.sums.regression.linear import MAX_PARAMETERS, Layout
from fedcd.sums.wire import LARGEST_FIXED, from_fixed

LARGEST_PARAMETER = 1e7

ROWS, WEIGHT, LOSS, ABSOLUTE, GRADIENT = range(5)
"""The places in the answer for one family. After the gradient comes the Hessian's lower half."""


def answer_size(parameters: int) -> int:
    return GRADIENT + parameters * (parameters + 3) // 2


def per_family(lengths: Ints | Sequence[int]) -> SumField:
    """A field of real numbers that is read as one array for each family."""
    ends = np.cumsum(lengths)
    return SumField(int(ends[-1]), lambda sums: np.split(from_fixed(sums), ends[:-1]))


@dataclass(frozen=True)
class Families:
    layout: Layout
    shapes: Ints2
    """For each family, its number of parents, and of other variables that its rows must have."""
    members: Ints
    """Family after family: the child, the parents and those other variables."""

    @cached_property
    def starts(self) -> Ints:
        """Where each family begins in `members`, and where the last one ends."""
        return np.concatenate(([0], np.cumsum(1 + self.shapes.sum(axis=1))))

    @cached_property
    def children(self) -> Ints:
        return np.asarray(self.members[self.starts[:-1]])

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
        if not np.diff(self.layout.starts)[self.children].all():
            raise ValueError("a child has no column")
        if self.sizes.max() > MAX_PARAMETERS or self.lengths.sum() > MAX_BATCH_CELLS:
            raise ValueError("batch too large")

    def __iter__(self) -> Iterator[tuple[list[int], list[int]]]:
        """Each child with its parents, and the other variables."""
        for variables, (parents, _) in zip(
            np.split(self.members, self.starts[1:-1]), self.shapes, strict=True
        ):
            yield variables[: 1 + parents].tolist(), variables[1 + parents :].tolist()


def check_range(bounds: Floats) -> None:
    """Sums travel in fixed point, where a sum that is too large wraps around unnoticed."""
    if not bounds.max() < LARGEST_FIXED:
        raise InputError(
            "A sum over its rows is too large to send. Look for extreme values, such as a code "
            "for missing that the study file does not list."
        )
