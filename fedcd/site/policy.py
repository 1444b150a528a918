"""A site's own rules on what may leave it. Nothing that the coordinator sends can change them."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fedcd.data.cells import CellError
from fedcd.study.errors import InputError
from fedcd.study.limits import DEFAULT_DELTA, LEAST_EPSILON, MAX_VARIABLES, MOST_DELTA, MOST_EPSILON
from fedcd.study.study_file import Study
from fedcd.study.text import name_key

LEAST_MASKED_SITES = 3
"""With two sites, either could subtract its own answer from the sum."""
ROWS_A_PARAMETER = 3
"""As in DataSHIELD. From fewer rows for each parameter, a regression's sums could give them
away."""
_HEX = r"^[0-9a-f]{64}$"

Digest = Annotated[
    str, BeforeValidator(lambda text: str(text).strip().lower()), Field(pattern=_HEX)
]


class Policy(BaseModel):
    """The `[policy]` table of a site file. release.py applies it, and docs/site.md explains it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    variables: tuple[str, ...] | None = None
    """The columns that may be used, by their names in the file. None allows all."""
    min_rows: int = Field(default=3, ge=1, strict=True)
    min_count: int = Field(default=3, ge=1, strict=True)
    max_family: int = Field(default=12, ge=1, strict=True)
    release: tuple[Literal["scores", "masked", "tables", "private"], ...] = ("scores", "masked")
    unscreened: tuple[str, ...] = ()
    """The columns that may be used although they look like identifiers, dates or free text."""
    lone_sums: Literal["log", "withhold"] = "withhold"
    """What becomes of a masked statistic to which perhaps no other site adds."""
    studies: tuple[Digest, ...] | None = None
    """The digests of the approved studies. A node adds those in its folder, so there it is never
    None, which approves any."""
    budget_epsilon: float | None = Field(default=None, ge=LEAST_EPSILON, le=MOST_EPSILON)
    """With `budget_delta`, the guarantee that all private runs together must stay within."""
    budget_delta: float = Field(default=DEFAULT_DELTA, gt=0, le=MOST_DELTA)
    trusted_peers: int = Field(default=0, ge=0, strict=True)
    """How many other sites it trusts to add their share of the noise, and to keep it secret."""

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if "private" in self.release and set(self.release) != {"private"}:
            raise ValueError(
                'an exact answer would void the guarantee, so "private" stands alone in `release`.'
            )
        if ("private" in self.release) != (self.budget_epsilon is not None):
            raise ValueError('`release = ["private"]` and `budget_epsilon` go together. Give both.')
        return self

    def fingerprint(self) -> bytes:
        """Changes with any rule that shapes an answer."""
        rules = self.model_dump_json(exclude={"studies", "budget_epsilon", "budget_delta"})
        return hashlib.sha256(rules.encode()).digest()

    def allows(self, column: str) -> bool:
        return self.variables is None or name_key(column) in map(name_key, self.variables)


OPEN = Policy(
    min_rows=1, min_count=1, max_family=MAX_VARIABLES, release=("scores", "masked", "tables")
)
"""For the local and Ray engines, whose user holds all the files anyway."""


def study_digest(study: Study) -> str:
    """Names a study by what it says. Comments, layout and the order of keys change nothing."""
    said = study.model_dump(mode="json", exclude_defaults=True)
    # A run declares the site variable as categorical by itself, which makes it no other study.
    variables = said.pop("variables", {})
    for name in [
        name for name in variables if name_key(name) == name_key(study.site_variable or "")
    ]:
        if variables[name].get("type") == "categorical":
            del variables[name]["type"]
        if not variables[name]:
            del variables[name]
    return hashlib.sha256(json.dumps([said, variables], sort_keys=True).encode()).hexdigest()


def releasable(error: Exception, policy: Policy) -> str:
    """The text of one of fedcd's own errors, as it may leave the site."""
    return error.without_rows if isinstance(error, CellError) and policy is not OPEN else str(error)


def refusal(rule: str, what: str, options: Sequence[str]) -> InputError:
    return InputError(
        f"The site's policy ({rule}) does not allow {what}. Options: {'; or '.join(options)}."
    )
