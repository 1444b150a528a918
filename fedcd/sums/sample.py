"""The rows that a request is about."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fedcd.study.schema import Variable
from fedcd.sums.wire import Record


class Group(Record):
    """The patients at some levels of a variable."""

    variable: Variable
    levels: tuple[int, ...]
    or_missing: bool = False


class Sample(Record):
    """Which of its rows a site uses. Each site draws them itself, from the seed and its name."""

    kind: Literal["all", "bootstrap", "train", "test"] = "all"
    seed: int = Field(default=0, ge=0, lt=2**63)
    index: int = Field(default=0, ge=0, le=100_000)
    """The replicate, or the fold that is held out."""
    folds: int = Field(default=10, ge=2, le=100)
    site: str | None = None
    """The only site that answers. The others send zeros, so masks hide nothing."""
    without: str | None = None
    """The one site that sends zeros. Beside a sum over all sites, masks then hide nothing."""
    group: Group | None = None
    """If there is one, it takes the place of all rows."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in ("train", "test") and self.index >= self.folds:
            raise ValueError("no such fold")
        if self.group and self.kind != "all":
            raise ValueError("a group is not resampled")
        return self
