"""Multiple imputation across sites, by data augmentation (Schafer 1997, chapter 5).

In each round every site draws its missing values and sends sums of products, from which the next
means and covariances are drawn. Each imputation has a chain of its own, and all share the rounds.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedcd.discovery.additive.moments import Unavailable, floor_eigenvalues, gather_moments
from fedcd.estimation.cohort import Cohort
from fedcd.estimation.columns import Columns, declared_names
from fedcd.estimation.question import Outcome
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import on_sample
from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.errors import InputError
from fedcd.study.settings import NONE, OutcomeSettings
from fedcd.study.text import name_key
from fedcd.sums.estimation.completed import MOST_IMPUTED_COLUMNS, ImputedMoments, as_bits
from fedcd.sums.estimation.imputer import GaussianDraw, ImputationModel
from fedcd.sums.gaussian.moments import ExactMoments
from fedcd.sums.terms import Term, column_owners

_NEEDS_AUXILIARIES = 0.02
"""Auxiliary variables are looked for if some variable lacks this share of its values."""
_LEAST_CORRELATION, _MOST_AUXILIARIES, _ROWS_AN_AUXILIARY = 0.1, 15, 40
_MOST_STEPS, _LEFT_OF_THE_START = 8, 0.02
_LARGE_STUDY, _MANY_HOLES = 200_000, 0.3
_SMALL_SHIFT = 0.02
"""The prior guess at the variance of a site's shift, as a share of the variance within a site."""
_LEAST_EIGENVALUE = 0.01


@dataclass(frozen=True)
class Imputed:
    """The data sets on which an analysis runs."""

    cohort: Cohort
    model: ImputationModel | None = None
    draws: Sequence[GaussianDraw] = ()
    auxiliaries: tuple[str, ...] = ()
    complete_in: tuple[int, ...] = ()

    @property
    def count(self) -> int:
        return max(len(self.draws), 1)

    @property
    def fields(self) -> dict[str, Any]:
        """Those of an `OnImputedRows` request."""
        draws = as_bits([draw.packed() for draw in self.draws])
        extra = {"imputation": self.model, "draws": draws, "complete_in": self.complete_in}
        return self.cohort.fields | extra

    def complete_cases(self, places: Collection[int]) -> "Imputed":
        return Imputed(self.cohort, complete_in=tuple(sorted(places)))


def impute(
    cohort: Cohort,
    analysed: int,
    seed: int,
    count: int | None = None,
    arm_levels: tuple[int, int] | None = None,
    scales: Mapping[int, Term] | None = None,
    left_missing: Collection[int] = (),
) -> Plan[Imputed]:
    """Fit the imputation model, unless nothing is missing.

    Args:
        analysed: The number of variables that the analysis uses. Any others may be auxiliary.
        count: The number of imputations. By default it follows the size and the holes of the study.
        arm_levels: Two levels of the first variable, which each get a Gaussian of their own.
        scales: Terms that take the place of the cohort's, where the analysis calls for them.
        left_missing: Variables whose holes the analysis deals with itself.
    """
    missing = [1 - summary.observed / cohort.patients for summary in cohort.summaries]
    wanted = [place for place in range(analysed) if missing[place] and place not in left_missing]
    if not wanted:
        return Imputed(_only(cohort, range(analysed)))
    terms = [(scales or {}).get(place, term) for place, term in enumerate(cohort.scales)]
    if arm_levels:
        terms[0] = Term(levels=arm_levels[1:])
    if sum(term.width for term in terms[:analysed]) > MOST_IMPUTED_COLUMNS:
        raise InputError(
            f"The variables and their levels make over {MOST_IMPUTED_COLUMNS} columns, which is "
            "too many to impute. Merge rare levels with `recode` in the study file."
        )
    means, within, between, pairs = yield from _first_moments(cohort, terms)
    owners = column_owners(terms)
    helpful = _auxiliaries(within, pairs, owners, analysed, wanted)
    places, kept = [*range(analysed), *helpful], np.isin(owners, [*range(analysed), *helpful])
    start = _start(means[kept], within[np.ix_(kept, kept)], between[kept], bool(arm_levels))
    cohort, terms = _only(cohort, places), [terms[place] for place in places]
    model = ImputationModel(
        terms=(Term(), *terms[1:]) if arm_levels else tuple(terms),
        references=tuple(map(cohort.reference, range(len(places)))),
        arm=0 if arm_levels else None,
        arm_levels=arm_levels or (0, 1),
        left_missing=tuple(left_missing),
        seed=seed,
    )
    # A chain forgets its start at the rate of the missing information, which can exceed the share
    # of missing values.
    worst = max(missing[place] for place in wanted)
    steps = math.log(_LEFT_OF_THE_START) / math.log(min(worst**0.5, 0.99))
    count = count or (5 if cohort.patients > _LARGE_STUDY else 20 if worst > _MANY_HOLES else 10)
    names = tuple(variable.name for variable in cohort.variables[analysed:])
    imputed, rng = Imputed(cohort, model, [start] * count, names), np.random.default_rng(seed)
    for step in range(1, 1 + min(math.ceil(steps), _MOST_STEPS)):
        answers = yield ImputedMoments(**imputed.fields)
        by_chain = answers["products"].reshape(count, model.arms, 1 + model.width, -1)
        draws = [
            _draw_parameters(products, shifts, int(answers["sites"]), rng)
            for products, shifts in zip(by_chain, answers["squared_shifts"], strict=True)
        ]
        imputed = replace(imputed, model=model.model_copy(update={"step": step}), draws=draws)
    return imputed


