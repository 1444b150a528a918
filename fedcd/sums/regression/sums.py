"""The loss of many regressions on a site's rows, each with its gradient and Hessian."""

from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.sums.regression import kernel
from fedcd.sums.regression.intercepts import fit_offsets, profile
from fedcd.sums.regression.layout import Families, check_range
from fedcd.sums.wire import from_fixed, to_fixed

_CELLS_AT_A_TIME = 2**20
"""Regressions times rows. It bounds the memory that fitting the offsets takes."""


class WeightedRows(NamedTuple):
    columns: Floats2
    """The constant, and then each variable's columns. A row of this array is one column."""
    models: Ints
    """For each variable as a child, `LOGISTIC`, `MEDIAN` or `LINEAR`."""
    partial: Ints
    """The variables that have `factors`."""
    factors: Floats2
    """A row's weight is the product of its factors for the variables of a regression."""
    rescale: bool
    """Whether the weights of each regression are made to add up to its effective rows."""

    def weights(self, variables: list[int]) -> Floats:
        needed = [place for place, v in enumerate(self.partial.tolist()) if v in variables]
        weights = self.factors[needed].prod(axis=0)
        scale = weights.sum() / (weights @ weights) if self.rescale and weights.any() else 1.0
        return np.asarray(weights * scale)


def product_sums(columns: Floats2) -> Ints2:
    """The sums of the products of each pair of columns, in fixed point."""
    check_range((columns**2).sum(axis=1))  # No sum of products passes the largest sum of squares.
    sums = np.zeros((len(columns), len(columns)), np.int64)
    kernel.sum_products(columns, sums)
    return sums


def family_sums(
    rows: WeightedRows, families: Families, parameters: Floats, precisions: Floats | None = None
) -> tuple[Ints, Floats]:
    """Each family's answer, and the parameters with this site's own intercepts in them.

    A family with a precision above 0 has its own intercept at this site: the shared one plus an
    offset, whose prior is Gaussian with that precision. The offset is fitted here and profiled
    out, so the answer speaks of the shared parameters alone.
    """
    if precisions is None:
        return _sum_derivatives(rows, families, parameters), parameters
    shifted, fitted, known = parameters.copy(), [], np.nan_to_num(rows.columns)
    listed, layout = list(families), families.layout
    firsts = np.cumsum(families.sizes) - families.sizes
    for group in _alike(families, np.flatnonzero(precisions), known.shape[1]):
        child, size = listed[group[0]][0][0], families.sizes[group[0]]
        levels, model = layout.widths[child], rows.models[child]
        places = firsts[group, None] + np.arange(size)
        inputs = np.array([layout.inputs(listed[family][0][1:]) for family in group])
        dense = np.zeros((len(group), levels, len(known)))
        slopes = parameters[places[:, : levels * inputs.shape[1]]].reshape(len(group), levels, -1)
        np.put_along_axis(dense, inputs[:, None], slopes, axis=2)
        if model != kernel.LOGISTIC:
            dense[:, 0, layout.starts[child]] = -parameters[places[:, -1]]
        predictors = (dense.reshape(-1, len(known)) @ known).reshape(len(group), levels, -1)
        weights = np.array([rows.weights([*listed[f][0], *listed[f][1]]) for f in group])
        outputs = known[layout.columns[child]]
        offsets = fit_offsets(model, predictors, outputs, weights, precisions[group])
        intercepts = np.arange(levels) * inputs.shape[1]
        shifted[places[:, intercepts]] += offsets
        fitted.append((group, size, model, intercepts, offsets))
    sums, starts = _sum_derivatives(rows, families, shifted), np.cumsum([0, *families.lengths])
    for group, size, model, intercepts, offsets in fitted:
        places = starts[group, None] + np.arange(1, families.lengths[group[0]])
        answers = np.insert(from_fixed(sums[places]), 0, 0, axis=1)
        profile(model, answers, size, intercepts, offsets, precisions[group])
        sums[places] = to_fixed(answers[:, 1:])
    return sums, shifted


def _alike(families: Families, chosen: Ints, rows: int) -> list[Ints]:
    """Groups of families that have the same child and the same number of parameters."""
    children = families.children
    keys = (children * (families.sizes.max() + 1) + families.sizes)[chosen]
    groups = [chosen[keys == key] for key in np.unique(keys)]
    most = max(_CELLS_AT_A_TIME // max(rows, 1), 1)
    return [group[at : at + most] for group in groups for at in range(0, len(group), most)]


def _sum_derivatives(rows: WeightedRows, families: Families, parameters: Floats) -> Ints:
    layout, count = families.layout, rows.columns.shape[1]
    sums = np.zeros(families.lengths.sum(), np.int64)
    widest = np.array(layout.widths)[families.children].max()
    kernel.sum_derivatives(
        rows.columns,
        layout.starts,
        rows.models,
        rows.partial,
        rows.factors,
        int(rows.rescale),
        families.shapes,
        families.members,
        families.sizes,
        parameters,
        np.empty(count),
        np.empty(count, np.int64),
        np.empty((families.sizes.max() + widest, kernel.BLOCK)),
        np.empty((kernel.SPARE + widest, kernel.BLOCK)),
        np.fmax(np.fmax.reduce(rows.columns), -np.fmin.reduce(rows.columns)) ** 2,
        bounds := np.zeros(len(families.shapes)),
        sums,
    )
    check_range(bounds)
    return sums
