"""The one door of a site. Each request is validated, computed, released and logged."""

import hmac
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedcd.site.audit import AuditLog
from fedcd.site.data import Memory, SiteData
from fedcd.site.description import describe, survey
from fedcd.site.history import History
from fedcd.site.limits import Limits
from fedcd.site.masking import Masks, new_key
from fedcd.site.noise import POOLED_VARIANCE, Noise
from fedcd.site.peers import OtherSites, Peers
from fedcd.site.policy import LEAST_MASKED_SITES, OPEN, Policy, refusal, releasable, study_digest
from fedcd.site.private.ledger import Ledger
from fedcd.site.private.release import PrivateRelease, trusted_peers
from fedcd.site.private.rows import private_codes
from fedcd.site.release import Disclosure, Part, Released, release
from fedcd.site.sources import Source
from fedcd.study.arrays import Bytes2
from fedcd.study.errors import (
    OUT_OF_MEMORY,
    FedcdError,
    InputError,
    RoundFailed,
    is_out_of_memory,
)
from fedcd.study.study_file import Study
from fedcd.study.version import VERSION
from fedcd.sums.blocks import Block, Fact, HoldingsToSign, PolicyRule
from fedcd.sums.description import Describe, Survey
from fedcd.sums.hello import Hello
from fedcd.sums.masking import Holdings
from fedcd.sums.private.requests import PrivateRequest
from fedcd.sums.request import Answer, Refusal, Reply, Request
from fedcd.sums.together import Together
from fedcd.sums.view import View
from fedcd.sums.wire import Packet, decode, encode, packet_digest, packet_size

_LOG = logging.getLogger("fedcd.site")

SIMULATED_SECRET = b"simulated"


