"""The one door through which requests enter a site and answers leave it."""

import logging

from fedcd.core.errors import FedcdError, InputError
from fedcd.protocol.base import Answer, Refusal, Reply, Request
from fedcd.protocol.wire import Packet, decode, encode
from fedcd.site.answers import ANSWERS
from fedcd.site.data import Memory, SiteData
from fedcd.site.sources import Source

_LOG = logging.getLogger("fedcd.site")


class Site:
    def __init__(self, name: str, source: Source, memory: Memory | None = None) -> None:
        self.name, self._source, self._memory = name, source, memory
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
        if self._data is None or self._data.study != request.study:
            self._data = SiteData(self.name, self._source, request.study, self._memory)
        return ANSWERS[type(request)](self._data, request)
