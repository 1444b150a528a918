"""What a site may say of a column without giving any of its values."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from fedcd.study.limits import MAX_NUMERIC_LEVELS

Withheld = Literal["identifiers", "dates", "free text", "numbers with units", "REDCap's own fields"]


class ColumnProfile(BaseModel):
    """A column, described by counts alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    observed: NonNegativeInt
    numbers: NonNegativeInt
    """How many different numbers it holds."""
    words: NonNegativeInt
    """How many different other values it holds."""
    withheld: Withheld | None = None
    """What the site takes it for. The site never lists the values of such a column."""
    suspected: Withheld | None = None
    """The same on too few rows to be sure. The other sites' evidence decides."""

    @property
    def measured(self) -> bool:
        """Whether it holds too many different numbers for them to be codes."""
        return self.numbers > max(MAX_NUMERIC_LEVELS, self.words)
