"""Notice a follow-up time beside an event indicator, which a graph would take for two variables."""

import re

from fedcd.study.notices import Notice, warning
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


def censoring_notices(schema: Schema) -> list[Notice]:
    """The pair is known only by its names, as the coordinator sees no rows."""
    times, events = [], []
    for variable in schema:
        words = re.sub(r"\W+", "_", variable.name.casefold()).strip("_")
        if variable.continuous or variable.cuts is not None:
            if _TIME.search(words):
                times.append(variable.name)
        elif 1 < len(variable.levels) <= _MOST_EVENT_LEVELS and _EVENT.search(words):
            events.append(variable.name)
    if not times or not events:
        return []
    time, event = times[0], events[0]
    text = (
        f"{time!r} and {event!r} look like a follow-up time and its event indicator. The graph "
        f"takes them for two variables and ignores censoring, so a probability of {event!r} is not "
        "a risk. Derive the event by a horizon in the study file (a variable with time = "
        f"{toml_string(time)}, event = {toml_string(event)} and a horizon), or use "
        "`fedcd effect --time`."
    )
    return [warning("censoring-ignored", text, time, event)]
