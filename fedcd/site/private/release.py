"""The policy as it applies to a private request, and the answer's way out.

No rule here looks at the rows, as a refusal that did would itself tell of them. The noise takes
the place of min_rows and min_count.
"""

from collections.abc import Callable

import numpy as np

from fedcd.site.data import Memory
from fedcd.site.masking import Masks
from fedcd.site.peers import OtherSites
from fedcd.site.policy import LEAST_MASKED_SITES, OPEN, Policy, refusal
from fedcd.site.private.draws import Draw, draw
from fedcd.site.private.ledger import Balance, Ledger
from fedcd.site.release import Disclosure, Released
from fedcd.study.arrays import Bytes2
from fedcd.sums.private.requests import NoisyAnswer, PrivateRequest, Spending
from fedcd.sums.view import digest
from fedcd.sums.wire import encode, packet_digest

_MOST_UNBUDGETED_RHO = 1.6
"""About epsilon 10. Less noise than this could not stand in for min_rows and min_count."""
_ANY_NUMBER = 2**31


def trusted_peers(policy: Policy) -> int:
    """Simulated sites have one owner, and so trust each other."""
    return _ANY_NUMBER if policy is OPEN else policy.trusted_peers


class PrivateRelease:
    def __init__(self, site: str, policy: Policy, ledger: Ledger | None, memory: Memory) -> None:
        """A simulated site has no ledger, and keeps its draws and their costs in `memory`."""
        self._site, self._policy, self._ledger, self._memory = site, policy, ledger, memory
        self._reserved_for: str | None = None

    def reserve(self, plan: Spending) -> None:
        if self._ledger:
            self._ledger.reserve(plan.run, plan.rho, self._policy)
            self._reserved_for = plan.run
        else:
            Balance(0, self._policy).check(plan.rho)

    def free(self) -> None:
        if self._ledger and self._reserved_for is not None:
            self._ledger.free(self._reserved_for)

    def answer(
        self,
        request: PrivateRequest,
        codes: Bytes2,
        other_sites: OtherSites | None,
        masks: Masks | None,
    ) -> Released:
        self._check_allowed(request, other_sites)
        sharers = self._sharers(other_sites)
        # The keys change with every attempt. The sites in the sum and their shares must not.
        roster = sorted(request.masking.keys) if request.masking else []
        asked = packet_digest(encode(request.model_copy(update={"masking": None}))).hex()
        question = digest([asked, sharers, *roster]).hex()
        sums, rows = self._draw_once(question, request, lambda: draw(codes, request, sharers))
        answer = NoisyAnswer(
            site=self._site, sums=masks.apply(sums) if masks else sums, sharers=sharers, rows=rows
        )
        shown = Disclosure({"noisy sums"}, request.largest_family())
        return Released(answer, encode(answer), shown)

    def _draw_once(self, question: str, request: PrivateRequest, make: Callable[[], Draw]) -> Draw:
        if self._ledger:
            return self._ledger.draw_once(question, request.run, request.cost, self._policy, make)
        if (slot := f"draw {question}") not in self._memory:
            spent = sum(self._memory[k][0][0] for k in self._memory if k.startswith("draw "))
            Balance(spent, self._policy).check(request.cost)
            sums, rows = make()
            self._memory[slot] = [np.array([request.cost, -1 if rows is None else rows]), sums]
        (_, count), sums = self._memory[slot]
        return Draw(sums, None if count < 0 else int(count))

    def _sharers(self, other_sites: OtherSites | None) -> int:
        """Every site adds the share that the least trusting one needs, as their holdings tell."""
        if other_sites is None:
            return 1
        others = [peer.trusted_peers if peer else 0 for peer in other_sites.others]
        return 1 + min(trusted_peers(self._policy), len(others), *others)

    def _check_allowed(self, request: PrivateRequest, other_sites: OtherSites | None) -> None:
        policy, opt_in = self._policy, 'ask the site to set `release = ["private"]`'
        if (size := request.largest_family()) > policy.max_family:
            raise refusal(
                f"max_family = {policy.max_family}",
                f"a query over {size} variables",
                [f"set max-parents to {policy.max_family - 1}", "ask the site to raise the limit"],
            )
        if {"private", "tables"}.intersection(policy.release):
            return
        rule = f"release = {list(policy.release)}"
        if other_sites is None or "masked" not in policy.release:
            masked = f"use secure aggregation over {LEAST_MASKED_SITES} or more sites"
            ways = [masked] * ("masked" in policy.release)
            raise refusal(rule, "noisy tables in this run", [*ways, opt_in])
        if request.cost > _MOST_UNBUDGETED_RHO:
            raise refusal(rule, "so little noise", ["lower --epsilon to 10", opt_in])
