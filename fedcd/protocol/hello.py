"""The extra round of a deployment: who is there, with which key, and with the same data or not."""

from pydantic import Field

from fedcd.protocol.base import Answer, Request

_HEX_32_BYTES = r"^[0-9a-f]{64}$"


class Greeting(Answer):
    version: str = Field(max_length=40)
    public_key: str = Field(pattern=_HEX_32_BYTES)
    """A new X25519 key, from which this site's masks derive until the next Hello."""
    fingerprint: str = Field(pattern=_HEX_32_BYTES)
    """Changes with the file and the policy. It is keyed, so it confirms no guess at either."""


class Hello(Request):
    answer_type = Greeting

    def summary(self) -> str:
        return "sites report in and exchange keys"
