"""The one door of a site. Each request is validated, authorised, computed, masked and logged."""

import hmac
import logging
import secrets
from importlib import import_module
from typing import Any

import numpy as np

from fedcd.core.errors import FedcdError, InputError, ProtocolError, RoundFailed
from fedcd.core.version import VERSION
from fedcd.protocol.base import Answer, Refusal, Reply, Request
from fedcd.protocol.hello import Greeting, Hello
from fedcd.protocol.wire import Packet, decode, encode, packet_digest, packet_size, topic
from fedcd.site.audit import AuditLog
from fedcd.site.data import Memory, SiteData, digest
from fedcd.site.masking import Masks, new_key
from fedcd.site.policy import LEAST_MASKED_SITES, OPEN, Guard, Policy, releasable
from fedcd.site.sources import Source
from fedcd.site.view import View

_LOG = logging.getLogger("fedcd.site")
_FORMS = ("description", "masked sums", "scores", "tables")
"""From the least that an answer can show to the most."""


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
        guards: list[Guard] = []
        reply: Reply
        try:
            request = decode(packet, Request)
            reply = self._answer(request, packet, guards)
        except Exception as error:
            reply = self._refusal(error)
        try:
            encoded = encode(reply)
            if self._audit:
                self._audit.append(_entry(request, packet, reply, encoded, guards))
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

    def _answer(self, request: Request, packet: Packet, guards: list[Guard]) -> Answer:
        if self._file_may_change:
            self._check_unchanged()
        if isinstance(request, Hello):
            return self._greeting()
        masking = request.masking
        masks = masking and Masks(self.name, masking, packet_digest(packet), self._memory)
        # A table by site, or a sum to which only one site adds, is that site's table in clear.
        hidden = masking is not None and len(masking.keys) >= LEAST_MASKED_SITES
        hidden = hidden and not request.study.site_variable
        answers = []
        for part in request.parts():
            if part.sample.site not in (None, self.name):
                answers.append(Answer(site=self.name, sums=np.zeros(part.sums_size(), np.int64)))
                continue
            guards.append(Guard(self._policy, masked=hidden and part.sample.site is None))
            answers.append(self._compute(part, guards[-1]))
        if len(answers) == 1 and not masks:
            return answers[0]
        sums = np.concatenate([answer.sums for answer in answers])
        return answers[0].model_copy(update={"sums": masks.apply(sums) if masks else sums})

    def _compute(self, request: Request, guard: Guard) -> Answer:
        guard.authorise(request.reveals())
        if self._data is None or self._data.study != request.study:
            self._data = SiteData(
                self.name, self._source, self._policy, request.study, self._memory
            )
        try:
            compute = import_module(f"fedcd.site.answers.{topic(request)}").ANSWERS[type(request)]
        except (ModuleNotFoundError, KeyError):
            raise ProtocolError("The request is of no kind that this site answers.") from None
        answer: Answer = compute(View(self._data, request.sample, guard), request)
        if len(answer.sums) != request.sums_size():
            raise FedcdError("Its answer was not of the size that the request allows.")
        return answer

    def _greeting(self) -> Greeting:
        state = self._source.fingerprint() + digest([self._policy])
        return Greeting(
            site=self.name,
            version=VERSION,
            public_key=new_key(self._memory),
            fingerprint=hmac.digest(self._secret, state, "sha256").hex(),
        )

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
    request: Request | None, packet: Packet, reply: Reply, encoded: Packet, guards: list[Guard]
) -> dict[str, Any]:
    """An audit entry. It holds all that went in clear beside the sums, and a digest of those."""
    forms = [guard.form for guard in guards if isinstance(reply, Answer) and len(reply.sums)]
    return {
        "request": type(request).__name__ if request else "malformed",
        "asked": request.summary() if request else "",
        "variables": sorted(
            {v for part in request.parts() for v in part.names()} if request else ()
        ),
        "largest_family": max((guard.largest_family for guard in guards), default=0),
        "masked_with": sorted(request.masking.keys) if request and request.masking else [],
        "request_sha256": packet_digest(packet).hex(),
        "released": "refusal"
        if isinstance(reply, Refusal)
        else max(forms, key=_FORMS.index, default="description"),
        "in_clear": reply.model_dump(mode="json", exclude={"sums"}),
        "numbers": len(reply.sums) if isinstance(reply, Answer) else 0,
        "abstentions": sum(guard.abstentions for guard in guards),
        "bytes": packet_size(encoded),
        "reply_sha256": packet_digest(encoded).hex(),
    }
