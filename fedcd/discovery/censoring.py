"""Notice a follow-up time beside an event indicator, which a graph would take for two variables."""

import re

from fedcd.study.notices import WARNING
from fedcd.study.schema import Schema
from fedcd.study.text import toml_string

_TIME = re.compile(
    r"time|surv|follow|^t$|(^|_)(fu|tte)(_|$)|^(days|weeks|months|years)($|_to_)|"
    r"^(os|pfs|dfs|rfs|efs)(_?(days|weeks|months|years))?$"
)
_EVENT = re.compile(
    r"^(f|fu|vital_?|os_?|pfs_?|dfs_?|rfs_?|efs_?)?(status|stat)$|event|^cens|dead|death|died|"
    r"^(relapse|recurrence|outcome$)"
)
_MOST_EVENT_LEVELS = 3
"""An indicator may have a third code, for a competing event."""


def censoring_notices(schema: Schema) -> list[str]:
    """The pair is known only by its names, as the coordinator sees no rows."""
    times, events = [], []
    for variable in schema:
        words = re.sub(r"\W+", "_", variable.name.casefold()).strip("_")
        if variable.continuous or variable.cuts is not None:
            times += [variable.name] * bool(_TIME.search(words))
        elif 1 < len(variable.levels) <= _MOST_EVENT_LEVELS and _EVENT.search(words):
            events.append(variable.name)
    if not times or not events:
        return []
    return [
        f"{WARNING}{times[0]!r} and {events[0]!r} look like a follow-up time and its event "
        "indicator. The graph takes them for two variables and ignores censoring, so a probability "
        f"of {events[0]!r} is not a risk. Derive the event by a horizon in the study file (a "
        f"variable with time = {toml_string(times[0])}, event = {toml_string(events[0])} and a "
        "horizon), or use `fedcd effect --time`."
    ]
