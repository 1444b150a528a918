"""How a variable becomes the columns of a design matrix.

The coordinator agrees on one `Term` for each variable and sends it with a request. A site reads its
numbers with `values`, and expands them with `Term.columns` or `design_matrix`.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.schema import MISSING, Schema, Variable
from fedcd.sums.exact_moments import LARGEST_VALUE
from fedcd.sums.view import SiteRows, View, all_codes
from fedcd.sums.wire import Record

BENDS = 3
"""The number of columns that let an effect bend, beside the normal score itself."""
LARGEST_NORMAL_SCORE = 3.2
"""Normal scores are cut off here, so that no outlier has much weight."""
LARGEST_STANDARD_SCORE = 1e5
"""Standardised values are cut off here. Only a sample of over 1e10 rows could pass it."""
_STEEPNESS = 1.15
"""The bends are polynomials in tanh(_STEEPNESS * score), so they level off in both tails."""

_NormalScore = Annotated[float, Field(ge=-LARGEST_NORMAL_SCORE, le=LARGEST_NORMAL_SCORE)]


class Term(Record):
    """The columns of one variable. `Term()` has none, as befits a variable that is constant.

    The bases are:

    - "dummies": an indicator for each of `levels`.
    - "standardised": the value less `mean`, over `deviation`. With `knots`, in standard deviations,
      the columns of a restricted cubic spline follow it (Harrell 2015, section 2.4.5).
    - "normal scores": the broken line through `knots` and `scores`, which maps the value to the
      Gaussian quantile of its rank. With `bends`, `BENDS` polynomials in that score follow it.
    """

    basis: Literal["dummies", "standardised", "normal scores"] = "dummies"
    levels: tuple[NonNegativeInt, ...] = Field(default=(), max_length=MAX_LEVELS)
    """Places among the variable's levels. All others together are the reference."""
    mean: float = 0.0
    deviation: PositiveFloat = 1.0
    knots: tuple[float, ...] = Field(default=(), max_length=MAX_LEVELS)
    scores: tuple[_NormalScore, ...] = ()
    bends: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.levels)) < len(self.levels) or (self.levels and self.numeric):
            raise ValueError("a level is repeated, or belongs to a numeric term")
        if any(low >= high for low, high in pairwise(self.knots)):
            raise ValueError("the knots do not increase")
        if self.basis == "normal scores":
            if not self.knots or len(self.knots) != len(self.scores):
                raise ValueError("normal scores need knots, and a score for each")
        elif self.scores or self.bends:
            raise ValueError("only normal scores have scores and bends")
        elif self.knots and (len(self.knots) < 3 or not self.numeric):
            raise ValueError("a spline is numeric, and has three knots or more")
        return self

    @property
    def numeric(self) -> bool:
        """Whether the first column rises with the variable's value."""
        return self.basis != "dummies"

    @property
    def straight(self) -> int:
        """The number of columns of a straight effect. They come first."""
        return 1 if self.numeric else len(self.levels)

    @property
    def bent(self) -> int:
        """The number of further columns, with which an effect can bend."""
        return max(len(self.knots) - 2, 0) if self.basis == "standardised" else BENDS * self.bends

    @property
    def width(self) -> int:
        return self.straight + self.bent

    def columns(self, numbers: Floats, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """An array with one row for each column. It is NaN wherever `numbers` is."""
        columns = np.empty((self.width, len(numbers)), dtype)
        if self.basis == "dummies":
            columns[:] = numbers == np.array(self.levels)[:, None]
            columns[:, np.isnan(numbers)] = np.nan
        elif self.basis == "standardised":
            standardised = (numbers - self.mean) / self.deviation
            columns[0] = standardised.clip(-LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)
            if self.bent:
                columns[1:] = _restricted_cubic_spline(columns[0], self.knots)
        else:
            columns[0] = np.interp(numbers, self.knots, self.scores)
            if self.bent:
                columns[1:] = _chebyshev_polynomials(np.tanh(_STEEPNESS * columns[0]))
        return columns


def _restricted_cubic_spline(x: Floats, knots: tuple[float, ...]) -> Floats2:
    at = np.array(knots)[:, None]
    beyond = np.maximum(x - at, 0)
    cubes = beyond * beyond * beyond
    share = (at[-1] - at[:-2]) / (at[-1] - at[-2])
    return np.asarray(
        (cubes[:-2] - share * cubes[-2] + (share - 1) * cubes[-1]) / (at[-1] - at[0]) ** 2
    )


def _chebyshev_polynomials(x: Floats) -> list[Floats]:
    """`BENDS` of them, from degree 2 upward."""
    polynomials = [np.ones_like(x), x]
    for _ in range(BENDS):
        polynomials.append(2 * x * polynomials[-1] - polynomials[-2])
    return polynomials[2:]


def column_starts(terms: Sequence[Term]) -> Ints:
    """Where each term's columns begin in the design matrix, and where the last one's end."""
    return np.cumsum([0, *(term.width for term in terms)])


def column_owners(terms: Sequence[Term]) -> Ints:
    """For each column of the design matrix, the place of its term."""
    return np.repeat(np.arange(len(terms)), [term.width for term in terms])


def design_matrix(terms: Sequence[Term], numbers: Floats2) -> Floats2:
    """The columns of all terms, without a constant. `numbers` has one row for each term."""
    return np.vstack([term.columns(row) for term, row in zip(terms, numbers, strict=True)])


def is_measurement(variable: Variable) -> bool:
    """Whether a site holds numbers for the variable, though the run may have cut them into bins."""
    return variable.continuous or variable.cuts is not None


def values(view: View, variables: Schema) -> Floats2:
    """A row for each variable, with its numbers or its codes. A site keeps them between rounds."""

    def read() -> list[Floats2]:
        return [
            np.array(
                [
                    _read(view.data, variables, v, not each.continuous)
                    for v, each in enumerate(variables)
                ]
            )
        ]

    return view.take(view.data.recall("values", variables, read)[0])


def values_of(view: View, variables: Schema, place: int) -> Floats:
    """A measurement's numbers, or a categorical variable's level codes. NaN stands for missing."""
    return view.take(_read(view.data, variables, place, not is_measurement(variables[place])))


def _read(data: SiteRows, variables: Schema, place: int, as_codes: bool) -> Floats:
    variable = variables[place]
    if as_codes:
        codes = all_codes(data, variables)[place]
        return np.where(codes == MISSING, np.nan, codes)
    if not (cells := data.cells(variable.name)):
        return np.full(data.table.rows, np.nan)
    numbers = np.asarray(cells.numbers()[cells.column.index])
    if variable.continuous:
        # A refusal must not turn on a rare value, so such a one is read as missing.
        too_large = np.abs(numbers) > LARGEST_VALUE
        numbers[too_large] = np.nan
        if (cells.counts[cells.column.index[too_large]] >= data.policy.min_count).any():
            raise InputError(
                f"{data.table.origin}, column {cells.column.name!r}: a value is beyond "
                f"{LARGEST_VALUE:g}. Use a larger unit, or list the value under `missing` in "
                "the study file."
            )
    return numbers