class Site:
    def __init__(
        self,
        name: str,
        source: Source,
        memory: Memory | None = None,
        policy: Policy = OPEN,
        audit: AuditLog | None = None,
        secret: bytes = SIMULATED_SECRET,
        peers: Peers | None = None,
    ) -> None:
        """`memory` is given where the process may end, and the file change, between rounds.

        A node gives its `secret`. A simulated site has none to keep, so its runs are repeatable.
        """
        self.name, self._source, self._policy, self._audit = name, source, policy, audit
        self._secret = secret
        self._peers = peers or Peers()
        self._memory: Memory = {} if memory is None else memory
        self._file_may_change = memory is not None
        self._limits = Limits()
        self._data: SiteData | None = None
        self._ledger = Ledger(audit.path) if audit else None
        self._private = PrivateRelease(name, policy, self._ledger, self._memory)
        self._codes: tuple[Study, Bytes2] | None = None

    def handle(self, packet: Packet) -> Packet:
        """The reply to a request. It never raises, as an exception's text may quote a cell."""
        request: Request | None = None
        reply: Reply
        try:
            request = decode(packet, Request)
            reply, encoded, disclosure = self._answer(request, packet)
        except Exception as error:
            reply, disclosure = self._refusal(error), Disclosure()
            encoded = encode(reply)
        try:
            if self._audit:
                entry = _entry(request, packet, reply, encoded, disclosure)
                if budget := self._policy.budget_epsilon:
                    entry["budget"] = {"epsilon": budget, "delta": self._policy.budget_delta}
                if self._ledger and isinstance(request, PrivateRequest):
                    # A refusal may be the ledger's own, and must still be told.
                    with suppress(*[FedcdError] * isinstance(reply, Refusal)):
                        entry["spent_rho"] = self._ledger.spent()
                self._audit.append({**entry, "peers_pinned": bool(self._peers.pinned)})
        except Exception:
            _LOG.exception("Site %s could not log an answer.", self.name)
            reason = "It cannot write its audit log, and releases nothing until it can."
            return encode(Refusal(site=self.name, reason=reason, bad_input=False))
        return encoded

    def close(self) -> None:
        """The run is over, so what is left of its privacy cost is free for others."""
        self._private.free()

    def _refusal(self, error: Exception) -> Refusal:
        reason = releasable(error, self._policy)
        if is_out_of_memory(error):
            reason = OUT_OF_MEMORY
        elif not isinstance(error, FedcdError):
            _LOG.error("Site %s could not answer a request.", self.name, exc_info=error)
            reason = f"An unexpected {type(error).__name__}. The site's own log has the details."
        bad_input, retry = isinstance(error, InputError), isinstance(error, RoundFailed)
        return Refusal(site=self.name, reason=reason, bad_input=bad_input, retry=retry)

    def _answer(self, request: Request, packet: Packet) -> Released:
        self._check_approved(request.study)
        planned = request.private if isinstance(request, Hello) else None
        if "private" in self._policy.release and not (
            planned or isinstance(request, PrivateRequest)
        ):
            raise refusal(
                "release = ['private']",
                "any exact answer",
                ["use --strategy fed-dp with --epsilon"],
            )
        if self._file_may_change:
            self._check_unchanged()
        masks = other_sites = None
        if masking := request.masking:
            other_sites = self._peers.other_sites(self.name, masking, study_digest(request.study))
            masks = Masks(self.name, masking, packet_digest(packet), self._memory)
            # A table by site is that site's table in clear.
            if len(masking.keys) < LEAST_MASKED_SITES or request.study.site_variable:
                other_sites = None
        if isinstance(request, PrivateRequest):
            return self._private.answer(
                request, self._private_codes(request.study), other_sites, masks
            )
        if planned:
            greeting = Part(request, self._private_greeting(request.study), None)
            self._private.reserve(planned)
            return release(self.name, self._policy, [greeting], None)
        if self._policy is not OPEN:
            self._limits.check(request)
            self._check_masked(request)
        data, parts = self._open(request, other_sites), []
        for part in request.parts() if isinstance(request, Together) else [request]:
            # So is a sum to which only one site is asked to add, or all but one.
            hiding = (
                other_sites if part.sample.site is None and part.sample.without is None else None
            )
            view = View(data, part.sample, masked=hiding is not None)
            asked = part.sample.site in (None, self.name) and part.sample.without != self.name
            parts.append(Part(part, self._compute(data, view, part) if asked else None, hiding))
        return release(self.name, self._policy, parts, masks, self._noise(other_sites))

    def _noise(self, other_sites: OtherSites | None) -> Noise | None:
        """The sites that have not opted in to exact tables share the noise equally."""
        if other_sites is None or "tables" in self._policy.release:
            return None
        sharers = 1 + sum(bool(other and other.adds_noise) for other in other_sites.others)
        key = hmac.digest(self._secret, f"noise at {self.name}".encode(), "sha256")
        return Noise(key, POOLED_VARIANCE / sharers)

    def _check_approved(self, study: Study) -> None:
        approved = self._policy.studies
        if approved is not None and study_digest(study) not in approved:
            raise InputError(
                "This study is not approved there yet. Send the study file to the site's operator, "
                "who runs `fedcd approve --study FILE` in the node's folder. Then submit it again."
            )

    def _check_masked(self, request: Request) -> None:
        """Where masks are possible, no sum goes without them."""
        possible = len(self._peers.pinned or ()) >= LEAST_MASKED_SITES
        exact = "tables" in self._policy.release
        if possible and request.sums_size() and not (request.masking or exact):
            raise refusal(
                f"release = {list(self._policy.release)}",
                "sums in clear where they could be masked",
                ['leave out masking = "off"'],
            )

    def _open(self, request: Request, other_sites: OtherSites | None) -> SiteData:
        """The site's rows, less the variables of which a masked sum would be its table alone."""
        unshared: frozenset[str] = frozenset()
        stated = request.masking.signed_holdings.get(self.name) if request.masking else None
        shared = other_sites.shared_variables() if other_sites else None
        if stated and shared is not None and "tables" not in self._policy.release:
            unshared = frozenset(stated.holdings.values) - shared
        data = self._data
        if data is None or (data.study, data.unshared) != (request.study, unshared):
            data = self._data = SiteData(
                self.name, self._source, self._policy, request.study, self._memory, unshared
            )
        if self._audit and self._policy is not OPEN:
            data.recall("history", (), partial(self._admit, data, self._audit.path))
        return data

    @staticmethod
    def _admit(data: SiteData, audit_log: Path) -> Packet:
        History(audit_log, data.table).admit()
        return []

    def _compute(self, data: SiteData, view: View, request: Request) -> Mapping[str, Block]:
        if isinstance(request, Hello):
            return self._greeting(data)
        if isinstance(request, Describe):
            return describe(data, request)
        if isinstance(request, Survey):
            return survey(data, request)
        return request.compute(view)

    def _greeting(self, data: SiteData) -> dict[str, Block]:
        least = self._policy.min_rows
        holdings = Holdings(
            study=study_digest(data.study),
            rows=data.stated_rows,
            min_rows=least,
            adds_noise="tables" not in self._policy.release,
            values={key: count for key, count in sorted(data.observed.items()) if count >= least},
        )
        return self._greet(holdings, self._state())

    def _private_greeting(self, study: Study) -> dict[str, Block]:
        """A file that cannot be used is refused now, before any site has spent anything."""
        self._private_codes(study)
        trusted = trusted_peers(self._policy)
        holdings = Holdings(
            study=study_digest(study), rows=0, min_rows=1, values={}, trusted_peers=trusted
        )
        return self._greet(holdings, self._policy.fingerprint())

    def _private_codes(self, study: Study) -> Bytes2:
        if self._codes is None or self._codes[0] != study:
            self._codes = study, private_codes(self.name, self._source, self._policy, study)
        return self._codes[1]

    def _greet(self, holdings: Holdings, state: bytes) -> dict[str, Block]:
        run_key = new_key(self._memory)
        return {
            "version": Fact(VERSION),
            "public_key": Fact(run_key),
            "fingerprint": Fact(hmac.digest(self._secret, state, "sha256").hex()),
            "signed_holdings": HoldingsToSign(
                holdings, partial(self._peers.sign, self.name, run_key)
            ),
            "release": PolicyRule(),
            "max_family": PolicyRule(),
        }

    def _state(self) -> bytes:
        return self._source.fingerprint() + self._policy.fingerprint()

    def _check_unchanged(self) -> None:
        state = np.frombuffer(self._state(), np.uint8)
        if not np.array_equal(self._memory.setdefault("fingerprint", [state])[0], state):
            for slot in set(self._memory) - {"fingerprint"}:
                del self._memory[slot]
            self._codes = None
            raise InputError(
                "Its data file or its policy changed during the run, so earlier answers no longer "
                "hold. Start the run again."
            )


def _entry(
    request: Request | None, packet: Packet, reply: Reply, encoded: Packet, shown: Disclosure
) -> dict[str, Any]:
    """An audit entry. It holds all that went in clear beside the sums, and a digest of those."""
    return {
        "request": type(request).__name__ if request else "malformed",
        "asked": request.summary() if request else "",
        "study": study_digest(request.study) if request else "",
        "variables": sorted(
            {v for part in request.parts() for v in part.names()} if request else ()
        ),
        "largest_family": shown.largest_family,
        "masked_with": sorted(request.masking.keys) if request and request.masking else [],
        "request_sha256": packet_digest(packet).hex(),
        "released": "refusal" if isinstance(reply, Refusal) else shown.form,
        "in_clear": reply.model_dump(mode="json", exclude={"sums"}),
        "numbers": len(reply.sums) if isinstance(reply, Answer) else 0,
        "abstentions": shown.abstentions,
        "perhaps_alone": shown.perhaps_alone,
        "bytes": packet_size(encoded),
        "reply_sha256": packet_digest(encoded).hex(),
    }
