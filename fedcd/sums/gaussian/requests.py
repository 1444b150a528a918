"""The queries of the additive model: where measurements lie, and the moments of all columns."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from fedcd.study.arrays import Ints
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.schema import Schema
from fedcd.sums.description import MAX_CUTS
from fedcd.sums.fields import triangle
from fedcd.sums.request import Request
from fedcd.sums.tables.families import Correction, CountTables
from fedcd.sums.wire import Record, Vector

MAX_COLUMNS = 2_000
BENDS = 3
"""Beside its normal score, a measurement has this many columns with which an effect can bend."""
LARGEST_SCORE = 3.2
"""Normal scores end here, so that no outlier has much weight."""


def _increase(numbers: tuple[float, ...]) -> bool:
    return all(low < high for low, high in pairwise(numbers))


class Ranks(Request):
    """For each variable in `cuts`, `sums` holds the number of values up to each cut.

    A categorical variable's values are the numbers of its levels. After each variable's counts
    comes a 1 if the site declines them.
    """

    optional = True

    variables: Schema
    cuts: dict[NonNegativeInt, Annotated[tuple[float, ...], Field(max_length=MAX_CUTS)]]

    @model_validator(mode="after")
    def _check_cuts(self) -> Self:
        if max(self.cuts) >= len(self.variables) or not all(map(_increase, self.cuts.values())):
            raise ValueError("an unknown variable, or cuts that do not increase")
        return self

    def sums_size(self) -> int:
        return sum(len(own) + 1 for own in self.cuts.values())

    def summary(self) -> str:
        return "sites agree on the scale of each measurement"


class FamilyTables(CountTables):
    """Unweighted tables that a run can do without. One that a site declines comes as zeros."""

    optional = True

    correction: Correction = Correction(weighting="pairwise", alpha=0.5, max_conditioning=0)

    def summary(self) -> str:
        return "sites count the tables in which interactions would show"


class Scale(Record):
    """How a variable becomes columns: by `levels`, or for a measurement by `knots` and `scores`."""

    levels: tuple[NonNegativeInt, ...] = Field(default=(), max_length=MAX_LEVELS)
    """Each of these levels has a dummy. All others together are the reference."""
    knots: tuple[float, ...] = Field(default=(), max_length=MAX_LEVELS)
    scores: tuple[Annotated[float, Field(ge=-LARGEST_SCORE, le=LARGEST_SCORE)], ...] = ()
    """The normal score at each knot. Between knots it follows a straight line."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.knots) != len(self.scores) or not _increase(self.knots):
            raise ValueError("the knots do not increase, or lack their scores")
        return self

    @property
    def width(self) -> int:
        return 1 + BENDS if self.knots else len(self.levels)


class Moments(Request):
    """The second moments of the columns, within and between the sites.

    `sums` holds a 1 if the site answers, a 1 if it declines, and the rows that have each pair of
    variables. Then come, in fixed point, each column's sum, the products around the site's own
    means, and the products of those means times the site's rows. The last begin with a constant
    column. A square goes as its lower half.
    """

    optional = True

    variables: Schema
    scales: tuple[Scale, ...]
    means: Vector
    """The columns' means over all sites so far, in fixed point. Site means are taken from these."""
    covariance: Vector
    """Empty, so that each product has the rows that hold both columns. Or the covariance within
    sites so far, in fixed point, so that each site takes an expectation step of EM."""

    @property
    def starts(self) -> Ints:
        """Where each variable's columns begin, and where the last one's end."""
        return np.cumsum([0, *(scale.width for scale in self.scales)])

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        columns = int(self.starts[-1])
        if len(self.scales) != len(self.variables) or not 0 < columns <= MAX_COLUMNS:
            raise ValueError("wrong number of columns")
        if len(self.means) != columns or len(self.covariance) not in (0, triangle(columns)):
            raise ValueError("wrong number of moments")
        return self

    @property
    def lengths(self) -> list[int]:
        """The length of each part of `sums`."""
        columns = int(self.starts[-1])
        pairs = triangle(len(self.variables))
        return [1, 1, pairs, columns, triangle(columns), triangle(columns + 1)]

    def sums_size(self) -> int:
        return sum(self.lengths)

    def summary(self) -> str:
        filling = ", with their holes filled by expectation" if len(self.covariance) else ""
        return f"sites sum the products of their columns{filling}"
