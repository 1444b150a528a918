"""The two arms as they were observed, and whether they can answer the question at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedcd.estimation.cohort import ALWAYS_DUMMIES, answer
from fedcd.estimation.columns import MOST_CODES, as_measurement, has_numeric_levels
from fedcd.estimation.life_tables import Survival, life_tables
from fedcd.estimation.question import OUTCOME, TREATMENT, Question
from fedcd.estimation.regression import Pooled
from fedcd.estimation.summaries import summarise_groups
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_NUMERIC_LEVELS
from fedcd.study.notices import Notice, note
from fedcd.study.text import as_number, counted
from fedcd.sums.estimation.arm_tables import PatientCounts
from fedcd.sums.summary import VariableSummary

PATIENTS_A_SLOPE = 10
"""The customary rule. A model grows only while the smaller arm and the rarer outcome have this."""
_NO_TREND = 0.01
"""Below this p-value, the share of the treated follows no smooth trend along a column's codes."""
_FEW = 20
"""With fewer patients or events in an arm, an interval from the normal distribution is rough."""
_LEAST_COMPARABLE = 0.1
"""The share of the patients who must be at a site that has both arms."""


@dataclass(frozen=True)
class Arms:
    question: Question
    """Its cohort has its summaries."""
    summaries: Sequence[Sequence[VariableSummary]]
    """By arm, and then by variable."""
    complete: Floats | None
    """By arm, those who lack no value. None if a policy keeps it back, as for the next."""
    comparable: float | None
    """Those at a site that has both arms."""
    survival: Survival | None

    @property
    def patients(self) -> int:
        """With those whose arm is not known."""
        return self.question.cohort.patients

    @cached_property
    def rows(self) -> Floats:
        """By arm, the patients who have the outcome."""
        return np.array([arm[OUTCOME].observed for arm in self.summaries], float)

    @cached_property
    def events(self) -> Floats | None:
        """By arm, over the whole follow-up."""
        event = self.question.outcome.event
        if event is None:
            return None
        return np.array([arm[OUTCOME].level_counts[event] for arm in self.summaries])

    @property
    def information(self) -> float:
        """The patients in the smaller arm, or with the rarer outcome."""
        if self.events is None:
            return float(self.rows.min())
        spared = np.inf if self.survival else (self.rows - self.events).sum()
        return float(min(self.rows.min(), self.events.sum(), spared))

    def outcome_numbers(self) -> Floats:
        """What each level of a categorical outcome counts as."""
        variable, event = self.question.cohort.variables[OUTCOME], self.question.outcome.event
        ranks = np.arange(len(variable.levels), dtype=float)
        if event is not None:
            return np.asarray(ranks == event, float)
        if has_numeric_levels(variable):
            return np.array(list(map(as_number, variable.levels)), float)
        return 1 + ranks

    def moments(self, arm: int, place: int) -> tuple[float, float]:
        """The mean and the standard deviation of a measurement, or of the outcome."""
        summary = self.summaries[arm][place]
        if summary.variation:
            mean, variance = summary.variation.mean, summary.variation.deviation**2
        else:
            shares, numbers = summary.level_counts / summary.observed, self.outcome_numbers()
            mean = float(shares @ numbers)
            variance = float(shares @ (numbers - mean) ** 2)
        return mean, (variance * summary.observed / max(summary.observed - 1, 1)) ** 0.5

    def crude(self) -> Pooled:
        """The difference between the arms as they are, with no regard to site or covariates."""
        if self.survival:
            risks, variances = self.survival.risks()
        else:
            risks, deviations = np.array([self.moments(arm, OUTCOME) for arm in (0, 1)]).T
            variances = deviations**2 / self.rows
        return Pooled(float(risks[1] - risks[0]), float(variances.sum()))

    def check(self, covariates: Sequence[int]) -> Iterator[Notice]:
        """Refuse a question that these patients cannot answer. Lesser faults are yielded."""
        question, variables = self.question, self.question.cohort.variables
        treatment, outcome = variables[TREATMENT].name, variables[OUTCOME].name
        if not self.rows.all():
            raise InputError(
                "There is one arm only: no patient with "
                f"{question.arm_name(int(self.rows.argmin()))} has a value of {outcome!r}. An "
                "effect needs treated patients and controls."
            )
        if self.comparable is not None and self.comparable < _LEAST_COMPARABLE * self.patients:
            raise InputError(
                f"{treatment!r} is fixed by site: next to no patient is at a site that has both "
                "arms. So its effect cannot be told from the differences between the sites. Add "
                "sites that have both, or give all the patients as one site if the sites are alike."
            )
        for place in covariates:
            for arm, summaries in enumerate(self.summaries):
                summary = summaries[place]
                if not summary.observed or (variables[place].continuous and not summary.variation):
                    who = "Next to no" if summary.observed else "No"
                    raise InputError(
                        f"{who} patient with {question.arm_name(arm)} has a value of "
                        f"{variables[place].name!r}, so the arms cannot be compared in it. If it "
                        "is recorded only after the treatment, it is no confounder. Otherwise "
                        "export it for both arms."
                    )
        fewest = self.rows.min()
        if self.events is not None:
            events = (
                self.survival.events if self.survival and self.survival.periods else self.events
            )
            spared = self.rows if self.survival else self.rows - events
            for counts, who in ((self.events, "No"), (spared, "Every")):
                if not counts.all():
                    raise InputError(
                        f"{who} patient with {question.arm_name(int(counts.argmin()))} had the "
                        f"event ({outcome!r}), so the arms are separated and no interval can be "
                        "trusted. Report the counts with an exact test."
                    )
            fewest = min(events.min(), spared.min())
        elif not any(self.moments(arm, OUTCOME)[1] for arm in (0, 1)):
            raise InputError(f"The outcome {outcome!r} is the same for every patient of an arm.")
        if fewest < _FEW:
            whom = " with, or without, the event" * (self.events is not None)
            yield note(
                "few-patients",
                f"One arm has under {counted(_FEW, 'patient')}{whom}. The intervals rest on large "
                "samples, so they are rough.",
            )


