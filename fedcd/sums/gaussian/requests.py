"""The queries of the additive model: where measurements lie, and the moments of all columns."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from fedcd.study.arrays import Ints
from fedcd.study.schema import Schema
from fedcd.sums.description import MAX_CUTS
from fedcd.sums.fields import triangle
from fedcd.sums.request import Request
from fedcd.sums.tables.families import Correction, CountTables
from fedcd.sums.terms import Term, column_starts
from fedcd.sums.wire import Vector

MAX_COLUMNS = 2_000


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


class Moments(Request):
    """The second moments of the columns, within and between the sites.

    `sums` holds a 1 if the site answers, a 1 if it declines, and the rows that have each pair of
    variables. Then come, in fixed point, each column's sum, the products around the site's own
    means, and the products of those means times the site's rows. The last begin with a constant
    column. A square goes as its lower half.
    """

    optional = True

    variables: Schema
    terms: tuple[Term, ...]
    means: Vector
    """The columns' means over all sites so far, in fixed point. Site means are taken from these."""
    covariance: Vector
    """Empty, so that each product has the rows that hold both columns. Or the covariance within
    sites so far, in fixed point, so that each site takes an expectation step of EM."""

    @property
    def starts(self) -> Ints:
        """Where each variable's columns begin, and where the last one's end."""
        return column_starts(self.terms)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        columns = int(self.starts[-1])
        if len(self.terms) != len(self.variables) or not 0 < columns <= MAX_COLUMNS:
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
