"""What all requests and answers have in common."""

from typing import Annotated, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from fedcd.core.limits import MAX_COLUMNS
from fedcd.core.study import Study
from fedcd.protocol.wire import Message, Record, Vector

Rule = Literal["release", "min_count", "max_family"]
RULES: tuple[Rule, ...] = get_args(Rule)
"""The rules of a policy under which a site can decline a statistic."""


class Reply(Message):
    site: str = Field(min_length=1, max_length=200)


class Answer(Reply):
    """A site's answer. The coordinator uses `sums` only after adding it over all sites."""

    sums: Vector = Field(default_factory=lambda: np.zeros(0, np.int64))


class Refusal(Reply):
    """Why a site gives no answer. The text is fedcd's own, and holds no cell value."""

    reason: str
    bad_input: bool
    retry: bool = False
    """The site was restarted, and can go on after a new exchange of keys."""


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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in ("train", "test") and self.index >= self.folds:
            raise ValueError("no such fold")
        return self


HexKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""32 bytes in lower-case hex. Any other spelling would let one key pass for two."""


class Holdings(Record):
    """What a site tells the others of its table, so that each can tell when it is alone in a sum.

    The coordinator learns the same from the site's description of its columns.
    """

    study: HexKey
    """The digest of the study under which these figures hold."""
    rows: int = Field(ge=0, lt=2**32)
    min_rows: int = Field(ge=1, lt=2**32)
    values: dict[str, Annotated[int, Field(ge=0, lt=2**32)]] = Field(max_length=MAX_COLUMNS)
    """The number of values of each variable that it can offer, by `name_key`, rounded down."""
    trusted_peers: int = Field(default=0, ge=0)
    """From its policy. In a private run it tells only this, and gives no rows or values."""


class Voucher(Record):
    """A site's holdings, signed together with its name and its key for this run."""

    holdings: Holdings
    long_term_key: str = Field(default="", max_length=400)
    """As its node.pub has it. This and the signature are empty at a simulated site."""
    signature: str = Field(default="", max_length=400)


class Masking(Record):
    """Asks each site to add pairwise masks to its sums."""

    keys: dict[str, HexKey] = Field(min_length=2)
    """Every site's public key for this run."""
    vouchers: dict[str, Voucher] = Field(default_factory=dict)
    number: int = Field(ge=0, lt=2**63)
    """Rises with every request, retries included. A site never accepts one twice."""


class Request(Message):
    """A question to every site. It is complete in itself, so a restarted site can answer it."""

    answer_type: ClassVar[type[Answer]] = Answer
    optional: ClassVar[bool] = False
    """Whether a run can do without the answer. A site then declines single items that its policy
    does not allow, where it would otherwise refuse the whole request."""
    fewer_counts: ClassVar[str] = "merge the rare levels"
    """What a user can do when a site will not show the small counts in this answer."""
    fewer_variables: ClassVar[str] = "set max-parents to {parents}"
    """The same, for a statistic over too many variables."""

    study: Study
    sample: Sample = Sample()
    masking: Masking | None = None

    def sums_size(self) -> int:
        """The length of `sums` in every answer."""
        return 0

    def summary(self) -> str:
        """A few words for a progress line and for the site's audit log."""
        return type(self).__name__

    def names(self) -> list[str]:
        """The variables that the request is about, for the site's audit log."""
        return [variable.name for variable in getattr(self, "variables", ())]

    def parts(self) -> "list[Request]":
        """The requests that a site computes one by one."""
        return [self]
