"""One Newton step for many equations, and the shape of their noise."""

from collections.abc import Mapping

import numpy as np

from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.study.text import counted
from fedcd.sums.blocks import Block, RegressionSums
from fedcd.sums.fields import Fields, reals
from fedcd.sums.lim.equations import EquationsRequest
from fedcd.sums.regression.layout import Families, per_family
from fedcd.sums.regression.sums import WeightedRows
from fedcd.sums.view import View
from fedcd.sums.wire import FIXED_POINT_UNIT

_SPACING = 0.25
"""The distance between the central knots of the residuals' histogram, in standard deviations.
Closer knots would follow the rounding of a measurement."""
_CORE = 1.5
"""Beyond about this many standard deviations, the spacing grows with the distance."""
_EACH_SIDE = 24
"""The last knot then lies at 41 standard deviations."""
KNOTS = 2 * _EACH_SIDE + 1
WIDTHS: Floats = _SPACING * np.cosh((np.arange(KNOTS) - _EACH_SIDE) * _SPACING / _CORE)
"""The range of residuals that each knot stands for."""
SHAPE_SIZE = 2 + KNOTS
"""The sums of the residuals' squares and absolute values, and their smooth histogram."""

_CELLS_AT_A_TIME = 2**15
"""The most residuals that are worked on together. So many fit in the processor's cache."""
_LARGEST_RESIDUAL = 1e3
"""In standard deviations. It keeps the sums in range after a wild Newton step."""


class Derivatives(EquationsRequest):
    """Each equation's negative log-likelihood at `parameters`, with its gradient and Hessian.

    For a continuous child, the last derivative is along the parameters themselves, which keeps it
    precise however small the noise is.
    """

    @property
    def _has_shape(self) -> Ints:
        continuous = np.array(self.layout.continuous)[self.batch.children]
        return np.asarray(continuous & self.least_squares, np.int64)

    def fields(self) -> Fields:
        return {
            "derivatives": per_family(self.batch.lengths),
            # Under least squares, for each equation with a continuous child.
            "shapes": reals(int(self._has_shape.sum()), SHAPE_SIZE),
        }

    def compute(self, view: View) -> Mapping[str, Block]:
        rows, derivatives, parameters, basis = self.fit_at_site(view)
        shapes = np.zeros(0, np.int64)
        if self.least_squares:
            shapes = _shape_sums(rows, self.batch, parameters).ravel()
        return {
            "derivatives": RegressionSums(basis, derivatives, self.batch.lengths),
            "shapes": RegressionSums(basis, shapes, self._has_shape * SHAPE_SIZE),
        }

    def summary(self) -> str:
        return f"a step in the fit of {counted(len(self.batch.shapes), 'equation')}"


def _shape_sums(rows: WeightedRows, families: Families, parameters: Floats) -> Ints2:
    """For each continuous child: its residuals' squares, absolute values and smooth histogram.

    A row is shared between the two knots around it, so the sums change smoothly with the
    parameters. Each row's term is rounded first, so they do not depend on the order of the rows.
    """
    layout, known = families.layout, np.nan_to_num(rows.columns)
    firsts = (np.cumsum(families.sizes) - families.sizes).tolist()
    chosen = [
        (family, also, first)
        for (family, also), first in zip(families, firsts, strict=True)
        if layout.continuous[family[0]]
    ]
    sums = np.zeros((len(chosen), SHAPE_SIZE), np.int64)
    most = max(_CELLS_AT_A_TIME // max(known.shape[1], 1), 1)
    for start in range(0, len(chosen), most):
        group = chosen[start : start + most]
        slopes = np.zeros((len(group), len(known)))
        weights = np.full((len(group), known.shape[1]), float(FIXED_POINT_UNIT))
        for line, weight, (family, also, first) in zip(slopes, weights, group, strict=True):
            inputs = layout.inputs(family[1:])
            line[inputs] = -parameters[first : first + len(inputs)]
            line[layout.starts[family[0]]] = parameters[first + len(inputs)]
            if len(rows.partial):
                weight *= rows.weights(family + also)
        residuals = np.clip(slopes @ known, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        sums[start : start + most] = _summed(residuals, weights)
    return sums


def _summed(residuals: Floats2, weights: Floats2) -> Floats2:
    places, size = _positions(residuals), len(residuals) * KNOTS
    below = places.astype(np.int64)
    upper = np.rint((places - below) * weights)
    cells = (below + KNOTS * np.arange(len(below))[:, None]).ravel()
    counts = np.bincount(cells, (np.rint(weights) - upper).ravel(), size)
    counts[1:] += np.bincount(cells, upper.ravel(), size)[:-1]
    sizes = np.abs(residuals)
    absolute = sizes * weights
    totals = [np.rint(terms).sum(axis=1) for terms in (absolute * sizes, absolute)]
    return np.column_stack((*totals, counts.reshape(-1, KNOTS)))


def _positions(residuals: Floats2) -> Floats2:
    """Where the residuals lie, counted in knots from the first."""
    places = np.arcsinh(residuals / _CORE) * (_CORE / _SPACING) + _EACH_SIDE
    return np.asarray(np.clip(places, 0, KNOTS - 1 - 1e-9))
