"""What a site computes for each request: a module for each topic of `fedcd.protocol`."""

from collections.abc import Callable, Sequence
from typing import Any

from fedcd.protocol.base import Request
from fedcd.site.answers import (
    abstentions,
    additive,
    analysis,
    effects,
    em,
    families,
    lim,
    new_site,
    setup,
)
from fedcd.site.blocks import Block
from fedcd.site.view import View

ANSWERS: dict[type[Request], Callable[[View, Any], Sequence[Block]]] = {}
"""Every kind of request that a site answers, with the function that computes its blocks."""
for _topic in (setup, additive, abstentions, families, em, lim, analysis, new_site, effects):
    ANSWERS.update(_topic.ANSWERS)
