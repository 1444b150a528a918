"""The content of effect.json, typed. docs/effects.md explains its keys."""

from typing import Any, Literal

from pydantic import Field

from fedcd.model.description import TableOne
from fedcd.model.sections import GraphPart, Section
from fedcd.model.stored import AnalysisResult

BALANCED = 0.1
"""The customary limit on a standardised difference between the arms."""

Measure = Literal["risk_difference", "risk_ratio", "mean_difference", "hazard_ratio", "odds_ratio"]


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
    outcome: Interval | None
    """The risk or the mean, had the patients of the estimand been in this arm. None without one."""
    curve: list[Interval] = Field(default_factory=list)
    """The risk by each of the result's `times`."""
    at_risk: list[int] = Field(default_factory=list)
    """The patients who are followed and free of any event, at time 0 and at each of `times`."""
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


class Subgroup(Section):
    variable: str
    level: str
    patients: int
    effects: list[Effect]


class InteractionTest(Section):
    """Of the hypothesis that a measure is the same in all subgroups of a variable."""

    variable: str
    measure: Measure
    p_value: float


class RestrictedMean(Section):
    """The mean time without the event, up to the horizon."""

    control: Interval
    treated: Interval
    difference: Interval
    p_value: float


class TippingPoint(Section):
    """How far the missing outcomes of one arm would have to differ to change the conclusion."""

    arm: Literal["control", "treated"]
    missing: int
    shift: float | None
    """From their imputed risk or mean, until the interval ends at 0. None if no risk would do."""


class Imputation(Section):
    count: int
    auxiliary: list[str]
    """The variables that only helped to predict the missing values."""
    missing_information: float
    """The share of the first effect's variance that is due to missing values."""
    complete_cases: list[Effect]
    """The effects in the patients who lack no value. Empty if those are too few, or nearly all."""
    tipping_points: list[TippingPoint]


class EffectResult(AnalysisResult):
    """The content of effect.json, as attributes. `result["risk_ratio"]` gives one measure."""

    file_name = "effect.json"

    effects: list[Effect]
    estimand: str = "all"
    estimators: dict[str, Interval]
    """The difference by each estimator."""
    control: Arm
    treated: Arm
    treatment: str
    outcome: str
    event: str | None
    complete: int
    """The patients who lack no value."""
    imputation: Imputation | None = None

    time: str | None
    horizon: float | None
    times: list[float]
    censored: list[str] = Field(default_factory=list)
    competing: list[str] = Field(default_factory=list)
    """Those two say in words what was taken as censoring, and as a competing event."""
    median_follow_up: float | None = None
    restricted_mean: RestrictedMean | None = None
    proportional_hazards_p_value: float | None = None

    subgroups: list[Subgroup] = Field(default_factory=list)
    interaction_tests: list[InteractionTest] = Field(default_factory=list)
    table: TableOne | None = None
    baseline: list[Baseline] = Field(default_factory=list)
    site_effects: list[SiteEffect] = Field(default_factory=list)
    heterogeneity: Heterogeneity | None = None
    e_value: EValue | None

    randomised: bool
    adjust: list[Covariate]
    not_adjusted: dict[str, str]
    """The neighbours of the treatment and the outcome in the graph that were left out, and why."""
    graph: GraphPart | None = None
    """With --graph, its part around the treatment and the outcome."""
    alternatives: list[Alternative]
    interactions: bool
    """Whether the model of the outcome has the treatment times each covariate."""
    censoring_uses_covariates: bool
    boosted_sites: int = 0
    sites_taking_part: int
    rounds: int

    @classmethod
    def upgrade(cls, content: dict[str, Any]) -> dict[str, Any]:
        return {"sites_taking_part": len(content["sites"]), **super().upgrade(content)}

    def __getitem__(self, measure: str) -> Effect:
        return {str(effect.measure): effect for effect in self.effects}[measure]

    def summary(self) -> str:
        """The question, the estimates and what they rest on, in a few lines."""
        from fedcd.report.effect_result import effect_text  # It points up, as in `save`.

        return effect_text(self)
