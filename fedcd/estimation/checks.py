"""Check an estimate against what the data allow before it is shown, and say what it leans on."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedcd.estimation.design import LEAST_A_SLOPE
from fedcd.estimation.estimates import MAIN, Estimates
from fedcd.estimation.positivity import EXTREME_ODDS
from fedcd.estimation.question import OUTCOME, TIME, TREATMENT
from fedcd.estimation.regression import UNSETTLED
from fedcd.estimation.sections import Figures
from fedcd.model.effects import BALANCED, Baseline, EffectResult
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.text import counted, number_text, quoted

_SEPARATED = 0.05
"""A model that leaves less of the outcome's entropy than this predicts it almost perfectly."""
_DECISIVE_SLOPE, _COMMON_LEVEL = 5.0, 0.05
"""A level is suspect if it multiplies the odds or the hazard by e⁵, or 150, and is not rare."""
_POOR_OVERLAP, _NO_OVERLAP = 0.02, 0.2
"""Shares of the patients with an extreme propensity."""
_UNEVEN_WEIGHTS = 0.2
"""An arm gets a note if its weights leave it worth less than this share of its patients."""
_BEYOND_CHANCE = 3.5
"""In standard errors. Randomisation gives so large an imbalance once in 2,000 covariates."""
_HETEROGENEOUS = 0.05


def _slopes_by_variable(estimates: Estimates, name: str) -> Iterator[tuple[int, Floats]]:
    model, parameters, *_ = estimates.fits.by_name[name]
    slopes, start = parameters.mean(axis=0), model.baselines
    for predictor in model.predictors:
        of_predictor = slopes[start : (start := start + predictor.width)]
        if predictor.variable is not None and not predictor.where:
            yield predictor.variable, of_predictor


def _strongest(estimates: Estimates, name: str) -> str:
    """The covariate that has the largest slope in a model."""
    sizes = {place: np.abs(slopes).max() for place, slopes in _slopes_by_variable(estimates, name)}
    place = max(sizes, key=sizes.__getitem__, default=TREATMENT)
    return estimates.arms.question.cohort.variables[place].name


def check_separation(estimates: Estimates) -> Iterator[Notice]:
    """Refuse a model of the outcome that predicts it almost perfectly, or that does not settle."""
    arms, fits, cohort = estimates.arms, estimates.fits, estimates.arms.question.cohort
    name = "conditional" if "conditional" in fits.by_name else "outcome"
    fit, outcome = fits.by_name[name], cohort.variables[OUTCOME].name
    separated = fit.remaining > UNSETTLED
    if arms.events is not None and not arms.survival:
        risk = arms.events.sum() / arms.rows.sum()
        entropy = -risk * np.log(risk) - (1 - risk) * np.log1p(-risk)
        separated |= fit.losses.mean() / fits.rows < _SEPARATED * entropy
    if separated:
        raise InputError(
            f"{_strongest(estimates, name)!r} predicts {outcome!r} almost perfectly (separation), "
            "so no model of the outcome settles. If it records the outcome, or anything after the "
            "treatment, it is no confounder. If it has rare levels, merge them with `recode`."
        )
    suspect = [
        cohort.variables[place].name
        for place, slopes in _slopes_by_variable(estimates, name)
        for level, slope in zip(cohort.scales[place].levels, slopes, strict=False)
        if abs(slope) > _DECISIVE_SLOPE and arms.events is not None
        if cohort.summaries[place].level_counts[level] > _COMMON_LEVEL * arms.patients
    ]
    if suspect:
        yield note(
            "separation",
            f"A level of {quoted(dict.fromkeys(suspect))} all but decides the outcome. If it "
            "records the outcome, or anything after the treatment, it is no confounder.",
            *suspect,
        )
    if arms.information < LEAST_A_SLOPE * estimates.design.columns:
        yield note(
            "many-columns",
            f"The models have {counted(estimates.design.columns, 'column')} for about "
            f"{arms.information:.0f} patients in the smaller arm or with the rarer outcome. Their "
            "slopes were drawn towards 0, so a part of the confounding may be left.",
        )


