"""The sections of result.json. docs/results.md and docs/validation.md explain their keys.

Wherever a figure may be None, that stands for one that a policy withheld or that is undefined.
"""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PlainSerializer,
)

from fedcd.model.edge import Edge

StoredEdge = Annotated[
    Edge,
    BeforeValidator(lambda edge: Edge.from_dict(edge) if isinstance(edge, dict) else edge),
    PlainSerializer(Edge.to_dict),
]


class Section(BaseModel):
    """An unknown key is skipped, so that a user or a later release may add one."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)


class SiteSize(Section):
    name: str
    rows: int


def _rows_by_site(stored: object) -> object:
    return {site["name"]: site["rows"] for site in stored} if isinstance(stored, list) else stored


SiteRows = Annotated[
    dict[str, int],
    BeforeValidator(_rows_by_site),
    PlainSerializer(lambda sites: [{"name": name, "rows": rows} for name, rows in sites.items()]),
]
"""A mapping in Python, and a list of objects in the file."""


class Bins(Section):
    cuts: list[float]
    closed: Literal["right", "left"] = "right"


class HiddenCause(Section):
    between: tuple[str, str]
    probability: float
    """That a cause which was not recorded links the pair, and no edge."""


class ConditionalTable(Section):
    parents: list[str]
    rows: int = 0
    probabilities: list[list[float]]
    """A line for each configuration of the parents, with the last parent changing fastest."""
    counts: list[list[NonNegativeFloat]] | None = None
    """The weighted counts of patients, in the same shape."""


class Line(Section):
    intercept: float
    coefficients: dict[str, float | dict[str, float]]
    """A slope for a numeric parent, and a shift for each level of a categorical one."""


class LinearEquation(Line):
    kind: Literal["linear"]
    scale: float


class LogisticEquation(Line):
    kind: Literal["logistic"]
    reference: str
    level: str

    @property
    def logits(self) -> dict[str, Line]:
        return {self.level: self}


class MultinomialEquation(Section):
    kind: Literal["multinomial"]
    reference: str
    logits: dict[str, Line]


class NoEquation(Section):
    kind: Literal["constant", "unknown"]


Equation = LinearEquation | LogisticEquation | MultinomialEquation | NoEquation


class Missingness(Section):
    overall: dict[str, int | None]
    """The number of missing values of each variable."""
    sites: dict[str, dict[str, int | None]]
    causes: dict[str, dict[str, list[str]]]
    """By site and then by variable, the variables that its being missing depends on."""


class Outlier(Section):
    """The site that stands out most, with its share of one level and that of the other sites."""

    site: str
    level: str
    share: float
    elsewhere: float


class Shift(Section):
    """A variable whose distribution differs sharply between the sites."""

    variable: str
    effect: float
    outlier: Outlier | None


class Link(Section):
    source: str = Field(alias="from")
    target: str = Field(alias="to")


class Candidate(Link):
    """A pair that some resample linked."""

    strength: float | None
    direction: float | None


class GraphPart(Section):
    """The edges of a learned graph that touch some variables."""

    labels: dict[str, str]
    """Those variables and their neighbours, each with what pictures call it."""
    edges: tuple[StoredEdge, ...]
    tiers: tuple[tuple[str, ...], ...]


class Bootstrap(Section):
    replicates: int
    threshold: float
    averaged: list[StoredEdge]
    candidates: list[Candidate]


class Likelihoods(Section):
    """The node-average likelihood, in and out of sample."""

    nal_in: float | None
    nal_out: float | None


class Measures(Likelihoods):
    edges: int | float
    confidence_in: float | None
    confidence_out: float | None
    auc_in: float | None
    auc_out: float | None


class GridCell(Measures):
    """One combination of settings, with the means of its measures over the folds."""

    strategy: str
    score: str
    mixture: str | None
    by_fold: list[Measures]


class SingleSource(Section):
    """The graph that one site learns alone."""

    site: str
    strategy: str
    score: str
    edges: list[StoredEdge]


class EdgeTest(Link):
    p_value: float | None
    folds: int
    confidence_out: float | None


class RocCurve(Section):
    auc: float | None
    true_positive_rates: list[float]


class Roc(Section):
    false_positive_rates: list[float]
    levels: dict[str, RocCurve]


class RiskGroup(Section):
    """Held-out patients with similar predictions."""

    rows: int
    predicted: float
    observed: float


class Calibration(Section):
    observed_to_expected: float
    slope: float | None
    groups: list[RiskGroup]


class LeftOutSite(Section):
    """How a model that was fitted without a site does there."""

    site: str
    edges: int
    auc: float | None = None
    observed_to_expected: float | None = None
    slope: float | None = None


class CrossValidation(Section):
    folds: int
    target: str | None = None
    grid: list[GridCell] = []
    single_source: list[SingleSource] = []
    edges: list[EdgeTest] = []
    variables: dict[str, Likelihoods] = {}
    roc: Roc | None = None
    calibration: dict[str, Calibration] = {}
    left_out_sites: list[LeftOutSite] = []
