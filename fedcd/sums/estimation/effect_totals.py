"""The two requests that give an effect: the totals of the estimators, and then their variance."""

from collections.abc import Mapping
from itertools import product
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.sums.blocks import Block, DeclinedItems
from fedcd.sums.estimation.completed import regression_sums, symmetric_each
from fedcd.sums.estimation.estimators import AboutEffect, Quantity
from fedcd.sums.fields import Fields, integers, lower_half, reals
from fedcd.sums.view import View
from fedcd.sums.wire import Vector

ARMS = (0, 1)


class _AboutQuantities(AboutEffect):
    quantities: tuple[Quantity, ...] = Field(min_length=1, max_length=150)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.datasets, len(self.quantities), len(ARMS)


class EffectTotals(_AboutQuantities):
    """By data set, quantity and arm: the sums of a `Contribution`, and their derivatives."""

    def fields(self) -> Fields:
        return {
            "declined": integers(),
            "terms": reals(*self.shape),
            "weights": reals(*self.shape),
            "derivatives": reals(*self.shape, self.size),
        }

    def compute(self, view: View) -> Mapping[str, Block]:
        terms, weights, derivatives = [], [], []
        for estimators in self.each_estimators(view):
            for quantity, arm in product(self.quantities, ARMS):
                part = estimators.contribution(quantity, arm)
                terms.append(part.terms.sum())
                weights.append(part.weights.sum())
                derivatives.append(np.zeros(self.size))
                for name, along in self.by_model(derivatives[-1]).items():
                    along += part.sensitivities[name].to_shared if name in part.sensitivities else 0
        basis = self.model_basis(view)
        summed_terms = regression_sums(basis, terms)
        return {
            "declined": DeclinedItems(summed_terms),
            "terms": summed_terms,
            "weights": regression_sums(basis, weights),
            "derivatives": regression_sums(basis, derivatives),
        }

    def summary(self) -> str:
        return "totals of the estimators"


class InfluenceProducts(_AboutQuantities):
    """For each data set, the sums of products of the patients' influence on all the totals."""

    estimates: Vector
    """By data set, quantity and arm."""
    directions: Vector
    """Likewise, the derivatives of the total times the inverse Hessian of each model."""
    patients: int = Field(gt=0)
    """The products are divided by this, to keep them within fixed point."""

    @model_validator(mode="after")
    def _check_directions(self) -> Self:
        if {len(self.estimates) * self.size, len(self.directions)} != {
            np.prod(self.shape) * self.size
        }:
            raise ValueError("wrong number of estimates or directions")
        return self

    def fields(self) -> Fields:
        return {"products": symmetric_each(self.datasets, len(self.quantities) * len(ARMS))}

    def compute(self, view: View) -> Mapping[str, Block]:
        estimates = iter(self.estimates.view(np.float64))
        directions = map(self.by_model, self.directions.view(np.float64).reshape(-1, self.size))
        products = []
        for estimators in self.each_estimators(view):
            parts = (estimators.contribution(*pair) for pair in product(self.quantities, ARMS))
            influences = np.array(
                [estimators.influence(part, next(estimates), next(directions)) for part in parts]
            )
            products.append(lower_half(influences @ influences.T) / self.patients)
        return {"products": regression_sums(self.model_basis(view), products)}

    def summary(self) -> str:
        return "influence functions, for the intervals"
