"""The queries of the linear mixed model: moments, and the derivatives of a log-likelihood."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.arrays import Ints
from fedcd.study.limits import MAX_BATCH_CELLS
from fedcd.study.schema import Schema
from fedcd.sums.exact_moments import DIGITS
from fedcd.sums.lim.noise_grid import KNOTS
from fedcd.sums.regression.layout import LARGEST_PARAMETER, Families
from fedcd.sums.regression.linear import Layout
from fedcd.sums.request import Request
from fedcd.sums.terms import Term
from fedcd.sums.wire import Vector, from_fixed

MAX_DESIGN_COLUMNS = 2_500
SHAPE_SIZE = 2 + KNOTS
"""The sums of some residuals' squares and absolute values, and their smooth histogram."""
BEND_ENDS = (-3.0, -0.7, 0.0, 0.7, 3.0)
"""The ends of the pieces of a broken line, in standard deviations of a measurement."""
BEND_PIECES = len(BEND_ENDS) - 1

Rows = Literal["complete", "filled", "observed"]
"""The rows that miss nothing; all rows, with values drawn for their holes; or for each query the
rows that hold its variables, weighted by the site's model of its missingness."""


class Margins(Request):
    """`sums` holds the rows that have each pair of variables, as a square. Then, for each variable,
    come the counts of its levels, or the digits of its sum and its sum of squares."""

    variables: Schema
    complete_rows: bool = False
    heaps: bool = False
    """Whether a measurement's sums end with the site's rows if its values heap, and else 0."""

    def sums_size(self) -> int:
        own = (DIGITS + self.heaps if v.continuous else len(v.levels) for v in self.variables)
        return len(self.variables) ** 2 + sum(own)

    def summary(self) -> str:
        return "sites sum their columns"


def layout_of(variables: Schema, terms: tuple[Term, ...]) -> Layout:
    return Layout([term.width for term in terms], [v.continuous for v in variables])


class DesignRequest(Request):
    variables: Schema
    terms: tuple[Term, ...]
    rows: Rows
    seed: int = Field(ge=0, lt=2**63)
    shared: Vector
    """Empty, or the columns' second moments over all sites, in fixed point. A site fills from
    these the variables of which it has too few values to fill them by itself."""

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.variables, self.terms)

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        for variable, term in zip(self.variables, self.terms, strict=True):
            if (term.numeric != variable.continuous and term.width) or term.bent:
                raise ValueError("a term does not fit its variable")
            if any(level >= len(variable.levels) for level in term.levels):
                raise ValueError("unknown level")
        columns = int(self.layout.starts[-1])
        if columns > MAX_DESIGN_COLUMNS or len(self.shared) not in (0, columns**2):
            raise ValueError("wrong number of columns")
        return self


class Products(DesignRequest):
    """`sums` holds two squares: the rows that have each pair of columns, and in fixed point the
    sums of their products."""

    of_means: bool = False
    """Whether a third square follows: those sums if each row held its site's means."""

    def sums_size(self) -> int:
        return (2 + self.of_means) * int(self.layout.starts[-1]) ** 2

    def summary(self) -> str:
        return "sites sum the products of their columns"


class EquationsRequest(DesignRequest):
    """Asks about many equations, each with its own parameters."""

    families: Vector
    members: Vector
    parameters: Vector
    alpha: float = Field(gt=0, lt=1)
    max_conditioning: int = Field(ge=0)
    least_squares: bool = False
    """Whether a continuous child has the Gaussian loss, and not Laplace's."""
    shifted: tuple[int, ...] = ()
    """The children that have their own intercept at each site. It stays there."""

    @cached_property
    def batch(self) -> Families:
        return Families(self.layout, self.families.reshape(-1, 2), self.members)

    @model_validator(mode="after")
    def _check_families(self) -> Self:
        self.batch.check()
        if self.batch.sizes.sum() != len(self.parameters):
            raise ValueError("wrong number of parameters")
        if np.abs(from_fixed(self.parameters)).max() > LARGEST_PARAMETER:
            raise ValueError("a parameter is too large")
        if self.sums_size() > MAX_BATCH_CELLS:
            raise ValueError("batch too large")
        return self


class Derivatives(EquationsRequest):
    """For each family, its negative log-likelihood at `parameters`, with two derivatives.

    All but the count of rows is in fixed point. For a continuous child, the last derivative is
    along the parameters themselves, which keeps it precise however small the noise is. Under
    `least_squares`, the `SHAPE_SIZE` sums of each continuous child follow after all families.
    """

    @property
    def shape_lengths(self) -> Ints:
        children = self.members[self.batch.starts[:-1]]
        continuous = np.array(self.layout.continuous)[children]
        return np.asarray(continuous * SHAPE_SIZE * self.least_squares, np.int64)

    def sums_size(self) -> int:
        return int(self.batch.lengths.sum() + self.shape_lengths.sum())

    def summary(self) -> str:
        return f"a step in the fit of {len(self.batch.shapes):,} equations"


def measured(layout: Layout, variables: list[int]) -> list[int]:
    return [v for v in variables if layout.continuous[v] and layout.widths[v]]


def check_columns(layout: Layout, parents: list[int], also: list[int]) -> int:
    return len(layout.inputs(parents)) + BEND_PIECES * len(measured(layout, parents + also)) + 2


def check_size(layout: Layout, child: int, parents: list[int], also: list[int]) -> int:
    columns = check_columns(layout, parents, also)
    return layout.widths[child] * columns * (columns + 1) // 2


class Residuals(EquationsRequest):
    """For each column of each family's child, the lower half of a square of sums of products.

    Its columns are the equation's inputs, the pieces of a broken line in each measurement among the
    parents and the other variables, the residual, and for a continuous child the residual's size.
    """

    @cached_property
    def lengths(self) -> list[int]:
        return [check_size(self.layout, own[0], own[1:], also) for own, also in self.batch]

    def sums_size(self) -> int:
        return sum(self.lengths)

    def summary(self) -> str:
        return f"sites check the residuals of {len(self.lengths):,} equations"
