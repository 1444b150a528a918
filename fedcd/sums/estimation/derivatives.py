"""A step of Newton's method, for some regressions on each imputed data set."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.study.text import counted
from fedcd.sums.blocks import Block, DeclinedItems, RowsBehind
from fedcd.sums.estimation.completed import OnImputedRows, regression_sums, symmetric_each
from fedcd.sums.estimation.models import RegressionModel, likelihood
from fedcd.sums.estimation.predictors import design
from fedcd.sums.fields import Fields, SumField, integers, lower_half, reals
from fedcd.sums.view import View
from fedcd.sums.wire import Vector

LARGEST_COEFFICIENT = 1e4
_STEEPEST = 100
"""How far from the middle a typical patient's log odds may lie."""


class WithModels(OnImputedRows):
    """A request about named regressions, each at given parameters for each data set."""

    models: dict[str, RegressionModel] = Field(min_length=1, max_length=200)
    parameters: Vector
    """Data set after data set, those of every model."""

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        if max(max(model.variables) for model in self.models.values()) >= len(self.variables):
            raise ValueError("unknown variable")
        if len(self.parameters) != self.datasets * self.size:
            raise ValueError("wrong number of parameters")
        if not (np.abs(self.parameters.view(np.float64)) <= LARGEST_COEFFICIENT).all():
            raise ValueError("a parameter is out of range")
        return self

    @property
    def size(self) -> int:
        return sum(model.size for model in self.models.values())

    def by_model(self, numbers: Floats) -> dict[str, Floats]:
        """Split a figure for each parameter, along the last axis."""
        ends = np.cumsum([model.size for model in self.models.values()])
        return dict(zip(self.models, np.split(numbers, ends[:-1], axis=-1), strict=True))

    def with_parameters(self, view: View) -> Iterator[tuple[Floats2, dict[str, Floats]]]:
        """Each data set, with the parameters of each model."""
        parameters = self.parameters.view(np.float64).reshape(self.datasets, -1)
        for values, packed in zip(self.each_dataset(view), parameters, strict=True):
            by_model = self.by_model(packed)
            if view.data.policy.min_count > 1:
                for name, model in self.models.items():
                    _check_steepness(model, values, by_model[name][model.baselines :])
            yield values, by_model

    def model_basis(self, view: View, shown: Floats | tuple[()] = ()) -> RowsBehind:
        """A model of hazards also shows the endings in each of its periods."""
        counts, observed = [np.ravel(shown)], self.observed(view)
        if not view.masked:
            for model in self.models.values():
                if model.follow_up and model.stratum:
                    ended = model.follow_up.person_periods(observed, model.ending).ended
                    inside = model.stratum.holds(observed)
                    counts += [inside @ ended, ~inside @ ended]
        slopes = max(model.size - model.baselines for model in self.models.values())
        return self.basis(view, 1 + slopes, np.concatenate(counts))


def _check_steepness(model: RegressionModel, values: Floats2, slopes: Floats) -> None:
    """A model that is certain of nearly every patient puts all its weight on the one left over."""
    if model.family != "linear" and np.abs(slopes).sum() > 0 and values.shape[1]:
        log_odds = np.nan_to_num(slopes @ design(model.predictors, values))
        if np.median(np.abs(log_odds - np.median(log_odds))) > _STEEPEST:
            raise InputError(
                "The coefficients are so steep that they could pick out one patient, so the site "
                "refuses. Leave out any variable that all but decides the treatment or the outcome."
            )


class ModelDerivatives(WithModels):
    """For each model and data set: the negative log-likelihood, its gradient and its Hessian."""

    def fields(self) -> Fields:
        fields: dict[str, SumField] = {"declined": integers(), "rows": reals(), "sites": reals()}
        for name, model in self.models.items():
            fields[f"{name} loss"] = reals(self.datasets)
            fields[f"{name} gradient"] = reals(self.datasets, model.size)
            fields[f"{name} hessian"] = symmetric_each(self.datasets, model.size)
        return fields

    def compute(self, view: View) -> Mapping[str, Block]:
        sums: dict[str, list[Floats]] = {}
        for values, parameters in self.with_parameters(view):
            for name, model in self.models.items():
                loss, gradient, hessian = likelihood(model, values, parameters[name])
                sums.setdefault(f"{name} loss", []).append(np.array(loss))
                sums.setdefault(f"{name} gradient", []).append(gradient)
                sums.setdefault(f"{name} hessian", []).append(lower_half(hessian))
        basis = self.model_basis(view)
        rows = regression_sums(basis, basis.rows.astype(float))
        return {
            "declined": DeclinedItems(rows),
            "rows": rows,
            "sites": regression_sums(basis, np.sign(basis.rows).astype(float)),
            **{name: regression_sums(basis, numbers) for name, numbers in sums.items()},
        }

    def summary(self) -> str:
        return f"a step in the fit of {counted(len(self.models), 'regression')}"
