"""What all requests and answers have in common."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fedcd.core.study import Study
from fedcd.protocol.wire import Message, Vector


class Reply(Message):
    site: str = Field(min_length=1, max_length=200)


class Answer(Reply):
    """A site's answer. The coordinator uses `sums` only after adding it over all sites."""

    sums: Vector = Field(default_factory=lambda: np.zeros(0, np.int64))


class Refusal(Reply):
    """Why a site gives no answer. The text is fedcd's own, and holds no cell value."""

    reason: str
    bad_input: bool


class Request(Message):
    """A question to every site. It is complete in itself, so a restarted site can answer it."""

    answer_type: ClassVar[type[Answer]] = Answer

    study: Study

    def sums_size(self) -> int:
        """The length of `sums` in every answer."""
        return 0

    def summary(self) -> str:
        """A few words for a progress line."""
        raise NotImplementedError
