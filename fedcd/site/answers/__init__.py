"""The requests that have yet to get a `layout` and a `compute` of their own."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

ANSWERS: dict[Any, Any] = {}
for _topic in (
    *("gaussian.answers", "lim.answers", "effects.answers"),
    *(f"tables.{n}_answers" for n in ("abstentions", "analysis", "em", "families", "new_site")),
):
    try:
        if find_spec(f"fedcd.sums.{_topic}"):
            ANSWERS.update(import_module(f"fedcd.sums.{_topic}").ANSWERS)
    except ModuleNotFoundError:
        continue
