"""The requests behind `fedcd effect`, in the order in which they are asked.

Each lists its variables by role: the treatment, the outcome, any follow-up time, and then the
covariates. Arm 0 is the control and arm 1 the treated. docs/effects.md has the method.
"""

from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.limits import MAX_VARIABLES
from fedcd.study.schema import Schema
from fedcd.sums.exact_moments import DIGITS
from fedcd.sums.regression.layout import LARGEST_PARAMETER, answer_size
from fedcd.sums.regression.linear import MAX_PARAMETERS
from fedcd.sums.request import Answer, Request
from fedcd.sums.terms import Term
from fedcd.sums.wire import Record, Vector

TREATMENT, OUTCOME, TIME = range(3)
"""Places among a request's variables."""
GRID_POINTS = 20
"""The curves are estimated at this many equal steps up to the horizon."""
BANDS = 5
"""The means of a measurement's fifths stand for its quantiles, so that no single value is sent."""
OVERLAP_BINS = 20
SQUARED_WEIGHT_UNIT = 1_000
"""Sums of squared weights are sent in this unit, to keep them within fixed point."""

Kind = Literal["binary", "continuous", "survival"]
Model = Literal["propensity", "outcome", "censoring"]
MODELS: tuple[Model, ...] = ("propensity", "outcome", "censoring")

MEASUREMENT = ("observed", "total", "between", "within", "banded")
"""What a summary holds of a measurement: its count, n times the site's mean and squared mean, the
sum of squares about that mean, and n again if `BANDS` sums of n times a fifth's mean follow."""
ARM = ("rows", "total", "squares", "events", "censored", "complete", "comparable")
"""What a summary holds of the patients in one arm who have an outcome.

`total` and `squares` add up the outcome. For a time to an event, they are n times the site's
Kaplan-Meier risk and n² times its variance. `events` and `censored` count up to the horizon.
`complete` counts those with every covariate, and `comparable` those at a site with both arms.
"""
TOTALS = ("doubly robust", "standardised", "weighted", "weights")
"""The sums over patients, for each arm, from which the estimators follow."""
HETEROGENEITY = ("sites", "precision", "estimate", "square")
"""1, and then the inverse variance of the site's own estimate times 1, the estimate and its square.
The three are divided by the rows of all sites, to keep them within fixed point."""


class Question(Record):
    control: NonNegativeInt
    treated: NonNegativeInt
    event: NonNegativeInt | None = None
    """The level of the outcome whose risk is wanted. A continuous outcome has none."""
    horizon: PositiveFloat | None = None

    @property
    def kind(self) -> Kind:
        if self.horizon is not None:
            return "survival"
        return "continuous" if self.event is None else "binary"

    @property
    def first_covariate(self) -> int:
        return TIME + (self.horizon is not None)

    @property
    def grid(self) -> Floats:
        """The times of the curves. The last is the horizon."""
        if self.horizon is None:
            return np.zeros(0)
        return np.linspace(0, self.horizon, GRID_POINTS + 1)[1:]


class PlacedTerm(Term):
    variable: NonNegativeInt
    """The variable's place in the request."""


class Design(Record):
    """The columns of the models. The covariates' straight ones come first, then the bent ones."""

    outcome: PlacedTerm
    """The scale of a continuous outcome, or of the follow-up time."""
    covariates: tuple[PlacedTerm, ...] = Field(max_length=MAX_VARIABLES)
    interactions: bool
    """Whether the outcome model has the treatment times each straight column."""
    propensity_columns: NonNegativeInt
    """How many of the covariates' columns, from the first, this model has. So too for the next."""
    censoring_columns: NonNegativeInt

    @property
    def straight(self) -> int:
        return sum(term.straight for term in self.covariates)

    @property
    def columns(self) -> int:
        return self.straight + sum(term.bent for term in self.covariates)

    @property
    def sizes(self) -> dict[Model, int]:
        """The shared slopes of each model. The outcome's begin with the treatment's."""
        outcome = 1 + self.columns + self.straight * self.interactions
        return dict(
            zip(MODELS, (self.propensity_columns, outcome, self.censoring_columns), strict=True)
        )


class AboutEffect(Request):
    fewer_variables = "adjust for fewer covariates"

    variables: Schema
    question: Question

    @model_validator(mode="after")
    def _check_question(self) -> Self:
        asked, variables = self.question, self.variables
        if len(variables) < asked.first_covariate or self.sample.kind != "all":
            raise ValueError("a role has no variable, or the rows are a sample")
        arms = {asked.control, asked.treated}
        if len(arms) < 2 or max(arms) >= len(variables[TREATMENT].levels):
            raise ValueError("no such arms")
        if variables[OUTCOME].continuous != (asked.event is None):
            raise ValueError("only a categorical outcome has an event")
        if asked.horizon and not (variables[TIME].continuous and asked.event is not None):
            raise ValueError("no time and event")
        return self

    def lengths(self) -> dict[str, int]:
        """The name and length of each part of the sums."""
        raise NotImplementedError

    def sums_size(self) -> int:
        return sum(self.lengths().values())

    def split(self, sums: Ints) -> dict[str, Ints]:
        layout = self.lengths()
        return dict(zip(layout, np.split(sums, np.cumsum(list(layout.values()))[:-1]), strict=True))


