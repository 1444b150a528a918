"""The shape of a plan: a generator that yields requests, and is sent the sites' answers."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from fedcd.core.native import Ints
from fedcd.protocol.base import Request

T = TypeVar("T")
Question = TypeVar("Question")
Response = TypeVar("Response")


@dataclass(frozen=True)
class Answers:
    by_site: Mapping[str, Any]
    """Each site's answer, of the request's `answer_type` and without its sums, in name order."""
    sums: Ints
    """The sums, added over all sites."""


Plan = Generator[Request, Answers, T]


def relay(
    steps: Generator[Question, Response, T], ask: Callable[[Question], Plan[Response]]
) -> Plan[T]:
    """Run `steps` to its end, and answer each question that it yields by the plan `ask` makes."""
    response: Any = None
    while True:
        try:
            question = steps.send(response)
        except StopIteration as finished:
            outcome: T = finished.value
            return outcome
        response = yield from ask(question)
