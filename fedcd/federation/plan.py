"""The shape of a plan: a generator that yields requests, and is sent the sites' answers."""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from fedcd.study.arrays import Ints
from fedcd.sums.fields import split_sums
from fedcd.sums.request import Request

T = TypeVar("T")
Question = TypeVar("Question")
Response = TypeVar("Response")


@dataclass(frozen=True)
class Answers:
    by_site: Mapping[str, Any]
    """Each site's answer, of the request's `answer_type` and without its sums, in name order."""
    sums: Ints
    """The sums, added over all sites, as they travelled."""
    request: Request

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The same sums, decoded into the named fields of the request."""
        return split_sums(self.request.fields(), self.sums)

    @property
    def noise(self) -> float:
        """The standard deviation of the noise in a cell of a pooled table. It is 0 if exact."""
        return math.sqrt(sum(answer.noise_variance for answer in self.by_site.values()))

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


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