class ArmSummary(AboutEffect):
    """Describe the patients, less those of any third arm. `to_digits` writes each figure.

    Each variable has a count for each level, or `MEASUREMENT`. Each arm has `ARM`, and then for
    each time of the grid its survivors, if the site followed nobody in the arm so long.
    """

    def lengths(self) -> dict[str, int]:
        figures = {
            f"variable {place}": len(MEASUREMENT) + BANDS if each.continuous else len(each.levels)
            for place, each in enumerate(self.variables)
        }
        figures["patients"] = 1
        figures["arms"] = 2 * (len(ARM) + len(self.question.grid))
        return {name: count * DIGITS for name, count in figures.items()}

    def summary(self) -> str:
        return "sites summarise the arms and the covariates"


class Modelled(AboutEffect):
    design: Design
    slopes: Vector
    """The shared slopes of `MODELS`, end to end, as the bits of their floats."""

    @model_validator(mode="after")
    def _check_design(self) -> Self:
        design, places = self.design, [term.variable for term in self.design.covariates]
        allowed = range(self.question.first_covariate, len(self.variables))
        if len(set(places)) < len(places) or not all(place in allowed for place in places):
            raise ValueError("unknown or repeated covariate")
        if max(design.propensity_columns, design.censoring_columns) > design.columns:
            raise ValueError("too many columns")
        survival = self.question.kind == "survival"
        if (design.interactions and survival) or (design.censoring_columns and not survival):
            raise ValueError("the models do not fit the outcome")
        sizes = design.sizes.values()
        if max(sizes) > MAX_PARAMETERS or len(self.slopes) != sum(sizes):
            raise ValueError("wrong number of slopes")
        if not (np.abs(self.slopes.view(np.float64)) <= LARGEST_PARAMETER).all():
            raise ValueError("a slope is out of range")
        return self

    def by_model(self, values: Floats) -> dict[Model, Floats]:
        """Split a figure for each slope."""
        ends = np.cumsum(list(self.design.sizes.values()))[:-1]
        return dict(zip(MODELS, np.split(values, ends), strict=True))


class ModelSums(Modelled):
    """For each model, the answer of sums/regression/layout.py about its shared slopes."""

    def lengths(self) -> dict[str, int]:
        return {model: answer_size(size) for model, size in self.design.sizes.items()}

    def summary(self) -> str:
        return "derivatives of the models of treatment and outcome"


class EffectTotals(Modelled):
    """The totals behind the estimates, each followed by its derivative along every shared slope.

    - `counts`: 1 if the site takes part, the patients that it stands for, its complete ones, and
      those of them with an extreme propensity. Then for each arm the sum of squared weights.
    - `totals`: `TOTALS` for each arm. `curves`: the first of those at each earlier time.
    - `balance`: for each arm, and for the constant and each straight column, the plain sum, the
      plain sum of squares and the weighted sum.
    - `overlap`: for each arm, the patients in each bin of the propensity.

    `declined` has a flag for each of these five parts that the site's policy keeps back.
    """

    optional = True

    extreme: tuple[float, float]
    """A propensity outside this range is extreme."""

    def lengths(self) -> dict[str, int]:
        each = 1 + len(self.slopes)
        parts = {
            "counts": 6,
            "totals": 2 * len(TOTALS) * each,
            "curves": 2 * len(self.question.grid[:-1]) * each,
            "balance": 2 * 3 * (1 + self.design.straight),
            "overlap": 2 * OVERLAP_BINS,
        }
        return {"declined": len(parts), **parts}

    def summary(self) -> str:
        return "totals of the estimators, balance and overlap"


class InfluenceSums(Modelled):
    """The sums of products of the patients' influence on the totals, divided by `rows`.

    - `products`: a square over the constant and `TOTALS` by arm.
    - `curves`: the sum of squares for each total of the curves, if `directions` has those.
    - `hazard`: the same for the treatment's slope in the outcome model, times `rows`.
    """

    rows: int = Field(gt=0)
    directions: Vector
    """For the treatment's slope and then for each total, how it follows a patient's scores: its
    derivative times the inverse Hessian. These are the bits of floats."""

    @property
    def each_direction(self) -> Floats2:
        return self.directions.view(np.float64).reshape(-1, len(self.slopes))

    @model_validator(mode="after")
    def _check_directions(self) -> Self:
        if self.curve_totals not in (0, 2 * len(self.question.grid[:-1])):
            raise ValueError("wrong number of directions")
        if not np.isfinite(self.each_direction).all():
            raise ValueError("a direction is not finite")
        return self

    @property
    def curve_totals(self) -> int:
        return len(self.each_direction) - 1 - 2 * len(TOTALS)

    def lengths(self) -> dict[str, int]:
        return {
            "products": (1 + 2 * len(TOTALS)) ** 2,
            "curves": self.curve_totals,
            "hazard": 1,
            "heterogeneity": len(HETEROGENEITY),
        }

    def summary(self) -> str:
        return "influence functions, for the intervals"


class OwnEffect(Answer):
    own: tuple[tuple[float, PositiveFloat] | None]
    """The site's own difference and its variance, if it has enough patients and may show them."""


class InfluenceAndOwnEffect(InfluenceSums):
    answer_type = OwnEffect
