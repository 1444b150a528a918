"""A site's own rules on what may leave it. Nothing that the coordinator sends can change them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fedcd.core.errors import InputError
from fedcd.core.limits import MAX_VARIABLES
from fedcd.core.text import name_key
from fedcd.prepare.cells import CellError

LEAST_MASKED_SITES = 3
"""With two sites, either could subtract its own answer from the sum."""


class Policy(BaseModel):
    """The `[policy]` table of a site file. release.py applies it, and docs/site.md explains it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    variables: tuple[str, ...] | None = None
    """The columns that may be used, by their names in the file. None allows all."""
    min_rows: int = Field(default=3, ge=1, strict=True)
    min_count: int = Field(default=3, ge=1, strict=True)
    max_family: int = Field(default=12, ge=1, strict=True)
    release: tuple[Literal["scores", "masked", "tables"], ...] = ("scores", "masked")

    def allows(self, column: str) -> bool:
        return self.variables is None or name_key(column) in map(name_key, self.variables)


OPEN = Policy(
    min_rows=1, min_count=1, max_family=MAX_VARIABLES, release=("scores", "masked", "tables")
)
"""For the local and Ray engines, whose user holds all the files anyway."""


def releasable(error: Exception, policy: Policy) -> str:
    """The text of one of fedcd's own errors, as it may leave the site."""
    return error.without_rows if isinstance(error, CellError) and policy is not OPEN else str(error)


def refusal(rule: str, what: str, options: Sequence[str]) -> InputError:
    return InputError(
        f"The site's policy ({rule}) does not allow {what}. Options: {'; or '.join(options)}."
    )
