"""The usual table of a regression: each term's estimate alone, and beside all the others."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from fedcd.discovery.results import installed_versions
from fedcd.estimation.cohort import Cohort
from fedcd.estimation.columns import declared_names, describe_columns
from fedcd.estimation.design import LEAST_A_SLOPE, ordinal_baselines
from fedcd.estimation.imputation import auxiliary_names, impute
from fedcd.estimation.life_tables import whole_follow_up
from fedcd.estimation.question import (
    Outcome,
    about_unknown_follow_up,
    compare_columns,
    outcome_names,
    read_outcome,
)
from fedcd.estimation.regression import Fits, Pooled, Start, fit, pool
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.model.regression import Coefficient, Estimate, RegressionResult
from fedcd.study.errors import InputError
from fedcd.study.flow import analysed_flow
from fedcd.study.notices import Notice, note, ranked
from fedcd.study.settings import RegressSettings
from fedcd.study.study_file import Study
from fedcd.study.text import counted, name_key, quoted
from fedcd.sums.estimation.models import MAX_MODEL_SIZE, RegressionModel
from fedcd.sums.estimation.predictors import Condition, Predictor
from fedcd.sums.sample import Sample
from fedcd.sums.terms import Term

_OUTCOME = 0
_FAMILIES: dict[str, Literal["linear", "logistic", "ordinal", "cox"]] = {
    "continuous": "linear",
    "binary": "logistic",
    "ordered": "ordinal",
    "survival": "cox",
}
_NEXT_TO_NO_PRIOR, _MOST_STEPS = 1e-4, 14
_UNBOUNDED = 8.0
"""A standard error beyond this, of a standardised slope, is the prior's and not the data's."""
_SMALL_SITE, _SMALL_SITE_PRECISION = 50, 1.0
"""Free intercepts for many small sites would inflate an odds ratio, so those borrow from each
other."""
_MOST_TERMS = 150
_ADJUSTED = "adjusted"


def term_names(study: Study, settings: RegressSettings) -> list[str]:
    names = declared_names(study, settings.terms)
    roles = list(map(name_key, outcome_names(study, settings)))
    if twice := [name for name in names if name_key(name) in roles]:
        raise InputError(f"{twice[0]!r} is named twice. Give each variable one role.")
    if not 0 < len(names) <= _MOST_TERMS:
        raise InputError(f"Name 1 to {_MOST_TERMS} variables with --terms. The site is always one.")
    return names


def regress_plan(study: Study, settings: RegressSettings, cost: Cost) -> Plan[RegressionResult]:
    roles, names = outcome_names(study, settings), term_names(study, settings)
    columns = yield from describe_columns(study, [*roles, *names])
    variables, notices = yield from columns.agree_on([*roles, *names], roles[1:2])
    notices += yield from compare_columns(columns, variables, *roles[:2], linear=True)
    outcome = read_outcome(columns, variables, _OUTCOME, settings, notices)
    cohort = yield from Cohort(study, Sample(), tuple(variables)).with_summaries()
    for place in range(len(roles) if outcome.follow_up else 0, len(variables)):
        if place != _OUTCOME or outcome.kind == "ordered":
            columns.refuse_rare_level(variables[place], cohort.summaries[place].level_counts)
    cohort = yield from cohort.with_auxiliaries(
        columns, auxiliary_names(cohort, columns, settings, outcome)
    )
    cohort = yield from cohort.with_scales(len(roles))

    places = range(len(roles), len(variables))
    terms = {place: term for place in places if (term := _term(cohort, place)).width}
    # The imputation has the same straight lines. Normal scores would flatten a skewed slope.
    scales = {place: term for place, term in terms.items() if variables[place].continuous}
    follow_up = outcome.follow_up
    if outcome.kind == "continuous":
        scales[_OUTCOME] = _term(cohort, _OUTCOME)
    elif follow_up:
        survival = yield from whole_follow_up(
            cohort, [Condition(variable=follow_up.time)], follow_up
        )
        if cumulative_hazard := survival.cumulative_hazard():
            scales[follow_up.time] = cumulative_hazard
    _check_size(cohort, outcome, terms, notices)
    left_missing = follow_up.variables if follow_up else ()
    data = yield from impute(
        cohort, len(variables), settings.seed, settings.imputations, None, scales, left_missing
    )
    sizes = np.sort([site.rows for site in columns.sites])
    small_sites = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)] < _SMALL_SITE
    predictors = {str(place): Predictor(variable=place, term=term) for place, term in terms.items()}
    sets = {_ADJUSTED: tuple(predictors.values()), **{k: (p,) for k, p in predictors.items()}}
    starts = {
        name: _start(cohort, outcome, chosen, small_sites and len(sizes) > 5)
        for name, chosen in sets.items()
    }
    fits = yield from fit(data, starts, _MOST_STEPS)

    coefficients = list(_coefficients(cohort, fits, terms))
    if constant := [variables[place].name for place in places if place not in terms]:
        notices.append(
            note("constant", f"{quoted(constant)}: the same for every patient.", *constant)
        )
    if unbounded := list(dict.fromkeys(c.variable for c in coefficients if c.adjusted is None)):
        text = (
            f"{quoted(unbounded)}: the data give no finite estimate. A level decides the outcome, "
            "or follows from the site and the other terms. Merge rare levels with `recode` in the "
            "study file, or leave out a term that repeats another."
        )
        notices.append(note("no-finite-estimate", text, *unbounded))
    status = cohort.summaries[_OUTCOME]
    return RegressionResult(
        model=_FAMILIES[outcome.kind],
        outcome=variables[_OUTCOME].name,
        event=None if outcome.event is None else variables[_OUTCOME].levels[outcome.event],
        time=variables[follow_up.time].name if follow_up else None,
        censored=list(outcome.censored),
        competing=list(outcome.competing),
        coefficients=coefficients,
        patients=fits.rows,
        flow=analysed_flow(fits.rows, fits.rows),
        events=None if outcome.event is None else round(status.level_counts[outcome.event]),
        imputations=len(data.draws),
        auxiliary=list(data.auxiliaries),
        sites=columns.sites,
        settings=settings.model_dump(),
        versions=installed_versions(),
        notice_details=ranked([*notices, *about_unknown_follow_up(cohort, outcome)]),
    )


def _term(cohort: Cohort, place: int) -> Term:
    """A measurement as it is, or a dummy for each level that occurs but the first."""
    summary = cohort.summaries[place]
    if summary.variation is None:
        return Term(levels=tuple(np.flatnonzero(summary.level_counts)[1:].tolist()))
    mean, deviation, *_ = summary.variation
    return Term(basis="standardised", mean=mean, deviation=deviation) if deviation else Term()


def _check_size(
    cohort: Cohort, outcome: Outcome, terms: dict[int, Term], notices: list[Notice]
) -> None:
    status, name = cohort.summaries[_OUTCOME], cohort.variables[_OUTCOME].name
    columns, information = sum(term.width for term in terms.values()), float(status.observed)
    if outcome.event is not None:
        events = status.level_counts[outcome.event]
        information = events if outcome.follow_up else min(events, status.observed - events)
    if not (columns and information and (outcome.follow_up or _term(cohort, _OUTCOME).width)):
        raise InputError(f"The outcome {name!r}, or every term, is the same for every patient.")
    if columns > min(MAX_MODEL_SIZE - 50, status.observed / 2):
        raise InputError(
            f"The terms need {counted(columns, 'column')}, and "
            f"{counted(status.observed, 'patient')} have {name!r}. The limit is "
            f"{MAX_MODEL_SIZE - 50} columns, and two patients for each. Merge levels with `recode` "
            "in the study file, or name fewer terms."
        )
    if information < LEAST_A_SLOPE * columns:
        text = (
            f"The model has {counted(columns, 'column')}, with under {LEAST_A_SLOPE} patients or "
            "events for each. So the adjusted estimates are rough."
        )
        notices.append(note("many-columns", text))


def _start(
    cohort: Cohort, outcome: Outcome, predictors: tuple[Predictor, ...], borrow: bool
) -> Start:
    family, counts = _FAMILIES[outcome.kind], cohort.summaries[_OUTCOME].level_counts
    given: dict[str, Any] = {}
    baselines = np.zeros(1)
    if family == "linear":
        given = {"scale": _term(cohort, _OUTCOME)}
    elif family == "cox":
        given, baselines = {"follow_up": outcome.follow_up}, np.zeros(0)
    elif outcome.event is None:
        given["levels"], baselines = ordinal_baselines(counts)
    else:
        given = {"levels": (outcome.event,)}
        baselines[0] = np.log(counts[outcome.event] / (counts.sum() - counts[outcome.event]))
    precision = _SMALL_SITE_PRECISION if borrow and family != "linear" else 1e-6
    model = RegressionModel(family=family, predictors=predictors, site_precision=precision, **given)
    return Start(model, baselines, _NEXT_TO_NO_PRIOR)


def _slopes(fits: Fits, name: str) -> list[Pooled]:
    """Of the standardised columns. A linear model's variance comes from its residuals."""
    model, parameters, inverse_hessians, losses, _ = fits.by_name[name]
    freedom, dispersions = np.inf, np.ones(len(losses))
    if model.family == "linear":
        freedom = max(fits.rows - (model.size - 1) - fits.sites, 1)
        dispersions = 2 * losses / freedom
    return [
        pool(parameters[:, k], dispersions * inverse_hessians[:, k, k], freedom)
        for k in range(model.baselines, model.size)
    ]


