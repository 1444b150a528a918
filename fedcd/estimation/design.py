"""Check by the sites' summary that the question has an answer, and choose the models' columns."""

import math
from collections.abc import Sequence

import numpy as np

from fedcd.estimation.question import Asked
from fedcd.study.arrays import Floats, Ints
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note, warning
from fedcd.study.settings import EffectSettings
from fedcd.study.text import counted, number_text
from fedcd.sums.effects.requests import (
    ARM,
    MEASUREMENT,
    OUTCOME,
    TIME,
    TREATMENT,
    ArmSummary,
    Design,
    PlacedTerm,
)
from fedcd.sums.exact_moments import DIGITS, mean_and_deviation
from fedcd.sums.regression.linear import MAX_PARAMETERS

_PATIENTS_A_SLOPE = 10
"""The customary rule. A model grows only while the smaller arm and the rarer outcome have this."""
_LEAST_A_SLOPE = 5
"""Below this even straight lines are overfitted (Vittinghoff and McCulloch 2007)."""
_SITE_ROWS_A_SLOPE = 3
"""The models also stay small enough for a typical patient's site to take part in fitting them."""
_FEW = 20
"""With fewer patients or events in an arm, an interval from the normal distribution is rough."""
_LOST_WARNING, _LOST_REFUSAL = 0.005, 0.03
"""The share of an arm whose fate is unknown, as their site followed nobody in it to the horizon."""
_KNOT_BANDS = {0: [], 3: [0, 2, 4], 4: [0, 1, 3, 4], 5: [0, 1, 2, 3, 4]}
"""The fifths at whose means a spline has its knots: near the 10th, 30th ... 90th percentiles."""
_LEAST_KNOT_GAP = 0.05
"""In standard deviations. Knots fall together where many patients share one value."""


