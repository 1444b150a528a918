"""Choose the models behind an effect: the most flexible ones that the patients can support."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fedcd.estimation.arms import PATIENTS_A_SLOPE, Arms
from fedcd.estimation.cohort import Cohort, clipped_line
from fedcd.estimation.life_tables import ENDINGS
from fedcd.estimation.positivity import Positivity
from fedcd.estimation.question import OUTCOME, TREATMENT
from fedcd.estimation.regression import WEAK_PRIOR, Start
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.settings import EffectSettings
from fedcd.study.text import counted
from fedcd.sums.estimation.follow_up import MOST_PERIODS
from fedcd.sums.estimation.models import MAX_MODEL_SIZE, RegressionModel
from fedcd.sums.estimation.predictors import Condition, Predictor
from fedcd.sums.terms import LARGEST_NORMAL_SCORE, Term

LEAST_A_SLOPE = 5
"""Below this even straight lines are overfitted (Vittinghoff and McCulloch 2007)."""
_MOST_COLUMNS = MAX_MODEL_SIZE - 2 * MOST_PERIODS - 50
_KNOTS = {3: (0.1, 0.5, 0.9), 4: (0.05, 0.35, 0.65, 0.95), 5: (0.05, 0.275, 0.5, 0.725, 0.95)}
"""The quantiles at which a spline has its knots (Harrell 2015, section 2.4.6)."""
_LEAST_KNOT_GAP = 0.2
"""In normal scores. Knots fall together where many patients share one value."""
_STRAIGHT_REACH = 4
"""A straight line levels off this many times further from the median than the outer twentieth."""

Subgroups = Mapping[str, Mapping[str, Condition]]
"""For each variable, the condition of each of its subgroups, by its label."""


@dataclass(frozen=True)
class Design:
    covariates: tuple[Predictor, ...]
    """One for each covariate that varies."""
    starts: dict[str, Start]
    """The models of `AboutEffect`, any "conditional" one, and one of those for each subgroup
    variable."""
    unit: float
    origin: float
    """A linear model's outcome is `origin` plus `unit` times what the model predicts."""
    interactions: bool

    @property
    def columns(self) -> int:
        return _width(self.covariates)

    @property
    def marginal(self) -> list[str]:
        """The models from which risks or means are estimated. There may be none."""
        names = ("propensity", "outcome", "competing", "censoring")
        return [name for name in names if name in self.starts]


def _width(predictors: Sequence[Predictor]) -> int:
    return sum(predictor.width for predictor in predictors)


def covariate(cohort: Cohort, place: int, knots: int) -> Predictor:
    """Its columns come from ranks, or level off, so that no wild value has much weight."""
    scale = cohort.scales[place]
    if len(scale.knots) < 4:
        return Predictor(variable=place, term=scale)
    if knots:
        scores = np.clip(
            list(map(NormalDist().inv_cdf, _KNOTS[knots])), scale.scores[1], scale.scores[-2]
        )
        scores = scores[np.diff(scores, prepend=-np.inf) > _LEAST_KNOT_GAP]
        spline = Term(basis="standardised", knots=tuple(scores)) if len(scores) > 2 else None
        return Predictor(variable=place, term=scale, spline=spline)
    median = np.interp(0, scale.scores, scale.knots)
    reach = _STRAIGHT_REACH * max(scale.knots[-2] - median, median - scale.knots[1])
    return Predictor(variable=place, term=clipped_line(median - reach, median + reach))


def choose_design(
    arms: Arms,
    places: Sequence[int],
    settings: EffectSettings,
    positivity: Positivity,
    subgroups: Subgroups,
) -> Design:
    question, cohort = arms.question, arms.question.cohort
    places = [place for place in places if cohort.scales[place].width]
    room = min(arms.information / PATIENTS_A_SLOPE, _MOST_COLUMNS)
    for knots in (4, 3, 0) if settings.knots is None else (settings.knots,):
        covariates = tuple(covariate(cohort, place, knots) for place in places)
        if _width(covariates) <= room:
            break
    if (columns := _width(covariates)) > min(_MOST_COLUMNS, arms.patients / 2 - 2):
        widest = cohort.variables[
            max(covariates, key=lambda predictor: predictor.width).variable or 0
        ]
        raise InputError(
            f"The covariates need {counted(columns, 'column')}, most of them for {widest.name!r}, "
            f"and there are {counted(arms.patients, 'patient')}. The limit is {_MOST_COLUMNS} "
            "columns, and two patients for each. Merge levels with `recode` in the study file, or "
            "add sites."
        )
    regions = [w for w in positivity.regions if {c.variable for c in w} <= set(places)]
    shared = (*covariates, *(Predictor(where=conditions) for conditions in regions))
    treated = question.arm(1)
    # The first subgroup of each variable is the reference.
    others = [subgroup for levels in subgroups.values() for subgroup in list(levels.values())[1:]]
    shared += tuple(Predictor(where=(subgroup,)) for subgroup in others if not subgroup.levels)
    modifiers = [Predictor(where=(treated, subgroup)) for subgroup in others]
    straight = [
        predictor.model_copy(update={"spline": None, "where": (treated,)})
        for predictor in covariates
    ]
    interactions = not arms.survival and 0 < columns + _width(straight) <= room
    if interactions:
        modifiers = [
            *straight,
            *(modifier for modifier in modifiers if not modifier.where[1].levels),
        ]

    # With few patients for each column, the slopes are drawn towards 0 more firmly.
    precision = max(WEAK_PRIOR, (columns / max(room, 1)) ** 2 * (columns > room))
    starts: dict[str, Start] = {}
    unit, origin = 1.0, 0.0
    if arms.survival:
        starts |= _hazard_models(arms, shared, modifiers, precision)
    else:
        predictors = (Predictor(where=(treated,)), *shared, *modifiers)
        starts["outcome"], unit, origin = _outcome_model(arms, predictors, precision)
    if starts:
        propensity = RegressionModel(
            family="logistic",
            outcome=TREATMENT,
            levels=treated.levels,
            predictors=() if settings.randomised else shared,
        )
        starts["propensity"] = Start(propensity, np.log(arms.rows[1:] / arms.rows[0]), precision)
    for name, levels in {"": {}, **subgroups}.items():
        arm = [Predictor(where=(treated, subgroup)) for subgroup in levels.values()]
        if start := _conditional_model(arms, (*(arm or [Predictor(where=(treated,))]), *shared)):
            starts[f"conditional {name}".strip()] = start
    return Design(covariates, starts, unit, origin, interactions)


