"""Wrap a plan for a deployment: secure aggregation, retries and checkpoints."""

import secrets
from collections.abc import Callable, Mapping
from itertools import count

from fedcd.federation.checkpoint import Checkpoint
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Answers, Plan, T, relay
from fedcd.study.errors import FedcdError, InputError, RoundFailed
from fedcd.study.study_file import Study
from fedcd.study.text import at_sites
from fedcd.study.version import VERSION
from fedcd.sums.hello import Greeting, Hello
from fedcd.sums.masking import Masking
from fedcd.sums.private.requests import PrivateRequest, Spending
from fedcd.sums.request import Request

ATTEMPTS = 3
"""How often a round is tried. A fault that comes three times running needs a person."""


class Resilience:
    """The plan inside sees plain sums, and never learns that a round was retried or replayed."""

    def __init__(
        self,
        study: Study,
        masked: bool,
        checkpoint: Checkpoint | None,
        cost: Cost,
        progress: Callable[[str], None],
        rho: float | None = None,
        check: Callable[[Mapping[str, Greeting]], None] = lambda _greetings: None,
    ) -> None:
        """`rho` is the privacy cost of the whole plan, if it is a private one.

        `check` is given the first greetings, and can stop the run.
        """
        run = (checkpoint and checkpoint.run) or secrets.token_hex(16)
        self._spending = Spending(run=run, rho=rho) if rho else None
        self._study, self._masked, self._checkpoint = study, masked, checkpoint
        self._cost, self._progress, self._check = cost, progress, check
        self._greetings: Mapping[str, Greeting] = {}
        self._numbers = count()
        self._files_are_read = False

    def wrap(self, plan: Plan[T]) -> Plan[T]:
        yield from self._ask(None)
        try:
            return (yield from relay(plan, self._answer))
        finally:
            if self._checkpoint:
                self._checkpoint.close()

    def _answer(self, request: Request) -> Plan[Answers]:
        answers = self._replay(request) or (yield from self._ask(request))
        if not self._files_are_read:  # The sites read their files for the plan's first request.
            self._files_are_read = True
            self._cost.start_learning()
        return answers

    def _replay(self, request: Request) -> Answers | None:
        answers = self._checkpoint.recall(request) if self._checkpoint else None
        if answers:
            self._cost.total_rounds += 1
            self._progress(f"Round {self._cost.total_rounds}: taken from the checkpoint")
        return answers

    def _ask(self, request: Request | None) -> Plan[Answers]:
        """Ask, after a Hello if there is no request or an attempt has failed."""
        attempt = 1
        while True:
            try:
                if request is None or attempt > 1:
                    answers = yield Hello(study=self._study, private=self._spending)
                    self._meet(answers.by_site)
                if request is not None:
                    answers = yield self._stamped(request)
                    if self._checkpoint:
                        self._checkpoint.record(request, answers)
                return answers
            except RoundFailed as failure:
                if attempt == ATTEMPTS:
                    raise FedcdError(f"{failure} That was attempt {attempt}, the last.") from None
                self._progress(f"{failure} Trying again, with new keys.")
                attempt += 1

    def _meet(self, greetings: Mapping[str, Greeting]) -> None:
        if others := [site for site, greeting in greetings.items() if greeting.version != VERSION]:
            raise FedcdError(f"{at_sites(others)}: not running fedcd {VERSION}. Install that.")
        before, self._greetings = self._greetings, greetings
        if changed := [s for s in before if before[s].fingerprint != greetings[s].fingerprint]:
            raise InputError(
                f"{at_sites(changed)}: the data file or the policy changed during the run. "
                "Restore it and resume, or start again."
            )
        if not before and not self._spending:
            self._check(greetings)
        if self._checkpoint and not before:
            self._checkpoint.begin({site: reply.fingerprint for site, reply in greetings.items()})
            if self._spending:
                self._checkpoint.keep_run(self._spending.run)

    def _stamped(self, request: Request) -> Request:
        if self._spending and isinstance(request, PrivateRequest):
            request = request.model_copy(update={"run": self._spending.run})
        if not self._masked:
            return request
        masking = Masking(
            keys={site: greeting.public_key for site, greeting in self._greetings.items()},
            signed_holdings={
                site: greeting.signed_holdings for site, greeting in self._greetings.items()
            },
            number=next(self._numbers),
        )
        return request.model_copy(update={"masking": masking})
