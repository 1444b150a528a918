"""The content of effect.json, typed. docs/effects.md explains its keys."""

from typing import Literal

from pydantic import Field

from fedcd.model.sections import Section, SiteSize
from fedcd.model.stored import StoredResult

BALANCED = 0.1
"""The customary limit on a standardised difference between the arms."""

Measure = Literal["risk_difference", "risk_ratio", "mean_difference", "hazard_ratio"]


class Interval(Section):
    """An estimate, with the ends of its 95% interval."""

    estimate: float
    low: float
    high: float


class Effect(Interval):
    """Treated against control."""

    measure: Measure
    p_value: float


class Arm(Section):
    level: str
    rows: int
    """Its patients who have the outcome."""
    events: int | None
    effective_rows: float
    """How many patients of equal weight would tell as much."""
    outcome: Interval
    """The risk or the mean, had every patient been in this arm."""
    curve: list[Interval] = Field(default_factory=list)
    """The risk by each of the result's `times`."""
    overlap: list[int] = Field(default_factory=list)
    """The patients in each equal bin of the chance of being treated."""


class Covariate(Section):
    name: str
    reason: str
    missing: int
    bends: bool


class Baseline(Section):
    """A measurement or one level. Each pair has the control arm first."""

    variable: str
    level: str | None
    means: tuple[float, float]
    """For a level, its shares."""
    deviations: tuple[float, float]
    before: float
    """The standardised difference between the arms. The next is the same after weighting."""
    after: float


class SiteEffect(Interval):
    site: str


class Heterogeneity(Section):
    """Cochran's Q over the differences at the sites that have enough patients."""

    sites: int
    q: float
    p_value: float
    i_squared: float


class EValue(Section):
    estimate: float
    interval: float


class Alternative(Section):
    """The estimate under another set that the graph allows."""

    adjust: list[str]
    effects: list[Effect]


class Estimate(Section):
    """What one adjustment set gives."""

    effects: list[Effect]
    estimators: dict[str, Interval]
    """The difference by each estimator."""
    control: Arm
    treated: Arm
    times: list[float]
    patients: int
    """Those for whom the estimate stands. `complete` counts those of them with no hole."""
    complete: int
    baseline: list[Baseline]
    site_effects: list[SiteEffect]
    heterogeneity: Heterogeneity | None
    e_value: EValue | None


class EffectResult(StoredResult, Estimate):
    """The content of effect.json, as attributes. `result["risk_ratio"]` gives one measure."""

    file_name = "effect.json"

    treatment: str
    outcome: str
    event: str | None
    time: str | None
    horizon: float | None
    randomised: bool
    adjust: list[Covariate]
    not_adjusted: dict[str, str]
    """The neighbours of the treatment and the outcome in the graph that were left out, and why."""
    alternatives: list[Alternative]
    interactions: bool
    censoring_uses_covariates: bool
    sites: list[SiteSize]
    rounds: int

    def __getitem__(self, measure: str) -> Effect:
        return {str(effect.measure): effect for effect in self.effects}[measure]

    def summary(self) -> str:
        """The question, the estimates and what they rest on, in a few lines."""
        from fedcd.report.effect_result import summary_lines  # It points up, as in `save`.

        return "\n".join(summary_lines(self))
