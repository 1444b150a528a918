"""The patients and variables of an analysis, with a summary and a scale for each variable."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedcd.estimation.columns import (
    LEAST_A_LEVEL,
    MOST_AUXILIARY_LEVELS,
    Columns,
    as_measurement,
    has_numeric_levels,
)
from fedcd.federation.agreement.terms import agree_terms
from fedcd.federation.plan import Answers, Plan
from fedcd.federation.sharing import on_sample, together
from fedcd.study.errors import InputError
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.study.text import name_key
from fedcd.sums.estimation.group_summary import GroupSummary
from fedcd.sums.request import Request
from fedcd.sums.sample import Sample
from fedcd.sums.summary import VariableSummary
from fedcd.sums.terms import LARGEST_NORMAL_SCORE, Term

ALWAYS_DUMMIES = 5
"""A column with no more different whole numbers than this is never taken for a measurement."""
_WINSORISED_RANGE = 4.0
"""In winsorised deviations, how far a measurement reaches where its quantiles are not known."""


@dataclass(frozen=True)
class Cohort:
    """The patients and the variables of an analysis. A variable is named by its place."""

    study: Study
    sample: Sample
    variables: tuple[Variable, ...]
    patients: int = 0
    summaries: Sequence[VariableSummary] = ()
    scales: tuple[Term, ...] = ()
    """A measurement's normal scores, or a dummy for each level that occurs but the commonest."""

    @property
    def fields(self) -> dict[str, Any]:
        """What every request about the cohort holds."""
        return {"study": self.study, "sample": self.sample, "variables": self.variables}

    def place(self, name: str) -> int:
        return [name_key(variable.name) for variable in self.variables].index(name_key(name))

    def reference(self, place: int) -> int:
        counts = self.summaries[place].level_counts
        return int(counts.argmax()) if len(counts) else 0

    def with_summaries(self) -> Plan["Cohort"]:
        request = GroupSummary(**self.fields)
        answers = yield request
        return replace(
            self, summaries=request.read(answers.fields), patients=int(answers["patients"])
        )

    def with_auxiliaries(self, columns: Columns, names: Sequence[str]) -> Plan["Cohort"]:
        """The same with more variables at the end, which only help to predict missing values."""
        added: list[Variable] = []
        with suppress(InputError):  # A column that the sites cannot agree on is not worth a stop.
            added, _ = (yield from columns.agree_on(names)) if names else ([], [])
        added = [
            as_measurement(v) if has_numeric_levels(v) and len(v.levels) > ALWAYS_DUMMIES else v
            for v in added
            if len(v.levels) <= MOST_AUXILIARY_LEVELS or has_numeric_levels(v)
        ]
        return replace(self, variables=(*self.variables, *added))

    def with_scales(self, roles: int) -> Plan["Cohort"]:
        """The same with `scales`, and with a summary of any variable that had none.

        The first `roles` variables, such as the outcome, keep even their rarest levels.
        """
        plans: list[Plan[Any]] = [
            on_sample(agree_terms(self.variables, self.study, bends=False), self.sample)
        ]
        if added := self.variables[len(self.summaries) :]:
            # Their means are not needed. Beside those of the arms, they could show one patient.
            measured = [place for place, variable in enumerate(added) if variable.continuous]
            fields = replace(self, variables=added).fields
            request = GroupSummary(**fields, only_counted=tuple(measured), may_decline=True)
            plans.append(answer(request))
        terms, *more = yield from together(plans)
        summaries = [*self.summaries, *(request.read(more[0].fields) if more else ())]
        cohort, scales = replace(self, summaries=summaries), list(terms)
        unscaled = []
        for place, (variable, summary) in enumerate(zip(self.variables, summaries, strict=True)):
            if summary.declined or not (summary.variation is None or summary.variation.deviation):
                scales[place] = Term()
            elif not variable.continuous:
                occurring = np.flatnonzero(
                    summary.level_counts >= (1 if place < roles else LEAST_A_LEVEL)
                ).tolist()
                scales[place] = Term(
                    levels=tuple(k for k in occurring if k != cohort.reference(place))
                )
            elif not terms[place].numeric:
                unscaled.append(place)
        if unscaled:  # A policy kept the quantiles back.
            others = [place for place in range(len(scales)) if place not in unscaled]
            request = GroupSummary(**self.fields, winsorised=True, only_counted=tuple(others))
            robust = request.read((yield request).fields)
            for place in unscaled:
                mean, deviation, *_ = robust[place].variation or (0, 0)
                reach = _WINSORISED_RANGE * deviation
                scales[place] = clipped_line(mean - reach, mean + reach) if reach else Term()
        return replace(cohort, scales=tuple(scales))


def clipped_line(low: float, high: float) -> Term:
    """A term that is straight between two values, and level beyond them."""
    ends = -LARGEST_NORMAL_SCORE, LARGEST_NORMAL_SCORE
    return Term(basis="normal scores", knots=(low, high), scores=ends)


def answer(request: Request) -> Plan[Answers]:
    """The plan that asks one request, so that it can share a round."""
    return (yield request)
