"""A time to an event, cut into the periods of a life table. No single time leaves a site."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from fedcd.study.arrays import Flags, Floats, Floats2
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.wire import Record

MOST_PERIODS = 20
_ROUNDING = 1e-9
"""A time this close to the end of a period is taken to be that end."""

Ending = Literal["event", "competing", "censoring"]


class PersonPeriods(NamedTuple):
    """Both arrays have a row for each patient and a column for each period."""

    ended: Floats2
    """1 in the period in which the patient's follow-up ended in this way."""
    at_risk: Floats2
    """The share of the period for which the patient could have had that ending."""


class FollowUp(Record):
    """A patient whose time or event is missing is followed for no time at all."""

    time: NonNegativeInt
    event: Condition
    competing: Condition | None = None
    """A patient who meets both conditions had the event."""
    horizon: PositiveFloat = 1.0
    periods: int = Field(default=1, ge=1, le=MOST_PERIODS)
    """The number of equal periods up to the horizon."""

    @property
    def grid(self) -> Floats:
        """The end of each period."""
        return np.linspace(0, self.horizon, self.periods + 1)[1:]

    @property
    def variables(self) -> list[int]:
        competing = [self.competing.variable] if self.competing else []
        return list(dict.fromkeys([self.time, self.event.variable, *competing]))

    def known(self, values: Floats2) -> Flags:
        return np.asarray(~np.isnan(values[[self.time, self.event.variable]]).any(axis=0))

    def person_periods(self, values: Floats2, ending: Ending) -> PersonPeriods:
        """Within a period the event is decided first, then a competing event, then censoring."""
        known, event = self.known(values), self.event.holds(values)
        competing = self.competing.holds(values) & ~event if self.competing else event & False
        censored = ~event & ~competing
        # Time is counted in periods from here on. Whoever is censored at a period's end saw it all.
        times = np.where(known, values[self.time], 0) * self.periods / self.horizon
        times = np.minimum(times, self.periods + 1)
        last = np.where(censored, np.floor(times + _ROUNDING), np.ceil(times - _ROUNDING) - 1)
        last = np.maximum(last, 0)
        followed = np.where(censored, _share_followed(times, last, ~censored & known), 1.0)
        ended, in_last = {
            "event": (event, followed),
            "competing": (competing, followed * ~event),
            "censoring": (censored, censored * 1.0),
        }[ending]
        periods = np.arange(self.periods)
        is_last = (last[:, None] == periods) & known[:, None]
        at_risk = (last[:, None] > periods) + is_last * in_last[:, None]
        return PersonPeriods(is_last * (ended[:, None] * 1.0), at_risk)


def _share_followed(times: Floats, period: Floats, is_event: Flags) -> Floats:
    """The share of its period's events that come no later than each time.

    One imagined event is spread evenly over the period. With many events the life table so agrees
    with Kaplan and Meier's curve, also where times are tied, and with none it is the actuarial one.
    """
    event_times = np.sort(times[is_event])
    before, so_far, by_the_end = (
        np.searchsorted(event_times, ends + _ROUNDING) for ends in (period, times, period + 1)
    )
    elapsed = np.maximum(times - period, 0)
    return np.asarray((so_far - before + elapsed) / (by_the_end - before + 1))