class Summary:
    """The answer to an `ArmSummary`."""

    def __init__(self, asked: Asked, request: ArmSummary, sums: Ints) -> None:
        self.asked = asked
        *self._variables, patients, arms = (
            np.array([mean_and_deviation(own, 1)[0] for own in part.reshape(-1, DIGITS)])
            for part in request.split(sums).values()
        )
        self.patients = round(patients[0])
        by_arm = arms.reshape(2, -1).T
        self.arms: dict[str, Floats] = dict(zip(ARM, by_arm, strict=False))
        self._lost = by_arm[len(ARM) :] / np.maximum(self.arms["rows"], 1)

    def observed(self, place: int) -> int:
        figures = self._variables[place]
        return int(figures[0] if self.asked.variables[place].continuous else figures.sum())

    def share(self, place: int, level: int) -> float:
        return float(self._variables[place][level] / self.observed(place))

    def commonest(self, place: int) -> int:
        return int(self._variables[place].argmax())

    def arm_name(self, arm: int) -> str:
        treatment, asked = self.asked.variables[TREATMENT], self.asked.question
        return f"{treatment.name} = {treatment.levels[(asked.control, asked.treated)[arm]]}"

    def term(self, place: int, knots: int = 0) -> PlacedTerm | None:
        """How a variable enters the models, or None if it is constant."""
        figures = self._variables[place]
        if not self.asked.variables[place].continuous:
            levels = [k for k in np.flatnonzero(figures).tolist() if k != self.commonest(place)]
            return PlacedTerm(variable=place, levels=tuple(levels)) if levels else None
        named = dict(zip(MEASUREMENT, figures.tolist(), strict=False))
        count = max(named["observed"], 1)
        mean = named["total"] / count
        deviation = math.sqrt(
            (named["within"] + max(named["between"] - count * mean**2, 0)) / count
        )
        if deviation <= 1e-7 * abs(mean):  # That much is rounding.
            return None
        bands = (figures[len(MEASUREMENT) :] / max(named["banded"], 1) - mean) / deviation
        places = bands[_KNOT_BANDS[knots]].round(6)
        places = places[np.diff(places, prepend=-np.inf) > _LEAST_KNOT_GAP]
        bends = tuple(places.tolist()) if len(places) > 2 else ()
        return PlacedTerm(
            basis="standardised", variable=place, mean=mean, deviation=deviation, knots=bends
        )

    def check(self) -> list[Notice]:
        """Refuse a question that these patients cannot answer. Lesser faults are returned."""
        asked, arms, notices = self.asked, self.arms, []
        treatment, outcome = (asked.variables[v].name for v in (TREATMENT, OUTCOME))
        if not arms["rows"].all():
            raise InputError(
                "There is one arm only: no patient with "
                f"{self.arm_name(int(arms['rows'].argmin()))} has a value of {outcome!r}. An "
                "effect needs treated patients and controls."
            )
        if not arms["comparable"].all():
            raise InputError(
                f"{treatment!r} is fixed by site: no site has patients in both arms. So its effect "
                "cannot be told from the differences between the sites. Add a site that has both."
            )
        if asked.question.horizon is not None:
            notices += self._check_follow_up()
        if asked.question.kind == "continuous":
            if self.term(OUTCOME) is None:
                raise InputError(f"The outcome {outcome!r} is the same for every patient.")
            fewest = arms["rows"].min()
        else:
            spared = arms["rows"] - arms["events"]
            for counts, who in ((arms["events"], "No"), (spared, "Every")):
                if not counts.all():
                    raise InputError(
                        f"{who} patient with {self.arm_name(int(counts.argmin()))} had the event"
                        f"{' by the horizon' * bool(asked.question.horizon)}, so the arms are "
                        "separated and no interval can be trusted. Choose another outcome or "
                        "horizon, or report the counts with an exact test."
                    )
            fewest = min(arms["events"].min(), spared.min())
        if fewest < _FEW:
            notices.append(
                warning(
                    "small-arm",
                    f"One arm has only {counted(round(fewest), 'patient')}"
                    f"{' with, or without, the event' * (asked.question.kind != 'continuous')}. "
                    "The intervals rest on large samples, so they may be too narrow.",
                )
            )
        return notices

    def _check_follow_up(self) -> list[Notice]:
        lost, grid = self._lost.max(axis=1), self.asked.question.grid
        text = (
            f"{lost[-1]:.1%} of the patients with {self.arm_name(int(self._lost[-1].argmax()))} "
            "were last seen free of the event, at a site that followed nobody in their arm to "
            f"{number_text(grid[-1])}"
        )
        if lost[-1] > _LOST_REFUSAL:
            reached, time = grid[lost <= _LOST_WARNING], self.term(TIME)
            advice = (
                f"such as {reached[-1]:g}" if len(reached) else "in the unit of the time column"
            )
            mean = f" The mean follow-up is {time.mean:.4g}." if time else ""
            raise InputError(
                f"The horizon is past the follow-up: {text}. Choose an earlier one, {advice}, or "
                f"leave out the sites with a short follow-up.{mean}"
            )
        if lost[-1] > _LOST_WARNING:
            return [
                note(
                    "short-follow-up",
                    f"{text}. They count as event-free, so the risk may be too low.",
                )
            ]
        return []

    def _information(self) -> float:
        """The complete patients in the smaller arm or with the rarer outcome."""
        arms = self.arms
        events = arms["events"].sum() / arms["rows"].sum()
        rarer = 1 if self.asked.question.kind == "continuous" else min(events, 1 - events)
        return float(min(arms["complete"].min(), rarer * arms["complete"].sum()))

    def design(
        self, places: Sequence[int], settings: EffectSettings, notices: list[Notice]
    ) -> Design:
        """The most flexible models that the patients can support."""
        kind, sizes = self.asked.question.kind, np.sort(list(self.asked.sites.values()))
        typical_site = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)]
        room = min(self._information() / _PATIENTS_A_SLOPE, typical_site / _SITE_ROWS_A_SLOPE)
        for knots in (4, 3, 0) if settings.knots is None else (settings.knots,):
            terms = [term for place in places if (term := self.term(place, knots))]
            straight = sum(term.straight for term in terms)
            columns = straight + sum(term.bent for term in terms)
            if columns <= room:
                break
        complete = round(self.arms["complete"].sum())
        if columns >= MAX_PARAMETERS or complete <= 2 * (columns + 2):
            raise InputError(
                f"The covariates need {counted(columns, 'column')}, and "
                f"{counted(complete, 'patient')} have them all. The limit is {MAX_PARAMETERS - 1} "
                "columns, and two patients for each. Adjust for fewer variables, or merge levels."
            )
        if self._information() < _LEAST_A_SLOPE * columns:
            notices.append(
                warning(
                    "overfitted",
                    f"The models have {counted(columns, 'column')} for about "
                    f"{self._information():.0f} complete patients in the smaller arm or with the "
                    "rarer outcome. They may be overfitted, and the intervals too narrow. Adjust "
                    "for fewer variables.",
                )
            )
        censored = self.arms["censored"].sum() * complete / self.arms["rows"].sum()
        affordable = [n for n in (columns, straight, 0) if n * _LEAST_A_SLOPE <= censored]
        scaled = TIME if kind == "survival" else OUTCOME
        return Design(
            outcome=(kind != "binary" and self.term(scaled))
            or PlacedTerm(basis="standardised", variable=scaled),
            covariates=tuple(terms),
            interactions=kind != "survival"
            and 0 < columns + straight <= min(room, MAX_PARAMETERS - 1),
            propensity_columns=0 if settings.randomised else columns,
            censoring_columns=affordable[0],
        )
