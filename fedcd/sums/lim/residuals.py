"""Sums over the residuals of equations: their shape, and what they still share with the parents."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.sums.lim.noise_grid import KNOTS, positions
from fedcd.sums.lim.requests import BEND_ENDS, SHAPE_SIZE, measured
from fedcd.sums.regression.layout import Families
from fedcd.sums.regression.sums import WeightedRows, product_sums
from fedcd.sums.wire import FIXED_POINT_UNIT

_CELLS_AT_A_TIME = 2**15
"""Equations times rows. This many stay in the processor's cache."""
_LARGEST_RESIDUAL = 1e3
"""In standard deviations. It keeps the sums in range after a wild Newton step."""
_SOFT_BOUND = 2.0
"""A residual that is checked levels off at this many scales, so that no outlier decides."""
_LEAST_VARIANCE = 0.01
"""Added to a level's variance, so that no surprising row decides."""


def shape_sums(rows: WeightedRows, families: Families, parameters: Floats) -> Ints2:
    """For each continuous child: its residuals' squares, absolute values and smooth histogram.

    A row is shared between the two knots around it, so the sums change smoothly with the
    parameters. Each row's term is rounded first, so they do not depend on the order of the rows.
    """
    layout, known = families.layout, np.nan_to_num(rows.columns)
    firsts = (np.cumsum(families.sizes) - families.sizes).tolist()
    chosen = [
        (own, also, first)
        for (own, also), first in zip(families, firsts, strict=True)
        if layout.continuous[own[0]]
    ]
    sums = np.zeros((len(chosen), SHAPE_SIZE), np.int64)
    most = max(_CELLS_AT_A_TIME // max(known.shape[1], 1), 1)
    for start in range(0, len(chosen), most):
        group = chosen[start : start + most]
        slopes = np.zeros((len(group), len(known)))
        weights = np.full((len(group), known.shape[1]), float(FIXED_POINT_UNIT))
        for line, weight, (own, also, first) in zip(slopes, weights, group, strict=True):
            inputs = layout.inputs(own[1:])
            line[inputs] = -parameters[first : first + len(inputs)]
            line[layout.starts[own[0]]] = parameters[first + len(inputs)]
            if len(rows.partial):
                weight *= rows.weights(own + also)
        residuals = np.clip(slopes @ known, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        sums[start : start + most] = _summed(residuals, weights)
    return sums


def _summed(residuals: Floats2, weights: Floats2) -> Floats2:
    places, size = positions(residuals), len(residuals) * KNOTS
    below = places.astype(np.int64)
    upper = np.rint((places - below) * weights)
    cells = (below + KNOTS * np.arange(len(below))[:, None]).ravel()
    counts = np.bincount(cells, (np.rint(weights) - upper).ravel(), size)
    counts[1:] += np.bincount(cells, upper.ravel(), size)[:-1]
    sizes = np.abs(residuals)
    absolute = sizes * weights
    totals = [np.rint(terms).sum(axis=1) for terms in (absolute * sizes, absolute)]
    return np.column_stack((*totals, counts.reshape(-1, KNOTS)))


def check_sums(
    rows: WeightedRows, families: Families, parameters: Floats, shifted: Collection[int]
) -> Ints:
    """The sums of products that `Residuals` describes."""
    layout, known, sums = families.layout, np.nan_to_num(rows.columns), []
    thetas = np.split(parameters, np.cumsum(families.sizes)[:-1])
    for ((child, *parents), also), theta in zip(families, thetas, strict=True):
        inputs, outputs = known[layout.inputs(parents)], known[layout.own[child]]
        bending = known[[layout.starts[v] for v in measured(layout, parents + also)]]
        pieces = [np.clip(row, *ends) for row in bending for ends in pairwise(BEND_ENDS)]
        terms = np.vstack((inputs, *pieces))
        roots = np.sqrt(rows.weights([child, *parents, *also]))
        if layout.continuous[child]:
            noise = theta[-1] * outputs - theta[:-1] @ inputs
            residuals, scales = noise / np.hypot(1, noise / _SOFT_BOUND), np.ones_like(noise)
        else:
            logits = theta.reshape(len(outputs), -1) @ inputs
            chances = np.exp(logits - np.logaddexp.reduce(logits, axis=0, initial=0))
            scales = np.sqrt(chances * (1 - chances) + _LEAST_VARIANCE)
            residuals = (outputs - chances) / scales
        for residual, scale in zip(residuals, scales, strict=True):
            spread = np.abs(residual) * layout.continuous[child]
            columns = np.vstack((terms * scale, residual, spread)) * roots
            if child in shifted and roots.any():
                constant = columns[0] / np.linalg.norm(columns[0])
                columns -= np.outer(columns @ constant, constant)
            sums.append(product_sums(columns)[np.tri(len(columns), dtype=bool)])
    return np.concatenate(sums)