def _outcome_model(
    arms: Arms, predictors: tuple[Predictor, ...], precision: float
) -> tuple[Start, float, float]:
    if arms.events is not None:
        levels = (arms.question.outcome.event or 0,)
        model = RegressionModel(
            family="logistic", outcome=OUTCOME, levels=levels, predictors=predictors
        )
        odds = arms.events[:1] / (arms.rows - arms.events)[0]
        return Start(model, np.log(odds), precision), 1.0, 0.0
    scale, unit, origin = outcome_scale(arms)
    model = RegressionModel(family="linear", outcome=OUTCOME, scale=scale, predictors=predictors)
    return Start(model, np.zeros(1), precision), unit, origin


def outcome_scale(arms: Arms) -> tuple[Term, float, float]:
    """The term that standardises a numeric outcome, with its unit and its origin."""
    if variation := arms.question.cohort.summaries[OUTCOME].variation:
        origin, unit = variation.mean, variation.deviation
        return Term(basis="standardised", mean=origin, deviation=unit), unit, origin
    numbers = arms.outcome_numbers()
    origin, unit = arms.moments(0, OUTCOME)
    unit = max(unit, np.abs(numbers - origin).max() / (LARGEST_NORMAL_SCORE - 0.1))
    scores = tuple((numbers - origin) / unit)
    return (
        Term(basis="normal scores", knots=tuple(range(len(numbers))), scores=scores),
        unit,
        origin,
    )


def _hazard_models(
    arms: Arms, shared: tuple[Predictor, ...], modifiers: Sequence[Predictor], precision: float
) -> dict[str, Start]:
    """Each arm has a baseline in each period. A rare ending gets fewer covariates, or none."""
    survival, starts = arms.survival, {}
    if not survival or not survival.reaches_horizon or not survival.table:
        return {}
    straight = tuple(predictor.model_copy(update={"spline": None}) for predictor in shared)
    for name, ending in zip(("outcome", "competing", "censoring"), ENDINGS, strict=True):
        if not (count := survival.table[ending].sum()):
            continue
        affordable = next(p for p in (shared, straight, ()) if _width(p) * LEAST_A_SLOPE <= count)
        model = RegressionModel(
            family="hazard",
            follow_up=survival.follow_up,
            ending=ending,
            stratum=arms.question.arm(1),
            predictors=(*shared, *modifiers) if ending == "event" else affordable,
        )
        starts[name] = Start(model, survival.log_odds(ending), precision)
    return starts


def _conditional_model(arms: Arms, predictors: tuple[Predictor, ...]) -> Start | None:
    """The model whose first slopes are log hazard ratios, or the log odds ratios of an order."""
    outcome = arms.question.outcome
    if outcome.follow_up:
        model = RegressionModel(family="cox", follow_up=outcome.follow_up, predictors=predictors)
        return Start(model, np.zeros(0), WEAK_PRIOR / 4)
    if outcome.kind != "ordered":
        return None
    levels, baselines = ordinal_baselines(arms.question.cohort.summaries[OUTCOME].level_counts)
    model = RegressionModel(family="ordinal", outcome=OUTCOME, levels=levels, predictors=predictors)
    return Start(model, baselines, WEAK_PRIOR / 4)


def ordinal_baselines(counts: Floats) -> tuple[tuple[int, ...], Floats]:
    """The levels that occur, and the log-odds of lying above each but the last."""
    levels = np.flatnonzero(counts)
    up_to = np.cumsum(counts[levels])[:-1]
    return tuple(levels.tolist()), np.log((counts.sum() - up_to) / up_to)