def check_overlap(estimates: Estimates, figures: Figures, estimand: str) -> Iterator[Notice]:
    """Refuse an average of which much is extrapolation. `figures` leaves out sites with one arm."""
    arms, extreme = estimates.arms, figures["extreme"]
    treatment = arms.question.cohort.variables[TREATMENT].name
    shares = {"all": extreme.sum() / arms.patients, "treated": extreme[1, 1] / arms.rows[1]}
    everyone = shares["all"] * arms.patients / max(arms.comparable or arms.patients, 1)
    share = shares.get(estimand, 0)
    text = (
        f"for {max(share, everyone * (estimand == 'overlap')):.0%} of the "
        f"{'treated' if estimand == 'treated' else 'patients'} the odds of {treatment!r} are over "
        f"{EXTREME_ODDS} times from the usual, above all because of "
        f"{_strongest(estimates, 'propensity')!r}"
    )
    if share > _NO_OVERLAP or everyone > 0.95:
        works = "treated" if shares["treated"] < _POOR_OVERLAP else "overlap"
        advice = f"Use --estimand {works}, or keep" if everyone <= 0.95 else "Keep"
        raise InputError(
            f"The arms do not overlap: {text}. Nobody like them is in the other arm. {advice} only "
            "the patients who could have had either arm, under [eligibility] in the study file."
        )
    if share > _POOR_OVERLAP:
        yield note(
            "poor-overlap",
            f"The overlap is poor: {text}. For them the estimate is an extrapolation, which "
            "--estimand overlap avoids.",
        )
    if arms.comparable is not None and (apart := arms.patients - arms.comparable):
        yield note(
            "one-arm-sites",
            f"{apart / arms.patients:.1%} of the patients are at sites that have one arm only. "
            "They count, on the assumption that the treatment acts there as it does elsewhere.",
        )


def check_bounds(estimates: Estimates, balance: Sequence[Baseline], estimand: str) -> None:
    """Had all patients been in one arm, those who really were would have had the same outcome."""
    arms = estimates.arms
    events = arms.survival.events if arms.survival else arms.events
    if events is None:
        return
    for arm in (0, 1):
        least, most = 0.0, 1.0
        if estimand == "all":
            least = events[arm] / arms.patients
            most -= 0 if arms.survival else (arms.rows[arm] - events[arm]) / arms.patients
        risk = estimates.combination({MAIN: (1 - arm, arm)})
        if max(least - risk.estimate, risk.estimate - most) > max(risk.variance, 0) ** 0.5:
            worst = max(balance, key=lambda line: abs(line.after), default=None)
            cause = f" The arms differ most in {worst.variable!r}." if worst else ""
            raise InputError(
                f"The adjusted risk with {arms.question.arm_name(arm)} would be "
                f"{risk.estimate:.1%}, and the observed outcomes allow only {least:.1%} to "
                f"{most:.1%}. So a few patients with large weights carry the estimate.{cause} Use "
                "--estimand overlap."
            )


def about_horizon(estimates: Estimates, horizon: float | None) -> Iterator[Notice]:
    survival, cohort = estimates.arms.survival, estimates.arms.question.cohort
    if not survival or not horizon or survival.reaches_horizon:
        return
    advice = "Choose a later horizon."
    if survival.table is None:
        why, advice = "a site's policy keeps the life table back", "Use secure aggregation."
    elif survival.periods == survival.follow_up.periods:
        why = "one arm has no event by then"
    else:
        why, time = "next to nobody in one arm was followed that long", cohort.summaries[TIME]
        advice = f"The mean follow-up is {time.variation.mean:.4g}." if time.variation else ""
        if survival.periods > 1:
            advice = f"Choose a horizon up to {survival.follow_up.grid[survival.periods - 1]:g}."
    yield note(
        "horizon-out-of-reach",
        f"There are no risks by {number_text(horizon)}, as {why}. {advice} The hazard ratio does "
        "not depend on the horizon.",
    )


def about_result(result: EffectResult) -> Iterator[Notice]:
    arms = result.control, result.treated
    for arm in arms:
        if arm.effective_rows < _UNEVEN_WEIGHTS * arm.rows and result.estimand == "all":
            yield note(
                "uneven-weights",
                f"After weighting, the {arm.rows:,} patients with {result.treatment} = {arm.level} "
                f"are worth {arm.effective_rows:.0f}. A few of them carry the estimate.",
            )
    by_chance = sum(1 / max(arm.effective_rows, 1) for arm in arms) ** 0.5
    limit = max(BALANCED, _BEYOND_CHANCE * by_chance * result.randomised)
    if apart := list(dict.fromkeys(b.variable for b in result.baseline if abs(b.after) > limit)):
        text = (
            f"The arms differ in {quoted(apart)} by more than randomisation would give. Check that "
            "the treatment was randomised, and that each covariate was measured before it."
            if result.randomised
            else f"After weighting, the arms still differ in {quoted(apart)} by over {BALANCED} "
            "standard deviations. There the estimate leans on the model of the outcome."
        )
        yield note("imbalance", text, *apart)
    if result.heterogeneity and result.heterogeneity.p_value < _HETEROGENEOUS:
        yield note(
            "heterogeneity",
            f"The effect differs between the sites (p < {_HETEROGENEOUS}). The "
            "estimate is the average over their patients, and may not hold at any one site.",
        )
    if result.alternatives:
        values = [result.effects[0].estimate, *(a.effects[0].estimate for a in result.alternatives)]
        yield note(
            "several-sets",
            f"The graph leaves directions at the treatment open, and allows {len(values)} "
            f"adjustment sets. Over them, the estimate runs from {min(values):.3g} to "
            f"{max(values):.3g}. The data cannot choose among them, so the interval spans them "
            "all.",
        )
