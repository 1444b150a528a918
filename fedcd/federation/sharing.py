"""Let several plans share their rounds, each on its own sample of the rows."""

from collections.abc import Sequence
from typing import Any

from fedcd.federation.plan import Answers, Plan, T, relay
from fedcd.study.limits import MAX_ROUND_PARTS, MAX_ROUND_SUMS
from fedcd.sums.batching import batches
from fedcd.sums.request import Request
from fedcd.sums.sample import Sample
from fedcd.sums.together import Together


def on_sample(plan: Plan[T], sample: Sample) -> Plan[T]:
    """`plan`, with the sites using only `sample` of their rows."""

    def ask(request: Request) -> Plan[Answers]:
        parts = [part.model_copy(update={"sample": sample}) for part in request.parts()]
        return (yield _joined(parts))

    return relay(plan, ask)


def together(plans: Sequence[Plan[T]]) -> Plan[list[T]]:
    """Run plans that need only sums side by side, in about as many rounds as the longest takes."""
    outcomes: dict[int, T] = {}
    waiting: dict[int, Request] = {}

    def advance(number: int, answers: Any) -> None:
        try:
            waiting[number] = plans[number].send(answers)
        except StopIteration as finished:
            outcomes[number] = finished.value

    for number in range(len(plans)):
        advance(number, None)
    while waiting:
        asked = {number: waiting.pop(number) for number in _longest_waiting(waiting)}
        answers = yield _joined([part for request in asked.values() for part in request.parts()])
        start = 0
        for number, request in asked.items():
            end = start + request.sums_size()
            advance(number, Answers(answers.by_site, answers.sums[start:end], request))
            start = end
    return [outcomes[number] for number in range(len(plans))]


def _joined(parts: Sequence[Request]) -> Request:
    return parts[0] if len(parts) == 1 else Together.of(parts)


def _longest_waiting(waiting: dict[int, Request]) -> list[int]:
    """The requests that have waited longest, as many as one round can carry."""
    rounds = batches(
        waiting,
        size=lambda number: waiting[number].sums_size(),
        most_size=MAX_ROUND_SUMS,
        count=lambda number: len(waiting[number].parts()),
        most_count=MAX_ROUND_PARTS,
    )
    return next(rounds)
