"""The extra round of a deployment: who is there, with which key, and with the same data or not."""

from pydantic import Field

from fedcd.sums.masking import HexKey, SignedHoldings
from fedcd.sums.private.requests import Spending
from fedcd.sums.request import Answer, Request


class Greeting(Answer):
    version: str = Field(max_length=40)
    public_key: HexKey
    """A new X25519 key, from which this site's masks derive until the next Hello."""
    fingerprint: HexKey
    """Changes with the file and the policy. It is keyed, so it confirms no guess at either."""
    signed_holdings: SignedHoldings
    release: tuple[str, ...]
    max_family: int
    """These two are rules of its policy."""


class Hello(Request):
    answer_type = Greeting

    private: Spending | None = None
    """In a private run the greeting does not depend on the site's file."""

    def summary(self) -> str:
        return "sites report in and exchange keys"
