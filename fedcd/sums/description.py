"""The set-up rounds, in which the sites agree on the variables and their levels."""

from typing import Annotated

from pydantic import Field

from fedcd.study.limits import MAX_COLUMNS, MAX_LEVELS, MAX_VARIABLES
from fedcd.study.notices import Notice
from fedcd.study.profile import ColumnProfile
from fedcd.sums.request import Answer, Request

MAX_SPELLINGS = 4 * MAX_LEVELS
"""A level can be spelled in several ways, such as "Male", "male" and "MALE"."""


class Profile(Answer):
    rows: int = Field(ge=0, lt=2**32)
    """The eligible patients, as `SiteData.stated_rows` gives them."""
    columns: tuple[ColumnProfile, ...] = Field(max_length=MAX_COLUMNS)
    unused: tuple[str, ...] = ()
    """The names of the columns that the study leaves out."""
    faulty: tuple[str, ...] = ()
    """The columns that are not described, as they are not needed and their values have a fault."""
    notices: tuple[Notice, ...] = ()
    min_count: int = 1
    """From the site's policy."""


class Describe(Request):
    """Read your file, and describe its columns without giving any value."""

    answer_type = Profile

    needed: tuple[str, ...] | None = Field(default=None, max_length=MAX_VARIABLES)
    """If these are named, any other column with a fault is left out, and does not stop the run."""

    def summary(self) -> str:
        return "sites read and describe their tables"


class Levels(Answer):
    levels: dict[str, Annotated[tuple[str, ...], Field(max_length=MAX_SPELLINGS)]]
    """The spellings that occur in each categorical variable, sorted."""


class Survey(Request):
    """List the levels of some variables."""

    answer_type = Levels

    levels_of: tuple[str, ...] = Field(max_length=MAX_VARIABLES)

    def names(self) -> list[str]:
        return list(self.levels_of)

    def summary(self) -> str:
        return "sites agree on levels"
