"""A site's own rules on what may leave it. Nothing that the coordinator sends can change them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fedcd.core.errors import InputError
from fedcd.core.limits import MAX_VARIABLES
from fedcd.core.text import name_key
from fedcd.prepare.cells import CellError
from fedcd.protocol.base import Reveals

LEAST_MASKED_SITES = 3
"""With two sites, either could subtract its own answer from the sum."""


class Policy(BaseModel):
    """The `[policy]` table of a site file."""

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


def refusal(rule: str, what: str, options: str) -> InputError:
    return InputError(f"The site's policy ({rule}) does not allow {what}. {options}")


class Guard:
    """A policy, applied to one request."""

    def __init__(self, policy: Policy, masked: bool) -> None:
        """`masked` says that the coordinator will see the answer only within a sum over sites."""
        self.policy, self.masked = policy, masked
        self.abstentions = self.largest_family = 0
        self._reveals: Reveals = "description"

    def authorise(self, reveals: Reveals) -> None:
        self._reveals, allowed = reveals, self.policy.release
        if reveals == "description" or reveals in allowed or "tables" in allowed:
            return
        if self.masked and "masked" in allowed:
            return
        options = []
        if "masked" in allowed:
            options.append(
                f"use secure aggregation over {LEAST_MASKED_SITES} or more sites, with no site "
                "variable"
            )
        if "scores" in allowed:
            options.append("use a hill climb with the mixture GS, GW or LW and declared bins")
        options.append(f'ask the site to add "{"masked" if self.masked else reveals}" to `release`')
        raise refusal(
            f"release = {list(allowed)}",
            "masked sums" if self.masked else f"{reveals} in clear",
            f"Options: {'; or '.join(options)}.",
        )

    @property
    def form(self) -> str:
        """The most that the sums of this answer can show, in the words of the audit log."""
        if self.masked:
            return "masked sums"
        return (
            "tables" if "tables" in self.policy.release and self._reveals != "scores" else "scores"
        )

    def check_family(self, size: int) -> None:
        """Refuse a statistic over more variables than the policy allows."""
        self.largest_family = max(self.largest_family, size)
        if size > (most := self.policy.max_family):
            raise refusal(
                f"max_family = {most}",
                f"a query over {size} variables",
                f"Options: set max-parents to {most - 1}; or ask the site to raise the limit.",
            )

    def too_few(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """The queries that rest on too few rows. The site must answer these with zeros."""
        few = (rows > 0) & (rows < self.policy.min_rows)
        self.abstentions += int(few.sum())
        return few

    def hides_cells(self, counts: Callable[[], NDArray[Any]]) -> bool:
        """Whether some of the plain row counts behind an answer are too small to show in clear."""
        if self.masked or self.policy.min_count == 1:
            return False
        cells = counts()
        return bool(((cells > 0) & (cells < self.policy.min_count)).any())

    def check_cells(self, counts: Callable[[], NDArray[Any]], otherwise: str) -> None:
        """Refuse to show small counts in clear. `otherwise` is a way to do without them."""
        if self.hides_cells(counts):
            raise refusal(
                f"min_count = {self.policy.min_count}",
                "a table in clear with a smaller count in it",
                f"Options: use secure aggregation; or {otherwise}; or ask the site to lower it.",
            )