def count_arms(question: Question, covariates: Sequence[int], horizon: float | None) -> Plan[Arms]:
    """They are counted again if some column of codes turns out to serve better as a number."""
    arms = yield from _count(question, horizon)
    numbers = [place for place in covariates if _serves_as_number(arms, place, covariates)]
    if not numbers:
        return arms
    cohort = question.cohort
    variables = [as_measurement(v) if k in numbers else v for k, v in enumerate(cohort.variables)]
    cohort = replace(cohort, variables=tuple(variables))
    names = {variables[place].name for place in numbers}
    notices = [
        n for n in question.notices if n.code != "hidden-levels" or names.isdisjoint(n.variables)
    ]
    return (yield from _count(replace(question, cohort=cohort, notices=notices), horizon))


def _count(question: Question, horizon: float | None) -> Plan[Arms]:
    cohort, groups = question.cohort, (question.arm(0), question.arm(1))
    follow_up = question.outcome.follow_up
    outcomes = follow_up.variables if follow_up else [OUTCOME]
    plans: list[Plan[Any]] = [
        summarise_groups(cohort, groups, question.columns.noise, outcomes),
        answer(PatientCounts(**cohort.fields, groups=groups)),
    ]
    if follow_up:
        plans.append(life_tables(cohort, groups, follow_up, horizon))
    summaries, counts, *survival = yield from together(plans)
    cohort = replace(cohort, patients=summaries.patients, summaries=summaries.overall)
    shown = not counts["declined"]
    return Arms(
        replace(question, cohort=cohort),
        summaries.by_group,
        complete=counts["complete"] if shown else None,
        comparable=counts["comparable"] if shown else None,
        survival=survival[0] if survival else None,
    )


def _serves_as_number(arms: Arms, place: int, covariates: Sequence[int]) -> bool:
    """Undeclared whole numbers keep their dummies if the patients allow, or no trend will do."""
    from scipy.special import chdtrc

    cohort = arms.question.cohort
    variable, spec = cohort.variables[place], cohort.study.spec(cohort.variables[place].name)
    size = len(variable.levels)
    if spec.type or spec.levels or size <= ALWAYS_DUMMIES or not has_numeric_levels(variable):
        return False
    numbers = np.array(list(map(as_number, variable.levels)), float)
    if size > MOST_CODES or (numbers % 1).any():
        return True
    columns = sum(max(len(cohort.variables[k].levels) - 1, 1) for k in covariates)
    if size <= MAX_NUMERIC_LEVELS and columns * PATIENTS_A_SLOPE <= arms.information:
        return False
    counts = np.array([summaries[place].level_counts for summaries in arms.summaries]) + 0.5
    variances = (counts + arms.question.columns.noise**2) / counts**2
    log_odds, weights = np.log(counts[1] / counts[0]), 1 / variances.sum(axis=0)
    ranks = np.arange(size)
    trend = np.polynomial.Polynomial.fit(ranks, log_odds, 2, w=np.sqrt(weights))
    return bool(chdtrc(size - 3, weights @ (log_odds - trend(ranks)) ** 2) > _NO_TREND)
