"""What all requests and answers have in common."""

from collections.abc import Mapping
from typing import ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from fedcd.study.errors import ProtocolError
from fedcd.study.study_file import Study
from fedcd.sums.blocks import Block
from fedcd.sums.fields import Fields
from fedcd.sums.masking import Masking
from fedcd.sums.sample import Sample
from fedcd.sums.view import View
from fedcd.sums.wire import Message, Vector

Rule = Literal["release", "min_count", "max_family"]
RULES: tuple[Rule, ...] = get_args(Rule)
"""The rules of a policy under which a site can decline a statistic."""


class Reply(Message):
    site: str = Field(min_length=1, max_length=200)


class Answer(Reply):
    """A site's answer. The coordinator uses `sums` only after adding it over all sites."""

    sums: Vector = Field(default_factory=lambda: np.zeros(0, np.int64))
    noise_variance: float = Field(default=0, ge=0, le=100)
    """Of the noise that the site adds to each cell of a pooled table."""


class Refusal(Reply):
    """Why a site gives no answer. The text is fedcd's own, and holds no cell value."""

    reason: str
    bad_input: bool
    retry: bool = False
    """The site was restarted, and can go on after a new exchange of keys."""


class Request(Message):
    """A question to every site. It is complete in itself, so a restarted site can answer it."""

    answer_type: ClassVar[type[Answer]] = Answer
    optional: ClassVar[bool] = False
    """Whether a run can do without the answer. A site then declines single items that its policy
    does not allow, where it would otherwise refuse the whole request."""
    fewer_counts: ClassVar[str] = "merge the rare levels"
    """What a user can do when a site will not show the small counts in this answer."""
    fewer_variables: ClassVar[str] = "set max-parents to {parents}"
    """The same, for a statistic over too many variables."""

    study: Study
    sample: Sample = Sample()
    masking: Masking | None = None

    def fields(self) -> Fields:
        """The named fields of the answer's sums, in the order in which they travel."""
        return {}

    def compute(self, view: View) -> Mapping[str, Block]:
        """At a site, a block for each of `fields`, and for each field of `answer_type`."""
        raise ProtocolError("The request is of no kind that this site answers.")

    def sums_size(self) -> int:
        """The length of `sums` in every answer."""
        return sum(field.size for field in self.fields().values())

    def summary(self) -> str:
        """A few words for a progress line and for the site's audit log."""
        return type(self).__name__

    def names(self) -> list[str]:
        """The variables that the request is about, for the site's audit log."""
        return [variable.name for variable in getattr(self, "variables", ())]

    def parts(self) -> "list[Request]":
        """The requests that a site computes one by one."""
        return [self]
