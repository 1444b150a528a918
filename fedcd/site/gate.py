"""The one door of a site. Each request is validated, computed, released and logged."""

import hmac
import logging
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedcd.core.errors import FedcdError, InputError, ProtocolError, RoundFailed
from fedcd.core.version import VERSION
from fedcd.protocol.base import Answer, Refusal, Reply, Request
from fedcd.protocol.hello import Hello
from fedcd.protocol.together import Together
from fedcd.protocol.wire import Packet, decode, encode, packet_digest, packet_size
from fedcd.site.answers import ANSWERS
from fedcd.site.audit import AuditLog
from fedcd.site.blocks import Block, Fact
from fedcd.site.data import Memory, SiteData, digest
from fedcd.site.masking import Masks, new_key
from fedcd.site.policy import LEAST_MASKED_SITES, OPEN, Policy, releasable
from fedcd.site.release import Disclosure, Part, Released, release
from fedcd.site.sources import Source
from fedcd.site.view import View

_LOG = logging.getLogger("fedcd.site")


class Site:
    def __init__(
        self,
        name: str,
        source: Source,
        memory: Memory | None = None,
        policy: Policy = OPEN,
        audit: AuditLog | None = None,
        secret: bytes | None = None,
    ) -> None:
        """`memory` is given where the process may end, and the file change, between rounds."""
        self.name, self._source, self._policy, self._audit = name, source, policy, audit
        self._secret = secret or secrets.token_bytes(32)
        self._memory: Memory = {} if memory is None else memory
        self._file_may_change = memory is not None
        self._data: SiteData | None = None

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
                self._audit.append(_entry(request, packet, reply, encoded, disclosure))
        except Exception:
            _LOG.exception("Site %s could not log an answer.", self.name)
            reason = "It cannot write its audit log, and releases nothing until it can."
            return encode(Refusal(site=self.name, reason=reason, bad_input=False))
        return encoded

    def _refusal(self, error: Exception) -> Refusal:
        reason = releasable(error, self._policy)
        if not isinstance(error, FedcdError):
            _LOG.error("Site %s could not answer a request.", self.name, exc_info=error)
            reason = f"An unexpected {type(error).__name__}. The site's own log has the details."
        bad_input, retry = isinstance(error, InputError), isinstance(error, RoundFailed)
        return Refusal(site=self.name, reason=reason, bad_input=bad_input, retry=retry)

    def _answer(self, request: Request, packet: Packet) -> Released:
        if self._file_may_change:
            self._check_unchanged()
        masking = request.masking
        masks = Masks(self.name, masking, packet_digest(packet), self._memory) if masking else None
        # A table by site, or a sum to which only one site adds, is that site's table in clear.
        hidden = masking is not None and len(masking.keys) >= LEAST_MASKED_SITES
        hidden = hidden and not request.study.site_variable
        parts = []
        for part in request.parts() if isinstance(request, Together) else [request]:
            masked = hidden and part.sample.site is None and part.sample.without is None
            asked = part.sample.site in (None, self.name) and part.sample.without != self.name
            parts.append(Part(part, self._compute(part, masked) if asked else None, masked))
        return release(self.name, self._policy, parts, masks)

    def _compute(self, request: Request, masked: bool) -> Sequence[Block]:
        if isinstance(request, Hello):
            return self._greeting()
        if type(request) not in ANSWERS:
            raise ProtocolError("The request is of no kind that this site answers.")
        if self._data is None or self._data.study != request.study:
            self._data = SiteData(
                self.name, self._source, self._policy, request.study, self._memory
            )
        return ANSWERS[type(request)](View(self._data, request.sample, masked), request)

    def _greeting(self) -> list[Block]:
        state = self._source.fingerprint() + digest([self._policy])
        return [
            Fact("version", VERSION),
            Fact("public_key", new_key(self._memory)),
            Fact("fingerprint", hmac.digest(self._secret, state, "sha256").hex()),
        ]

    def _check_unchanged(self) -> None:
        state = np.frombuffer(self._source.fingerprint() + digest([self._policy]), np.uint8)
        if not np.array_equal(self._memory.setdefault("fingerprint", [state])[0], state):
            for slot in set(self._memory) - {"fingerprint"}:
                del self._memory[slot]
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
        "bytes": packet_size(encoded),
        "reply_sha256": packet_digest(encoded).hex(),
    }
