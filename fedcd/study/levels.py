"""Tell from customary codes which level of a variable is the "yes"."""

import re
from collections.abc import Sequence

from fedcd.study.text import label_key

_YES = {"1", "yes", "y", "true", "t"}
_NO = {"0", "no", "n", "false", "f"}
_DEATH = {"dead", "died", "death", "deceased", "expired"}
_EVENT = _YES | _DEATH | {"event", "present", "positive"}
_NO_EVENT = _NO | {"alive", "survived", "living", "censored", "absent", "negative"}
_LOST = {"censor", "none", "no event", "lost", "lost to follow-up", "withdrawn", "withdrew"}
_COMPARATORS = {"control", "placebo", "untreated", "unexposed"}
_TIME_NAME = re.compile(
    r"(t|tte|fu|followup|surv|survival|os|pfs|dfs|rfs|efs|event|death|f|s|d|r)?"
    r"(time|days|weeks|months|years)?(to(event|death|lastfollowup))?(days|weeks|months|years)?"
)
_EVENT_NAME = re.compile(
    r"^(f|fu|vital|os|pfs|dfs|rfs|efs)?(status|stat)$|event|^cens|^cnsr|dead|death|died|"
    r"^(relapse|recurrence|outcome$)"
)


def _word(label: str) -> str:
    """The label without any number that only sorts it, as in `0_placebo` or `2 = no`."""
    return re.sub(r"^\d+ ?[_.:=)-] ?(?=[a-z])", "", label_key(label))


def names_time(name: str) -> bool:
    """Whether a column's name is one that follow-up times customarily have."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    return letters not in ("", *"fsdr") and bool(_TIME_NAME.fullmatch(letters))


def names_event(name: str) -> bool:
    return bool(_EVENT_NAME.search(re.sub(r"[\W_]", "", name.casefold())))


def names_fixed_trait(name: str) -> bool:
    """Whether a column's name is that of something which no other variable can change."""
    if re.search(r"gest|bone|onset|mental|biolog|diag|death|meno|menar", name.casefold()):
        return False
    return bool(re.fullmatch(r"(.*[\W_])?(age|sex|gender|female|male|race)", name.casefold()))


def event_level(levels: Sequence[str]) -> str | None:
    """The level that means the event, or None if the levels are not all customary codes.

    Where nobody had the event, this is a word that is not among `levels`.
    """
    return _second(levels, _NO_EVENT, _EVENT)


def is_censoring(label: str) -> bool:
    return _word(label) in _NO_EVENT | _LOST


def means_yes(label: str) -> bool:
    return _word(label) in _EVENT | {"x", "checked"}


def marks_censoring(name: str) -> bool:
    """Whether an indicator's name suggests that its 1 means censored, as with CDISC's CNSR."""
    return bool(re.search(r"cnsr|censor|(^|[^a-z])cens($|[^a-z])", name.casefold()))


def is_death(label: str) -> bool:
    return _word(label) in _DEATH


def treated_level(levels: Sequence[str]) -> str | None:
    """The treated one of two levels, or None if their words do not tell."""
    named = [level for level in levels if _word(level) not in _COMPARATORS]
    return named[0] if len(named) == 1 else _second(levels, _NO, _YES)


def _second(levels: Sequence[str], first: set[str], second: set[str]) -> str | None:
    others = {_word(level): level for level in levels if _word(level) not in first}
    if len(others) > 1 or not others.keys() <= second:
        return None
    return next(iter(others.values()), "yes")
