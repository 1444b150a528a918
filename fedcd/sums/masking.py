"""What the sites tell each other, through the coordinator, to set up secure aggregation."""

from typing import Annotated

from pydantic import Field

from fedcd.study.limits import MAX_COLUMNS
from fedcd.sums.wire import Record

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
    adds_noise: bool = False
    """Whether it adds a share of the noise in pooled tables."""
    trusted_peers: int = Field(default=0, ge=0)
    """From its policy. In a private run it tells only this, and gives no rows or values."""


class SignedHoldings(Record):
    """A site's holdings, signed together with its name and its key for this run."""

    holdings: Holdings
    long_term_key: str = Field(default="", max_length=400)
    """As its node.pub has it. This and the signature are empty at a simulated site."""
    signature: str = Field(default="", max_length=400)


class Masking(Record):
    """Asks each site to add pairwise masks to its sums."""

    keys: dict[str, HexKey] = Field(min_length=2)
    """Every site's public key for this run."""
    signed_holdings: dict[str, SignedHoldings] = Field(default_factory=dict)
    number: int = Field(ge=0, lt=2**63)
    """Rises with every request, retries included. A site never accepts one twice."""