def auxiliary_names(
    cohort: Cohort, columns: Columns, settings: OutcomeSettings, outcome: Outcome
) -> list[str]:
    """The other columns to try as predictors of the missing values."""
    used = [variable.name for variable in cohort.variables]
    if name_key(settings.auxiliary) == NONE:
        return []
    if named := declared_names(cohort.study, settings.auxiliary):
        columns.require(named)
        return [name for name in named if name_key(name) not in map(name_key, used)]
    left_missing = outcome.follow_up.variables if outcome.follow_up else ()
    fewest = min(s.observed for k, s in enumerate(cohort.summaries) if k not in left_missing)
    return (
        sorted(columns.auxiliary_candidates(used))
        if fewest < (1 - _NEEDS_AUXILIARIES) * cohort.patients
        else []
    )


def _only(cohort: Cohort, places: Sequence[int]) -> Cohort:
    return replace(
        cohort,
        variables=tuple(cohort.variables[place] for place in places),
        summaries=[cohort.summaries[place] for place in places],
        scales=tuple(cohort.scales[place] for place in places),
    )


def _first_moments(
    cohort: Cohort, terms: Sequence[Term]
) -> Plan[tuple[Floats, Floats2, Floats, Floats2]]:
    """The means, the covariance within sites, the variance between them, and each pair's rows."""
    plan = gather_moments(cohort.variables, tuple(terms), cohort.study, 0, ExactMoments)
    try:
        moments = yield from on_sample(plan, cohort.sample)
    except Unavailable:  # The chains then start from independence, and have no auxiliaries.
        means: list[float] = []
        variances: list[float] = []
        for term, summary in zip(terms, cohort.summaries, strict=True):
            shares = summary.level_counts[list(term.levels)] / max(summary.observed, 1)
            means += [0.0] if term.numeric else shares.tolist()
            variances += [1.0] if term.numeric else (shares * (1 - shares)).tolist()
        return np.array(means), np.diag(variances), np.array(variances), np.zeros((len(terms),) * 2)
    return moments.means, moments.within, moments.between.diagonal(), moments.pairs


def _auxiliaries(
    within: Floats2, pairs: Floats2, owners: Ints, analysed: int, wanted: Sequence[int]
) -> list[int]:
    """The variables that go most closely with an incomplete one, as in mice's `quickpred`."""
    deviations = np.sqrt(np.maximum(within.diagonal(), 1e-9))
    correlations = np.abs(within / np.outer(deviations, deviations))
    rows = pairs[np.ix_(owners, owners)]
    beyond_chance = np.where(correlations**2 * rows > 9, correlations, 0)
    strength = np.zeros(len(pairs))
    np.maximum.at(
        strength, owners, beyond_chance[:, np.isin(owners, wanted)].max(axis=1, initial=0)
    )
    room = min(pairs.diagonal()[list(wanted)].max() / _ROWS_AN_AUXILIARY, _MOST_AUXILIARIES)
    ranked = sorted(
        range(analysed, len(pairs)), key=lambda place: -round(float(strength[place]), 6)
    )
    chosen = [place for place in ranked[: int(room)] if strength[place] >= _LEAST_CORRELATION]
    while np.isin(owners, [*range(analysed), *chosen]).sum() > MOST_IMPUTED_COLUMNS:
        chosen.pop()
    return sorted(chosen)


def _start(means: Floats, within: Floats2, between: Floats, by_arm: bool) -> GaussianDraw:
    """With `by_arm`, the first column marks the treated, and the others are regressed on it."""
    deviations = np.sqrt(np.maximum(within.diagonal(), 1e-4))
    units = np.outer(deviations, deviations)
    within = floor_eigenvalues(within / units, _LEAST_EIGENVALUE) * units
    by_group = means[None]
    if by_arm:
        slopes = within[0, 1:] / within[0, 0]
        by_group = means[1:] + np.outer(np.arange(2) - means[0], slopes)
        within, between = within[1:, 1:] - np.outer(slopes, within[0, 1:]), between[1:]
    precisions = np.array([np.linalg.inv(within)] * len(by_group))
    shift_variances = np.maximum(between, 0) + _SMALL_SHIFT * within.diagonal()
    return GaussianDraw(shift_variances, by_group, precisions)


def _draw_parameters(
    products: Floats, squared_shifts: Floats, sites: int, rng: np.random.Generator
) -> GaussianDraw:
    """From the posterior given one chain's completed rows. `products` runs over the arms first.

    Each arm's covariance has an inverse Wishart prior, worth a few more patients than there are
    columns, and centred on the covariance that the arms have in common.
    """
    rows, width = np.maximum(products[:, 0, 0], 1), len(squared_shifts)
    means = products[:, 0, 1:] / rows[:, None]
    scatters = products[:, 1:, 1:] - rows[:, None, None] * means[:, :, None] * means[:, None]
    pooled = scatters.sum(axis=0) / rows.sum()
    variances = np.maximum(pooled.diagonal(), 1e-4)
    prior_rows = (width + 2) * (len(rows) > 1)
    precisions = []
    for arm, scatter in enumerate(scatters):
        # The diagonal, worth two patients, keeps collinear columns invertible.
        scale = scatter + prior_rows * pooled + 2 * np.diag(variances)
        freedom = max(rows[arm] + prior_rows + 1, width + 1)
        # Bartlett's decomposition of a Wishart matrix.
        bartlett = np.tril(rng.standard_normal((width, width)), -1)
        bartlett += np.diag(np.sqrt(rng.chisquare(freedom - np.arange(width))))
        root = np.linalg.solve(np.linalg.cholesky(scale).T, bartlett)
        precisions.append(root @ root.T)
        means[arm] += np.linalg.solve(root.T, rng.standard_normal(width)) / np.sqrt(rows[arm])
    shift_variances = (squared_shifts + 2 * _SMALL_SHIFT * variances) / rng.chisquare(
        sites + 2, width
    )
    return GaussianDraw(shift_variances, means, np.array(precisions))
