"""What shows whether an effect can be trusted: weights, balance, overlap and the sites' effects.

Each figure is the mean over the imputed data sets.
"""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from fedcd.study.arrays import Floats
from fedcd.sums.blocks import Block, CountTable, DeclinedItems, OwnFigures, RowsBehind
from fedcd.sums.estimation.completed import regression_sums
from fedcd.sums.estimation.estimators import AboutEffect, Estimators, Quantity
from fedcd.sums.estimation.predictors import Predictor, design
from fedcd.sums.fields import Fields, integers, reals
from fedcd.sums.noise import name_of
from fedcd.sums.request import Answer
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed

OVERLAP_BINS = 20
_LEAST_FOR_SITE_EFFECT = 10
"""The patients in each arm, and with and without the event, that a site's own estimate needs.
With fewer, its variance is too rough to weight a test."""


class SiteEffectAnswer(Answer):
    site_effect: tuple[tuple[float, PositiveFloat] | None]
    """The site's own difference and its variance, if it has enough patients and may show them."""


class Diagnostics(AboutEffect):
    answer_type = SiteEffectAnswer

    compared: tuple[Predictor, ...]
    """The columns whose balance is wanted."""
    extreme: tuple[float, float]
    """A propensity outside this range is extreme."""
    patients: int = Field(gt=0)
    """Squares and precisions are divided by this, to keep them within fixed point."""
    compare_sites: bool = False
    """Under masks the sites first say only whether they have an estimate. If just one has, the
    sums for the test of heterogeneity would be that estimate, so they are not asked for."""

    optional: ClassVar[bool] = True
    """Only the overlap shows more than the fits did, so only that can be declined."""

    def fields(self) -> Fields:
        """A first axis of two runs over the arms."""
        columns = sum(predictor.width for predictor in self.compared)
        return {
            "overlap_declined": integers(),
            "boosted_sites": reals(),
            "patients": reals(2),
            "weights": reals(2),
            "squared_weights": reals(2),
            "weights_of_imputed_outcomes": reals(2),
            # At sites with both arms, the patients whose propensity is too low, and too high.
            "extreme": reals(2, 2),
            "totals": reals(2, columns),
            "squares": reals(2, columns),
            "weighted_totals": reals(2, columns),
            "overlap": reals(2, OVERLAP_BINS),
            "heterogeneity": reals(4),  # 1, and the precision times 1, the effect and its square.
        }

    def compute(self, view: View) -> Mapping[str, Block]:
        imputed = np.isnan(self.observed(view)[self.models["outcome"].outcome])
        by_dataset, effects = [], []
        for estimators in self.each_estimators(view):
            by_dataset.append(self._figures(estimators, imputed))
            effects.append(_site_effect(estimators))
        means = {
            name: np.mean([figures[name] for figures in by_dataset], axis=0)
            for name in by_dataset[0]
        }
        site_effect, means["heterogeneity"] = None, np.zeros(4)
        if None not in effects:
            differences, variances = np.array(effects).T
            between = differences.var(ddof=1) * (1 + 1 / len(effects)) if len(effects) > 1 else 0
            site_effect = effect, variance = differences.mean(), variances.mean() + between
            means["heterogeneity"][:] = 1, *(effect ** np.arange(3) / variance / self.patients)
            means["heterogeneity"][1:] *= self.compare_sites or not view.masked
        basis = self.model_basis(view)
        of_overlap = self.model_basis(view, np.ceil(means["overlap"]))
        overlap = self._by_propensity(of_overlap, means["overlap"])
        return {
            **{name: regression_sums(basis, figures) for name, figures in means.items()},
            "extreme": self._by_propensity(basis, means["extreme"]),
            "overlap": overlap,
            "overlap_declined": DeclinedItems(overlap),
            "site_effect": OwnFigures(basis, [site_effect]),
        }

    def _by_propensity(self, basis: RowsBehind, counts: Floats) -> CountTable:
        """A table of the arms by ranges of the propensity, which gets noise."""
        treatment = self.variables[self.models["propensity"].outcome]
        names = [name_of(treatment, f"{cell} of {counts.size}") for cell in range(counts.size)]
        named = partial(np.array, names, np.uint64)
        return CountTable(basis, to_fixed(counts.ravel()), counts.size, cell_names=named)

    def _figures(self, estimators: Estimators, imputed: Floats) -> dict[str, Floats]:
        in_arm, weights, chance = estimators.in_arm, estimators.arm_weights, estimators.propensity
        columns = design(self.compared, estimators.values).T
        bins = np.minimum(chance * OVERLAP_BINS, OVERLAP_BINS - 1).astype(np.int64)
        extreme = np.array([chance < self.extreme[0], chance > self.extreme[1]])
        return {
            "boosted_sites": np.array(estimators.boosted * 1.0),
            "patients": in_arm.sum(axis=1),
            "weights": weights.sum(axis=1),
            "squared_weights": (weights**2).sum(axis=1) / self.patients,
            "weights_of_imputed_outcomes": weights @ imputed,
            "extreme": in_arm @ extreme.T * in_arm.any(axis=1).all(),
            "totals": in_arm @ columns,
            "squares": in_arm @ columns**2,
            "weighted_totals": weights @ columns,
            "overlap": np.array([np.bincount(bins, marks, OVERLAP_BINS) for marks in in_arm]),
        }

    def summary(self) -> str:
        return "balance, overlap and the differences between sites"


def _site_effect(estimators: Estimators) -> tuple[float, float] | None:
    """The site's own difference and its variance, with the shared parameters taken as known."""
    outcome = estimators.fits["outcome"]
    sizes = list(estimators.in_arm @ outcome.at_risk.any(axis=1))
    if outcome.model.family != "linear":
        sizes += [outcome.outcomes.sum(), sum(sizes) - outcome.outcomes.sum()]
    if min(sizes) < _LEAST_FOR_SITE_EFFECT:
        return None
    control, treated = (estimators.contribution(Quantity(), arm) for arm in (0, 1))
    weights, terms = treated.weights, treated.terms - control.terms
    difference = terms.sum() / weights.sum()
    variance = ((terms - difference * weights) ** 2).sum() / weights.sum() ** 2
    # A variance near 0 comes from an outcome that is constant here, and tells nothing.
    return (float(difference), float(variance)) if variance * len(terms) > 1e-6 else None