def _coefficients(cohort: Cohort, fits: Fits, terms: dict[int, Term]) -> Iterator[Coefficient]:
    model, adjusted = fits.by_name[_ADJUSTED].model, iter(_slopes(fits, _ADJUSTED))

    def in_units(slope: Pooled, term: Term) -> Estimate | None:
        if slope.variance > _UNBOUNDED**2:
            return None
        unit = (model.scale.deviation if model.family == "linear" else 1) / term.deviation
        slope = slope._replace(estimate=unit * slope.estimate, variance=unit**2 * slope.variance)
        interval = slope.interval() if model.family == "linear" else slope.ratio()
        return Estimate(**dict(interval), p_value=slope.p_value)

    for place, term in terms.items():
        variable, summary = cohort.variables[place], cohort.summaries[place]
        labels: Sequence[str | None] = [variable.levels[k] for k in term.levels] or [None]
        for label, crude in zip(labels, _slopes(fits, str(place)), strict=True):
            slope = next(adjusted)
            yield Coefficient(
                variable=variable.name,
                level=label,
                reference=label and variable.levels[np.flatnonzero(summary.level_counts)[0]],
                missing=cohort.patients - summary.observed,
                crude=in_units(crude, term),
                adjusted=in_units(slope, term),
                missing_information=slope.missing_information,
            )
