"""The one door through which requests enter a site and answers leave it."""

import logging
from importlib import import_module

import numpy as np

from fedcd.core.errors import FedcdError, InputError
from fedcd.protocol.base import Answer, Refusal, Reply, Request
from fedcd.protocol.wire import Packet, decode, encode, topic
from fedcd.site.data import Memory, SiteData
from fedcd.site.policy import OPEN, Guard, Policy
from fedcd.site.sources import Source
from fedcd.site.view import View

_LOG = logging.getLogger("fedcd.site")


class Site:
    def __init__(
        self, name: str, source: Source, memory: Memory | None = None, policy: Policy = OPEN
    ) -> None:
        """`memory` is given where the process may end, and the file change, between rounds."""
        self.name, self._source, self._policy = name, source, policy
        self._memory: Memory = {} if memory is None else memory
        self._unchecked = memory is not None
        self._data: SiteData | None = None

    def handle(self, packet: Packet) -> Packet:
        """The reply to a request. It never raises, as an exception's text may quote a cell."""
        reply: Reply
        try:
            reply = self._answer(decode(packet, Request))
        except FedcdError as error:
            bad_input = isinstance(error, InputError)
            reply = Refusal(site=self.name, reason=str(error), bad_input=bad_input)
        except Exception as error:
            _LOG.exception("Site %s could not answer a request.", self.name)
            reason = f"An unexpected {type(error).__name__}. The site's own log has the details."
            reply = Refusal(site=self.name, reason=reason, bad_input=False)
        return encode(reply)

    def _answer(self, request: Request) -> Answer:
        if self._unchecked:
            self._check_unchanged()
        if self._data is None or self._data.study != request.study:
            self._data = SiteData(
                self.name, self._source, self._policy, request.study, self._memory
            )
        answers = [self._compute(self._data, part) for part in request.parts()]
        if len(answers) == 1:
            return answers[0]
        return Answer(site=self.name, sums=np.concatenate([answer.sums for answer in answers]))

    def _compute(self, data: SiteData, request: Request) -> Answer:
        if request.sample.site not in (None, self.name):
            return Answer(site=self.name, sums=np.zeros(request.sums_size(), np.int64))
        guard = Guard(self._policy, masked=False)
        guard.authorise(request.reveals())
        compute = import_module(f"fedcd.site.answers.{topic(request)}").ANSWERS[type(request)]
        answer: Answer = compute(View(data, request.sample, guard), request)
        return answer

    def _check_unchanged(self) -> None:
        fingerprint = np.frombuffer(self._source.fingerprint(), np.uint8)
        if not np.array_equal(
            self._memory.setdefault("fingerprint", [fingerprint])[0], fingerprint
        ):
            for slot in set(self._memory) - {"fingerprint"}:
                del self._memory[slot]
            raise InputError(
                "The data file changed during the run, so earlier answers no longer hold. "
                "Start the run again."
            )
