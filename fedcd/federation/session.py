"""Run a plan round by round, whatever carries the messages."""

from collections.abc import Callable, Iterable
from typing import Generic

import numpy as np

from fedcd.federation.cost import Cost
from fedcd.federation.plan import Answers, Plan, T
from fedcd.study.arrays import Ints
from fedcd.study.errors import FedcdError, InputError, ProtocolError, RoundFailed
from fedcd.study.text import at_sites, listing
from fedcd.sums.request import Answer, Refusal, Reply, Request
from fedcd.sums.wire import Packet, encode, packet_size

Progress = Callable[[str], None]


class Session(Generic[T]):
    """Send `request` to every site and pass their replies to `receive`, until it is None."""

    outcome: T
    """What the plan returned, once it has."""

    def __init__(self, plan: Plan[T], cost: Cost, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self._roster: list[str] | None = None
        self.cost = cost
        self.request: Packet | None = None
        self._ask(next(plan))

    def _ask(self, request: Request) -> None:
        self._asked, self.request = request, encode(request)
        self.cost.total_rounds += 1
        self._progress(f"Round {self.cost.total_rounds}: {request.summary()}")

    def receive(self, replies: Iterable[tuple[Reply, int]]) -> None:
        """Take each site's reply, and its size in bytes. They are added as they come."""
        answers = self._collect(replies)
        if self._roster is None:
            self._roster = list(answers.by_site)
            self.cost.start_learning()
        if lost := set(self._roster).symmetric_difference(answers.by_site):
            raise FedcdError(f"The sites changed during the run: {listing(sorted(lost))}.")
        try:
            self._ask(self._plan.send(answers))
        except StopIteration as finished:
            self.outcome, self.request = finished.value, None

    def retry(self, failure: RoundFailed) -> None:
        """Tell the plan that its round failed. Unless it asks again, the failure is raised."""
        self._ask(self._plan.throw(failure))

    def _collect(self, replies: Iterable[tuple[Reply, int]]) -> Answers:
        sums = np.zeros(self._asked.sums_size(), np.int64)
        by_site: dict[str, Answer] = {}
        refusals = []
        for reply, size in replies:
            self.cost.bytes_to_sites += packet_size(self.request or [])
            self.cost.bytes_from_sites += size
            if isinstance(reply, Refusal):
                refusals.append(reply)
                continue
            if not isinstance(reply, self._asked.answer_type) or len(reply.sums) != len(sums):
                raise ProtocolError(f"The answer of site {reply.site} does not fit the request.")
            if reply.site in by_site:
                raise InputError(f"Two sites are named {reply.site!r}. Give each its own name.")
            sums += reply.sums
            by_site[reply.site] = reply.model_copy(update={"sums": np.zeros(0, np.int64)})
        if refusals:
            raise _refused(refusals)
        answers = Answers(dict(sorted(by_site.items())), sums, self._asked)
        if answers.noise:
            _denoise(sums, self._asked, answers.noise)
        return answers


def _denoise(sums: Ints, request: Request, deviation: float) -> None:
    """Change the sums in place, so that no plan meets a negative count."""
    start = 0
    for part in request.parts():
        for field in part.fields().values():
            places = slice(start, start := start + field.size)
            if field.denoise:
                sums[places] = field.denoise(sums[places], deviation)


def _refused(refusals: list[Refusal]) -> FedcdError:
    sites: dict[str, list[str]] = {}
    for refusal in sorted(refusals, key=lambda refusal: refusal.site):
        sites.setdefault(refusal.reason, []).append(refusal.site)
    text = "\n".join(f"{at_sites(names)}: {reason}" for reason, names in sites.items())
    if all(refusal.retry for refusal in refusals):
        return RoundFailed(text)
    return InputError(text) if all(r.bad_input for r in refusals) else FedcdError(text)
