"""The three requests of a differentially private run. All that answers one has noise in it.

A site takes the variables from the study, and works out each sensitivity for itself. So the
guarantee does not rest on anything else that a request says.
"""

import math
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from fedcd.study.declared import declared_schema
from fedcd.study.schema import Schema
from fedcd.sums.fields import triangle
from fedcd.sums.request import Answer, Request
from fedcd.sums.sample import Sample
from fedcd.sums.wire import Record

COUNT_UNIT = 1024
"""The integer that stands for one patient in a table."""
SCORE_UNIT = 256
"""The integer that stands for a score of 1."""
MOST_SCORES = 500
"""Over all variables. Exact noise takes about 40 microseconds for each product of two."""
MOST_NOISY_CELLS = 50_000

Rho = Annotated[float, Field(ge=1e-12, le=1e4)]
RunName = Annotated[str, Field(pattern=r"^[0-9a-f]{0,64}$")]
Scores = tuple[tuple[Annotated[float, Field(ge=-100, le=100)], ...], ...]
"""For each of a variable's scores, its value at each level."""


class Spending(Record):
    """What a whole run will cost, so that a site can refuse before any site has spent anything."""

    run: RunName
    rho: Rho


class NoisyAnswer(Answer):
    sharers: int = Field(ge=1)
    """The site added one part in this many of the noise's variance."""
    rows: NonNegativeInt | None = None
    """Its number of rows, with noise of its own."""


class PrivateRequest(Request):
    answer_type = NoisyAnswer

    rho: Rho
    """The cost of the noisy sums."""
    run: RunName = ""
    """A question that is repeated under one name gets the same draw again, at no cost."""

    @model_validator(mode="after")
    def _check_sample(self) -> Self:
        if self.sample != Sample():
            raise ValueError("a private request is about all rows")
        return self

    @cached_property
    def variables(self) -> Schema:
        return declared_schema(self.study)

    @property
    def cost(self) -> float:
        return self.rho

    @property
    def sensitivity(self) -> float:
        """The most that one patient adds to the sums, as a Euclidean length.

        Where there is a table for each variable, a patient is in at most one cell of each.
        """
        return COUNT_UNIT * math.sqrt(len(self.variables))

    def largest_family(self) -> int:
        return 1


class NoisyMargins(PrivateRequest):
    """For each variable, `sums` holds the count of each level, and then that of missing values."""

    def sums_size(self) -> int:
        return sum(len(variable.levels) + 1 for variable in self.variables)

    def summary(self) -> str:
        return "sites count each variable's levels, with noise"


class NoisyMoments(PrivateRequest):
    """Sums of products of level scores, around each site's own means.

    A site first counts its margins with all the noise that `site_rho` asks for, and keeps them.
    `sums` holds three lower triangles: the noisy products, and then, from those margins alone and
    in fixed point, the products of the site's means and the rows that hold each pair of variables.
    """

    site_rho: Rho
    scores: tuple[Scores, ...]
    bound: float = Field(ge=0.01, le=1e5)
    """A patient's scores are scaled down until their products are no longer than this."""

    @model_validator(mode="after")
    def _check_scores(self) -> Self:
        for variable, own in zip(self.variables, self.scores, strict=True):
            if any(len(score) != len(variable.levels) for score in own):
                raise ValueError("a score does not fit its variable")
        if not 0 < self.width <= MOST_SCORES:
            raise ValueError("no scores, or too many")
        return self

    @property
    def width(self) -> int:
        return sum(map(len, self.scores))

    @property
    def lengths(self) -> tuple[int, int, int]:
        return triangle(self.width), triangle(self.width), triangle(len(self.variables))

    @property
    def cost(self) -> float:
        return self.rho + self.site_rho

    @property
    def sensitivity(self) -> float:
        return self.bound * SCORE_UNIT**2

    def largest_family(self) -> int:
        return 2

    def sums_size(self) -> int:
        return sum(self.lengths)

    def summary(self) -> str:
        return "sites add up products of level scores, with noise"


class NoisyTables(PrivateRequest):
    """`sums` holds each family's table, of the rows that have all its variables."""

    families: tuple[Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)], ...]

    @model_validator(mode="after")
    def _check_families(self) -> Self:
        if max(map(max, self.families)) >= len(self.variables):
            raise ValueError("an unknown variable")
        if self.sums_size() > MOST_NOISY_CELLS:
            raise ValueError("too many cells")
        return self

    @property
    def shapes(self) -> list[list[int]]:
        return [[len(self.variables[v].levels) for v in family] for family in self.families]

    @property
    def sensitivity(self) -> float:
        return COUNT_UNIT * math.sqrt(len(self.families))

    def largest_family(self) -> int:
        return max(map(len, self.families))

    def sums_size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def summary(self) -> str:
        return "sites count each variable with its parents, with noise"
