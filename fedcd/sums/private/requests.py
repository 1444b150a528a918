"""The three requests of a differentially private run. All that answers one has noise in it.

A site takes the variables from the study, and works out each sensitivity for itself. So the
guarantee does not rest on anything else that a request says.
"""

import math
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from fedcd.study.declared import declared_schema
from fedcd.study.schema import Schema
from fedcd.sums.fields import Fields, SumField, symmetric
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


def _counts(lengths: list[int]) -> SumField:
    """Several tables of noisy counts, each read as a flat array in patients."""
    return SumField(sum(lengths), lambda sums: np.split(sums / COUNT_UNIT, np.cumsum(lengths)[:-1]))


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
    """For each variable, the count of each level, and then that of its missing values."""

    def fields(self) -> Fields:
        return {"margins": _counts([len(variable.levels) + 1 for variable in self.variables])}

    def summary(self) -> str:
        return "sites count each variable's levels, with noise"


class NoisyMoments(PrivateRequest):
    """Sums of products of level scores, around each site's own means.

    A site first counts its margins with all the noise that `site_rho` asks for, and keeps them.
    It is not `Moments`, because the guarantee needs each patient's products to be bounded, and the
    means to have noise of their own.
    """

    site_rho: Rho
    scores: tuple[Scores, ...]
    bound: float = Field(ge=0.01, le=1e5)
    """A patient's scores are scaled down until their products are no longer than this."""

    @model_validator(mode="after")
    def _check_scores(self) -> Self:
        for variable, scores in zip(self.variables, self.scores, strict=True):
            if any(len(score) != len(variable.levels) for score in scores):
                raise ValueError("a score does not fit its variable")
        if not 0 < self.width <= MOST_SCORES:
            raise ValueError("no scores, or too many")
        return self

    @property
    def width(self) -> int:
        return sum(map(len, self.scores))

    @property
    def cost(self) -> float:
        return self.rho + self.site_rho

    @property
    def sensitivity(self) -> float:
        return self.bound * SCORE_UNIT**2

    def largest_family(self) -> int:
        return 2

    def fields(self) -> Fields:
        return {
            "within": symmetric(self.width, lambda n: SumField(n, lambda x: x / SCORE_UNIT**2)),
            # These two come from the noisy margins alone: the site's rows times the products of its
            # means, and the rows that hold each pair of variables.
            "between": symmetric(self.width),
            "pairs": symmetric(len(self.variables)),
        }

    def summary(self) -> str:
        return "sites add up products of level scores, with noise"


class NoisyTables(PrivateRequest):
    """Each family's table, of the rows that have all its variables."""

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

    def fields(self) -> Fields:
        return {"tables": _counts(list(map(math.prod, self.shapes)))}

    def summary(self) -> str:
        return "sites count each variable with its parents, with noise"
