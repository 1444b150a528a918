"""The whole estimate of an effect, as one plan that every engine drives."""

import platform
from collections.abc import Iterator, Sequence
from importlib import metadata
from itertools import islice

import numpy as np

from fedcd.estimation.design import Summary
from fedcd.estimation.estimates import estimate
from fedcd.estimation.fitting import EXTREME_ODDS, Fitted, fit
from fedcd.estimation.question import adjustment, agree_on_question, is_randomised
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.model.effects import BALANCED, Alternative, Covariate, EffectResult, Estimate
from fedcd.model.sections import SiteSize
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note, ranked, warning
from fedcd.study.settings import EffectSettings
from fedcd.study.study_file import Study
from fedcd.study.text import counted, listing
from fedcd.study.version import VERSION
from fedcd.sums.effects.requests import (
    OUTCOME,
    TIME,
    TREATMENT,
    ArmSummary,
    Design,
    InfluenceAndOwnEffect,
    InfluenceSums,
)

_BEYOND_CHANCE = 3.5
"""In standard errors. Randomisation gives so large an imbalance once in 2,000 covariates."""
_POOR_OVERLAP = 0.02
"""The share of patients with an extreme propensity at which the estimate gets a warning."""
_UNEVEN_WEIGHTS = 0.2
"""An arm gets a warning if its weights leave it worth less than this share of its patients."""
_HETEROGENEOUS = 0.05
_MANY_LEFT_OUT = 0.05
"""Leaving out more than this share of the patients changes whom the estimate is about."""
_DECISIVE_SLOPE, _COMMON_LEVEL = 5.0, 0.05
"""A level is suspect if it multiplies the odds or the hazard by e⁵, or 150, and is not rare."""


def effect_plan(study: Study, settings: EffectSettings, cost: Cost) -> Plan[EffectResult]:
    """Agree on the question, summarise the arms, fit the models, and add up the influence."""
    chosen = adjustment(study, settings)
    settings = settings.model_copy(update={"randomised": is_randomised(study, settings)})
    asked = yield from agree_on_question(study, settings, chosen.names)
    request = ArmSummary(study=study, variables=asked.variables, question=asked.question)
    summary = Summary(asked, request, (yield request).sums)
    notices = [*asked.notices, *chosen.notices, *summary.check()]

    def design_of(names: Sequence[str], remarks: list[Notice]) -> Design:
        return summary.design(list(map(asked.place, names)), settings, remarks)

    def attempt(names: Sequence[str]) -> Plan[Fitted | None]:
        try:
            return (yield from fit(study, summary, design_of(names, [])))
        except InputError as error:
            notices.append(
                note("set-failed", f"The set {{{listing(names)}}} gives no estimate. {error}")
            )
            return None

    design = design_of(list(chosen.reasons), notices)
    fitting: list[Plan[Fitted | None]] = [fit(study, summary, design)]
    fitted, *others = yield from together(fitting + list(map(attempt, chosen.alternatives)))
    assert fitted is not None
    found = yield from estimate(summary, fitted, InfluenceAndOwnEffect)
    usable = [pair for pair in zip(chosen.alternatives, others, strict=True) if pair[1]]
    further = yield from together([estimate(summary, f, InfluenceSums) for _, f in usable if f])

    variables, question = asked.variables, asked.question
    terms = {term.variable: term for term in design.covariates}
    return EffectResult(
        **dict(found),
        treatment=variables[TREATMENT].name,
        outcome=variables[OUTCOME].name,
        event=None if question.event is None else variables[OUTCOME].levels[question.event],
        time=variables[TIME].name if question.horizon else None,
        horizon=question.horizon,
        randomised=settings.randomised,
        adjust=[
            Covariate(
                name=variables[place := asked.place(name)].name,
                reason=reason if place in terms else f"{reason}, but constant",
                missing=summary.patients - summary.observed(place),
                bends=place in terms and bool(terms[place].knots),
            )
            for name, reason in chosen.reasons.items()
        ],
        not_adjusted=chosen.left_out,
        alternatives=[
            Alternative(adjust=names, effects=own.effects)
            for (names, _), own in zip(usable, further, strict=True)
        ],
        interactions=design.interactions,
        censoring_uses_covariates=design.censoring_columns > 0,
        sites=[SiteSize(name=name, rows=rows) for name, rows in asked.sites.items()],
        rounds=cost.total_rounds,
        settings=settings.model_dump(),
        versions={
            "fedcd": VERSION,
            "python": platform.python_version(),
            "numpy": metadata.version("numpy"),
        },
        notice_details=ranked(
            [
                *notices,
                *_about_patients(summary, fitted, found),
                *_about_separation(summary, fitted),
                *_about_estimate(found, further, settings),
            ]
        ),
    )


