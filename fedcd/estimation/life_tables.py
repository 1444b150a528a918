"""The life table of each arm: how far the risks can be followed, and what it shows unadjusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from fedcd.estimation.cohort import Cohort, answer
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.estimation.arm_tables import LifeTable
from fedcd.sums.estimation.follow_up import MOST_PERIODS, Ending, FollowUp
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.terms import LARGEST_NORMAL_SCORE, Term

_PERIODS = (MOST_PERIODS, 10, 5)
"""Where sums go in clear, a policy may allow only a coarse table."""
_LEAST_AT_RISK, _NEXT_TO_NOBODY = 3, 0.02
"""A time is within reach if this many of each arm are followed until it, or if this share is all
that is still free of any event."""


@dataclass(frozen=True)
class Survival:
    follow_up: FollowUp
    """Up to the horizon that was asked for."""
    table: Mapping[str, Floats2] | None
    """The fields of a `LifeTable`. None without a horizon, or if a policy keeps it back."""

    def hazards(self, ending: Ending) -> tuple[Floats2, Floats2]:
        """By arm and period, the chance of an ending, and the patients that it rests on."""
        assert self.table
        table = self.table
        at_risk = {
            "event": table["at_risk"],
            "competing": table["at_risk"] - table["event"],
            "censoring": table["entering"] - table["event"] - table["competing"],
        }[ending]
        return np.asarray(table[ending] / np.maximum(at_risk, 1e-9), float), at_risk

    def log_odds(self, ending: Ending) -> Floats:
        """The hazards as the baselines of a model, each drawn a little towards the mean of all."""
        hazards, at_risk = self.hazards(ending)
        mean = max((hazards * at_risk).sum() / at_risk.sum(), 1e-4)
        drawn = np.clip((hazards * at_risk + 0.05 * mean) / (at_risk + 0.05), 1e-5, 1 - 1e-3)
        return np.log(drawn / (1 - drawn)).ravel().astype(np.float64)

    @property
    def _event_free(self) -> Floats2:
        passing = (1 - self.hazards("event")[0]) * (1 - self.hazards("competing")[0])
        return np.asarray(passing.cumprod(axis=1), float)

    @property
    def periods(self) -> int:
        """The number of periods, from the first, whose end is within reach."""
        if self.table is None:
            return 0
        followed = self.at_risk[:, 1:] + self.table["event"] + self.table["competing"]
        within = ((followed >= _LEAST_AT_RISK) | (self._event_free < _NEXT_TO_NOBODY)).all(axis=0)
        return int(np.append(within, False).argmin())

    @property
    def reaches_horizon(self) -> bool:
        return self.periods == self.follow_up.periods and bool(self.events.all())

    @property
    def at_risk(self) -> Floats2:
        """By arm, the patients who are still followed at time 0 and at the end of each period."""
        assert self.table
        last = self.table["entering"][:, -1] - sum(self.table[e][:, -1] for e in ENDINGS)
        return np.column_stack([self.table["entering"], last])

    @property
    def events(self) -> Floats:
        """By arm, up to the horizon."""
        assert self.table
        return np.asarray(self.table["event"].sum(axis=1))

    def risks(self) -> tuple[Floats, Floats]:
        """By arm, the Aalen-Johansen risk at the horizon, and its variance by the delta method."""
        (event, at_risk), (competing, still_at_risk) = map(self.hazards, ENDINGS[:2])
        reaching = np.insert(self._event_free[:, :-1], 0, 1, axis=1)
        so_far = np.cumsum(reaching * event, axis=1)
        later = so_far[:, -1:] - so_far
        variances = (reaching * (1 - event) - later) ** 2 * _odds(event) / np.maximum(at_risk, 1)
        variances += later**2 * _odds(competing) / np.maximum(still_at_risk, 1)
        return so_far[:, -1], variances.sum(axis=1)

    def cumulative_hazard(self) -> Term | None:
        """The time, on the scale that best predicts missing values (White and Royston 2009)."""
        if not self.table or not self.events.any():
            return None
        steps = self.table["event"].sum(axis=0) / np.maximum(self.table["at_risk"].sum(axis=0), 1)
        # Beyond the horizon the hazard is taken to stay at its mean, for as long again.
        hazards = np.cumsum([0, *steps, steps.sum()])
        times = (0, *self.follow_up.grid, 2 * self.follow_up.horizon)
        scores = (2 * hazards / hazards[-1] - 1) * LARGEST_NORMAL_SCORE
        return Term(basis="normal scores", knots=times, scores=tuple(scores))

    def median_follow_up(self) -> float | None:
        """By the reverse Kaplan-Meier method. None if it is beyond this table."""
        if self.table is None:
            return None
        hazards, at_risk = self.hazards("censoring")
        pooled = (hazards * at_risk).sum(axis=0) / np.maximum(at_risk.sum(axis=0), 1)
        lost = 1 - np.cumprod(np.append(1, 1 - pooled))
        return float(np.interp(0.5, lost, [0, *self.follow_up.grid])) if lost[-1] >= 0.5 else None


ENDINGS: tuple[Ending, ...] = get_args(Ending)


def _odds(chances: Floats2) -> Floats2:
    return chances / np.maximum(1 - chances, 1e-9)


def life_tables(
    cohort: Cohort, groups: Sequence[Condition], follow_up: FollowUp, horizon: float | None
) -> Plan[Survival]:
    """The finest table that the policies allow. Without a horizon, sites only check the times."""
    tried = [
        follow_up.model_copy(update={"horizon": horizon or 1.0, "periods": periods})
        for periods in (_PERIODS if horizon else (1,))
    ]
    requests = [
        LifeTable(**cohort.fields, groups=tuple(groups), follow_up=periodic) for periodic in tried
    ]
    for periodic, answers in zip(
        tried, (yield from together(list(map(answer, requests)))), strict=True
    ):
        if horizon and not answers["declined"]:
            return Survival(periodic, answers.fields)
    return Survival(tried[0], None)


def whole_follow_up(
    cohort: Cohort, groups: Sequence[Condition], follow_up: FollowUp
) -> Plan[Survival]:
    """The life table up to about the longest time. The cohort must have its scales."""
    *_, late, last = 0, 0, *cohort.scales[follow_up.time].knots
    return life_tables(cohort, groups, follow_up, max(late + (last - late) / 4, 0))
