"""The whole estimate of an effect, as one plan that every engine drives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fedcd.discovery.results import installed_versions
from fedcd.estimation import checks, sections
from fedcd.estimation.arms import Arms, count_arms
from fedcd.estimation.cohort import Cohort
from fedcd.estimation.columns import declared_names
from fedcd.estimation.describe import table_one
from fedcd.estimation.design import choose_design, outcome_scale
from fedcd.estimation.estimates import Estimates, effect_fields, estimate
from fedcd.estimation.imputation import Imputed, auxiliary_names, impute
from fedcd.estimation.life_tables import whole_follow_up
from fedcd.estimation.positivity import (
    BEYOND_NOISE,
    EXTREME_ODDS,
    Positivity,
    check_positivity,
    search_positivity,
)
from fedcd.estimation.question import (
    OUTCOME,
    TIME,
    TREATMENT,
    Question,
    about_unknown_follow_up,
    adjustment,
    agree_on_question,
    is_randomised,
)
from fedcd.estimation.regression import Pooled
from fedcd.estimation.subgroups import find_subgroups
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.model.adjustment import later_than
from fedcd.model.effects import (
    Alternative,
    Covariate,
    EffectResult,
    Imputation,
    SiteEffect,
    TippingPoint,
)
from fedcd.study.errors import InputError
from fedcd.study.flow import analysed_flow
from fedcd.study.notices import Notice, note, ranked
from fedcd.study.settings import EffectSettings
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key
from fedcd.sums.estimation.diagnostics import Diagnostics
from fedcd.sums.estimation.group_summary import GroupSummary
from fedcd.sums.sample import Sample

_LEAST_INCOMPLETE = 5
"""With fewer, the complete cases tell nothing new, and the difference would single those few
out."""
_COMPLETE_CASES_A_COLUMN = 2


def effect_plan(study: Study, settings: EffectSettings, cost: Cost) -> Plan[EffectResult]:
    """Agree on the question, count the arms, impute, fit the models, and check the estimate."""
    chosen = adjustment(study, settings)
    settings = settings.model_copy(update={"randomised": is_randomised(study, settings)})
    question = yield from agree_on_question(study, settings, chosen.names)
    covariates = list(map(question.cohort.place, chosen.names))
    arms = yield from count_arms(question, covariates, settings.horizon)
    notices = [*arms.question.notices, *chosen.notices, *arms.check(covariates)]
    notices += about_unknown_follow_up(arms.question.cohort, question.outcome)

    cohort, analysed = arms.question.cohort, len(question.cohort.variables)
    helpers = auxiliary_names(cohort, question.columns, settings, question.outcome)
    cohort = yield from cohort.with_auxiliaries(question.columns, helpers)
    named = [name_key(name) for name in declared_names(study, settings.adjust)]
    order = {
        cohort.place(name): named.index(name_key(name))
        for name in chosen.names
        if name_key(name) in named
    }
    described, characteristics = cohort, sorted(covariates, key=lambda place: order.get(place, 0))
    if not covariates:
        names = _other_characteristics(question)
        described = yield from arms.question.cohort.with_auxiliaries(question.columns, names)
        characteristics = list(range(analysed, len(described.variables)))
    noise, treatment = question.columns.noise, cohort.variables[TREATMENT]
    by_arm = table_one(described, characteristics, noise, treatment, question.arm_levels)
    first: list[Plan[Any]] = [
        cohort.with_scales(min(covariates, default=analysed)),
        by_arm,
        _eligible(cohort),
    ]
    cohort, table, eligible = yield from together(first)
    arms = replace(arms, question=replace(arms.question, cohort=cohort))
    main_set = list(map(cohort.place, chosen.reasons))
    preparing: list[Plan[Any]] = [
        _impute(arms, analysed, settings),
        _positivity(arms, main_set, settings, notices),
        find_subgroups(arms, declared_names(study, settings.by), notices),
        _median_follow_up(arms),
    ]
    data, positivity, (subgroups, subgroup_sizes), median_follow_up = yield from together(preparing)

    def attempt(places: Sequence[int], rows: Imputed, title: str) -> Plan[Estimates | None]:
        try:
            design = choose_design(arms, places, settings, positivity, {})
            estimates = yield from estimate(arms, design, rows, settings)
            list(checks.check_separation(estimates))
        except InputError as error:
            notices.append(note("no-estimate", f"{title} no estimate. {error}"))
            return None
        return estimates

    design = choose_design(arms, main_set, settings, positivity, subgroups)
    plans: list[Plan[Any]] = [
        estimate(arms, design, data, settings, sections.reported_quantities(arms, subgroups))
    ]
    for names in chosen.alternatives:
        places = list(map(cohort.place, names))
        plans.append(attempt(places, data, f"The set {{{listing(names)}}} gives"))
    if _has_complete_cases(arms, data, design.columns):
        plans.append(
            attempt(main_set, data.complete_cases(range(analysed)), "The complete cases give")
        )
    estimates, *others = yield from together(plans)
    complete_cases = others.pop() if len(others) > len(chosen.alternatives) else None

    notices += [
        *checks.check_separation(estimates),
        *checks.about_horizon(estimates, settings.horizon),
    ]
    diagnosed = yield from _diagnose(estimates, settings, notices)
    subgroup_effects, interaction_tests = sections.subgroup_sections(
        estimates, subgroups, subgroup_sizes
    )
    variables, outcome = cohort.variables, question.outcome
    effects = sections.across_sets(estimates.effects, [other.effects for other in others if other])
    bent = {c.variable for c in design.covariates if c.spline}
    censoring = design.starts.get("censoring")
    result = EffectResult(
        **diagnosed.sections,
        effects=effects,
        estimators=sections.estimators(estimates),
        estimand=settings.estimand,
        table=table,
        treatment=variables[TREATMENT].name,
        outcome=variables[OUTCOME].name,
        event=None if outcome.event is None else variables[OUTCOME].levels[outcome.event],
        time=variables[TIME].name if arms.survival else None,
        horizon=settings.horizon,
        censored=list(outcome.censored),
        competing=list(outcome.competing),
        times=arms.survival.follow_up.grid.tolist() if arms.survival and design.marginal else [],
        median_follow_up=median_follow_up,
        restricted_mean=sections.restricted_mean(estimates),
        proportional_hazards_p_value=sections.proportional_hazards_p_value(estimates),
        subgroups=subgroup_effects,
        interaction_tests=interaction_tests,
        e_value=sections.e_value(effects, design.unit),
        patients=estimates.fits.rows,
        flow=analysed_flow(eligible, estimates.fits.rows, "In neither arm"),
        complete=0 if arms.complete is None else round(arms.complete.sum()),
        imputation=Imputation(
            count=data.count,
            auxiliary=list(data.auxiliaries),
            missing_information=next(iter(estimates.overall().values())).missing_information,
            complete_cases=complete_cases.effects if complete_cases else [],
            tipping_points=list(diagnosed.tipping_points),
        )
        if data.model
        else None,
        randomised=settings.randomised,
        adjust=[
            Covariate(
                name=variables[place].name,
                reason=reason if cohort.scales[place].width else f"{reason}, but hardly varies",
                missing=arms.patients - cohort.summaries[place].observed,
                bends=place in bent,
            )
            for place, reason in zip(main_set, chosen.reasons.values(), strict=True)
        ],
        not_adjusted=chosen.left_out,
        graph=chosen.graph,
        alternatives=[
            Alternative(adjust=names, effects=other.effects)
            for names, other in zip(chosen.alternatives, others, strict=True)
            if other
        ],
        interactions=design.interactions,
        censoring_uses_covariates=bool(censoring and censoring.model.predictors),
        sites=question.columns.sites,
        sites_taking_part=estimates.fits.sites,
        rounds=cost.total_rounds,
        settings=settings.model_dump(),
        versions=installed_versions(),
    )
    return result.with_notices(*ranked([*notices, *checks.about_result(result)]))


def _eligible(cohort: Cohort) -> Plan[int]:
    """The patients of the study, with those in any arm that is not compared."""
    if cohort.sample.group is None:
        return cohort.patients
    everyone = replace(cohort, sample=Sample(), variables=cohort.variables[:1])
    return int((yield GroupSummary(**everyone.fields, may_decline=True))["patients"])


def _impute(arms: Arms, analysed: int, settings: EffectSettings) -> Plan[Imputed]:
    """The outcome enters as the analysis has it, and each arm has its own means and covariances."""
    question, scales = arms.question, {}
    if question.outcome.kind == "continuous":
        scales[OUTCOME] = outcome_scale(arms)[0]
    if arms.survival and (cumulative_hazard := arms.survival.cumulative_hazard()):
        scales[TIME] = cumulative_hazard
    follow_up = question.outcome.follow_up
    return impute(
        question.cohort,
        analysed,
        settings.seed,
        settings.imputations,
        question.arm_levels,
        scales,
        left_missing=follow_up.variables if follow_up else (),
    )


def _positivity(
    arms: Arms, places: Sequence[int], settings: EffectSettings, notices: list[Notice]
) -> Plan[Positivity]:
    positivity = yield from search_positivity(arms.question, places)
    notices += check_positivity(arms.question, positivity, settings.estimand)
    return positivity


def _median_follow_up(arms: Arms) -> Plan[float | None]:
    if not arms.survival:
        return None
    question, groups = arms.question, [arms.question.arm(0), arms.question.arm(1)]
    whole = yield from whole_follow_up(question.cohort, groups, arms.survival.follow_up)
    return whole.median_follow_up()


def _other_characteristics(question: Question) -> list[str]:
    """What Table 1 shows where no covariate is named: the columns that may precede the
    treatment."""
    study, used = question.cohort.study, [variable.name for variable in question.cohort.variables]
    later = later_than(study.knowledge.tiers, used[TREATMENT])
    return question.columns.auxiliary_candidates([*used, *later])


def _has_complete_cases(arms: Arms, data: Imputed, columns: int) -> bool:
    return bool(
        data.model
        and arms.complete is not None
        and arms.complete.min() > _COMPLETE_CASES_A_COLUMN * (columns + 2)
        and arms.patients - arms.complete.sum() >= _LEAST_INCOMPLETE
    )


class _Diagnosed(NamedTuple):
    sections: dict[str, Any]
    """Some keys of effect.json."""
    tipping_points: Sequence[TippingPoint] = ()


def _diagnose(
    estimates: Estimates, settings: EffectSettings, notices: list[Notice]
) -> Plan[_Diagnosed]:
    """One more round, for weights, balance and the sites' effects. It may refuse the estimate."""
    arms, design, fits = estimates.arms, estimates.design, estimates.fits
    if not design.marginal:
        control, treated = (sections.arm_section(estimates, None, arm) for arm in (0, 1))
        return _Diagnosed({"control": control, "treated": treated})
    odds = arms.rows[1] / arms.rows[0] * np.array([1 / EXTREME_ODDS, EXTREME_ODDS])
    compared = sections.compared_columns(arms, design)
    request = Diagnostics(
        **effect_fields(arms, design, fits, settings),
        compared=compared,
        extreme=tuple(odds / (1 + odds)),
        patients=fits.rows,
    )
    answers = yield request
    sites_with_estimate, precision = answers["heterogeneity"][:2]
    if round(sites_with_estimate) > 1 and not precision:
        answers = yield request.model_copy(update={"compare_sites": True})
    figures = answers.fields
    for name in ("overlap", "extreme"):
        figures[name] = figures[name] * (figures[name] > BEYOND_NOISE * answers.noise)
    balance = list(sections.baseline(arms, compared, figures))
    notices += checks.check_overlap(estimates, figures, settings.estimand)
    checks.check_bounds(estimates, balance, settings.estimand)
    site_effects = [
        SiteEffect(
            site=site,
            **dict(Pooled(design.unit * effect[0], design.unit**2 * effect[1]).interval()),
        )
        for site, answered in answers.by_site.items()
        if (effect := answered.site_effect[0])
    ]
    return _Diagnosed(
        {
            "control": sections.arm_section(estimates, figures, 0),
            "treated": sections.arm_section(estimates, figures, 1),
            "baseline": balance,
            "site_effects": site_effects,
            "heterogeneity": sections.heterogeneity(figures, fits.rows),
            "boosted_sites": round(figures["boosted_sites"]),
        },
        list(sections.tipping_points(arms, estimates.effects[0], figures)),
    )