def _about_patients(summary: Summary, fitted: Fitted, found: Estimate) -> Iterator[Notice]:
    sites, _, _, extreme, *_ = map(round, fitted.parts["counts"].tolist())
    if absent := len(summary.asked.sites) - sites:
        left_out = max(summary.patients - found.patients, 0)
        severity = warning if left_out > _MANY_LEFT_OUT * summary.patients else note
        yield (
            severity(
                "sites-left-out",
                f"{counted(absent, 'site')} of {len(summary.asked.sites)} took no part, for want "
                "of complete patients in both arms or under a policy (min_rows). The estimate is "
                f"for the {counted(found.patients, 'patient')} at the other sites, and leaves out "
                f"{left_out:,}.",
            )
        )
    if small := found.complete - fitted.fitted_rows:
        yield (
            note(
                "small-sites",
                f"The sites of {counted(small, 'patient')} have too few rows to help fit the "
                "slopes. Those patients still count in the estimate.",
            )
        )
    if found.complete < found.patients:
        yield (
            note(
                "incomplete-patients",
                f"{counted(found.patients - found.complete, 'patient')} of {found.patients:,} "
                "lack the treatment, the outcome or a covariate. Each site weighted its complete "
                "patients to stand for them. That fails if a value is missing because of what it "
                "would have been.",
            )
        )
    if extreme > _POOR_OVERLAP * found.complete:
        yield (
            warning(
                "poor-overlap",
                f"The overlap is poor: {extreme / found.complete:.0%} of the patients have "
                f"odds of treatment over {EXTREME_ODDS} times from the usual. For them the "
                "estimate is an extrapolation, and its interval may be too narrow.",
            )
        )
    for k, arm in enumerate((found.control, found.treated)):
        if arm.effective_rows < _UNEVEN_WEIGHTS * arm.rows:
            yield (
                warning(
                    "uneven-weights",
                    f"After weighting, the {arm.rows:,} patients with {summary.arm_name(k)} "
                    f"are worth {arm.effective_rows:.0f}. A few of them carry the estimate.",
                )
            )
    names = {"curves": "the curves", "balance": "the baseline table", "overlap": "the overlap"}
    if withheld := [text for part, text in names.items() if part not in fitted.parts]:
        yield note(
            "withheld", f"A site's policy (min_count) keeps {listing(withheld)} out of the report."
        )


def _about_separation(summary: Summary, fitted: Fitted) -> Iterator[Notice]:
    if summary.asked.question.kind == "continuous":
        return
    slopes, suspect = iter(np.abs(fitted.slopes["outcome"][1:])), []
    for term in fitted.design.covariates:
        own = zip(term.levels or [None], islice(slopes, term.straight), strict=True)
        decisive = [level for level, slope in own if level is not None and slope > _DECISIVE_SLOPE]
        if any(summary.share(term.variable, level) > _COMMON_LEVEL for level in decisive):
            suspect.append(repr(summary.asked.variables[term.variable].name))
    if suspect:
        yield (
            warning(
                "separation",
                f"A level of {listing(suspect)} all but decides the outcome (separation). If "
                "it records the outcome, or anything after the treatment, do not adjust for it.",
            )
        )


def _about_estimate(
    found: Estimate, further: Sequence[Estimate], settings: EffectSettings
) -> Iterator[Notice]:
    by_chance = (1 / found.control.effective_rows + 1 / found.treated.effective_rows) ** 0.5
    limit = max(BALANCED, _BEYOND_CHANCE * by_chance * settings.randomised)
    if apart := dict.fromkeys(repr(b.variable) for b in found.baseline if abs(b.after) > limit):
        yield (
            warning(
                "not-randomised",
                f"The arms differ in {listing(apart)} by more than randomisation would give. "
                "Check that the treatment was randomised, and that each covariate was measured "
                "before it.",
            )
            if settings.randomised
            else note(
                "imbalance",
                f"After weighting, the arms still differ in {listing(apart)} by over {BALANCED} "
                "standard deviations. There the estimate leans on the model of the outcome.",
            )
        )
    if found.heterogeneity and found.heterogeneity.p_value < _HETEROGENEOUS:
        yield (
            note(
                "heterogeneity",
                f"The effect differs between the sites (p = {found.heterogeneity.p_value:.2g}). "
                "The estimate is the average over their patients, and may not hold at any one "
                "site.",
            )
        )
    if further:
        values = [own.effects[0].estimate for own in (found, *further)]
        yield (
            warning(
                "several-adjustment-sets",
                f"The graph leaves directions at the treatment open, and allows {len(values)} "
                f"adjustment sets. Over them, the difference runs from {min(values):.3g} to "
                f"{max(values):.3g}. The data cannot choose among them.",
            )
        )
