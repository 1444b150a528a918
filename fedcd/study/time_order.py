"""Tell a user who gave no order in time that directions need one, and what to write."""

from collections.abc import Iterator, Sequence

from fedcd.study.notices import Notice, warning
from fedcd.study.study_file import Study
from fedcd.study.text import name_key, toml_string

_MOST_NAMES = 40
"""A longer list would push the other notes off the screen."""


def tier_lines(names: Sequence[str], study: Study) -> Iterator[str]:
    """A `tiers` key with these variables. It claims no order until its last list is split."""
    uncaused = set(map(name_key, study.uncaused))
    first = [toml_string(name) for name in names if name_key(name) in uncaused]
    others = [toml_string(name) for name in names if name_key(name) not in uncaused]
    yield "tiers = ["
    if first:
        yield f"    [{', '.join(first)}],  # nothing causes these"
    more = f", with the {len(others) - _MOST_NAMES} others" * (len(others) > _MOST_NAMES)
    yield f"    # Split this list into several, the earliest first{more}."
    yield f"    [{', '.join(others[:_MOST_NAMES])}],"
    yield "]"


def time_order_notices(
    names: Sequence[str], edges: Sequence[tuple[str, str]], study: Study
) -> list[Notice]:
    """The note, unless the study has tiers or its other knowledge directs every edge."""
    rules, place = study.rules(names, None), {name: v for v, name in enumerate(names)}
    if study.knowledge.tiers or all(rules.fixes(place[a], place[b]) for a, b in edges):
        return []
    advice = (
        "Directions need an order in time, and this run has none. The data alone direct few edges, "
        "and can direct one backward. Say in a study file (--study) what comes before "
        "what:"
    )
    return [warning("no-time-order", "\n".join([advice, "[knowledge]", *tier_lines(names, study)]))]
