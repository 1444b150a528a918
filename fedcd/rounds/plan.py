"""The shape of a plan: a generator that yields requests, and is sent the sites' answers."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from fedcd.core.native import Ints
from fedcd.protocol.base import Request

T = TypeVar("T")


@dataclass(frozen=True)
class Answers:
    by_site: Mapping[str, Any]
    """Each site's answer, of the request's `answer_type` and without its sums, in name order."""
    sums: Ints
    """The sums, added over all sites."""


Plan = Generator[Request, Answers, T]
