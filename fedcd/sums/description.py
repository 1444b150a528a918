"""The set-up rounds, in which the sites agree on variables, levels and bins."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from fedcd.study.limits import MAX_COLUMNS, MAX_LEVELS, MAX_VARIABLES
from fedcd.study.notices import Notice
from fedcd.study.profile import ColumnProfile
from fedcd.sums.request import Answer, Request

MAX_SPELLINGS = 4 * MAX_LEVELS
"""A level can be spelled in several ways, such as "Male", "male" and "MALE"."""
MAX_CUTS = 100 * MAX_LEVELS
"""The search for quantiles tries up to 100 round numbers near each cut."""


class Profile(Answer):
    rows: int = Field(gt=0, lt=2**32)
    columns: tuple[ColumnProfile, ...] = Field(max_length=MAX_COLUMNS)
    unused: tuple[str, ...] = ()
    """The names of the columns that the study leaves out."""
    notices: tuple[Notice, ...] = ()


class Describe(Request):
    """Read your file, and describe its columns without giving any value."""

    answer_type = Profile

    def summary(self) -> str:
        return "sites read and describe their tables"


class Levels(Answer):
    levels: dict[str, Annotated[tuple[str, ...], Field(max_length=MAX_SPELLINGS)]]
    """The spellings that occur in each categorical variable, sorted."""


class Survey(Request):
    """List the levels of some variables, and for others count the values up to each cut.

    For each variable in `cuts`, in order, `sums` holds one count a cut.
    """

    answer_type = Levels
    fewer_counts = "give cut points in the study file"

    levels_of: tuple[str, ...] = Field(max_length=MAX_VARIABLES)
    cuts: dict[str, Annotated[tuple[float, ...], Field(max_length=MAX_CUTS)]] = Field(
        max_length=MAX_VARIABLES
    )

    @model_validator(mode="after")
    def _check_cuts(self) -> Self:
        if any(low >= high for own in self.cuts.values() for low, high in pairwise(own)):
            raise ValueError("the cuts do not increase")
        return self

    def names(self) -> list[str]:
        return [*self.levels_of, *self.cuts]

    def sums_size(self) -> int:
        return sum(map(len, self.cuts.values()))

    def summary(self) -> str:
        return "sites agree on levels and bins" if self.cuts else "sites agree on levels"
