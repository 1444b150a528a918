"""Refuse a follow-up time beside its event indicator, as a graph knows nothing of censoring."""

from fedcd.study.errors import InputError
from fedcd.study.levels import names_event, names_time
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.study.text import toml_key, toml_string

_MOST_EVENT_LEVELS = 3
"""An indicator may have a third code, for a competing event."""


def check_censoring(schema: Schema, study: Study) -> None:
    """The pair is known only by its names, as the coordinator sees no rows."""
    times, events = [], []
    for variable in schema:
        if variable.continuous or variable.cuts is not None:
            if names_time(variable.name) and study.spec(variable.name).type != "continuous":
                times.append(variable.name)
        elif 1 < len(variable.levels) <= _MOST_EVENT_LEVELS and names_event(variable.name):
            events.append(variable.name)
    if times and events:
        time, event = times[0], events[0]
        raise InputError(
            f"{time!r} and {event!r} look like a follow-up time and its event indicator. A graph "
            f"would ignore censoring, so a probability of {event!r} would not be a risk. Use "
            "`fedcd effect --time`, or derive the event by a horizon in the study file:\n"
            f"    [variables.event_by_horizon]\n    time = {toml_string(time)}\n"
            f"    event = {toml_string(event)}\n    horizon = NUMBER\n"
            f"If {time!r} is an ordinary measurement, confirm it:\n"
            f'    [variables.{toml_key(time)}]\n    type = "continuous"'
        )
