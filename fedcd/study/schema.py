"""The variables that the sites have agreed on."""

from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from fedcd.study.arrays import Ints
from fedcd.study.limits import MAX_LEVELS, MAX_VARIABLES
from fedcd.study.text import number_text

MISSING = 255
"""The code of a missing cell, where each cell is stored as the number of its level."""


class Variable(BaseModel):
    """One node of the graph. With `cuts`, its levels are the bins of a numeric column."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    levels: tuple[str, ...] = Field(max_length=MAX_LEVELS)
    """Empty when the study declares none and no site observed any."""
    cuts: tuple[FiniteFloat, ...] | None = None
    closed: Literal["right", "left"] = "right"
    continuous: bool = False
    """A numeric column that is used as it is, and so has no levels."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cuts is not None and len(self.cuts) + 1 != len(self.levels):
            raise ValueError("a binned variable has one more level than cuts")
        return self

    @classmethod
    def binned(cls, name: str, cuts: tuple[float, ...], closed: Literal["right", "left"]) -> Self:
        ends = ["-inf", *map(number_text, cuts), "inf"]
        levels = tuple(
            f"({low}, {high}{')' if high == 'inf' else ']'}"
            if closed == "right"
            else f"{'(' if low == '-inf' else '['}{low}, {high})"
            for low, high in pairwise(ends)
        )
        return cls(name=name, levels=levels, cuts=cuts, closed=closed)


Schema = Annotated[tuple[Variable, ...], Field(min_length=1, max_length=MAX_VARIABLES)]
"""Sorted by name, so that a variable's position does not depend on any file."""


def cardinalities(schema: Schema) -> Ints:
    return np.array([max(len(variable.levels), 1) for variable in schema], np.int64)
