"""What the residuals of equations still share with the parents, if effects are not straight."""

from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from fedcd.study.arrays import Floats, Ints
from fedcd.study.text import counted
from fedcd.sums.blocks import Block, RegressionSums
from fedcd.sums.fields import Fields, lower_half, triangle
from fedcd.sums.lim.equations import EquationsRequest
from fedcd.sums.regression.layout import Families, per_family
from fedcd.sums.regression.linear import Layout
from fedcd.sums.regression.sums import WeightedRows, product_sums
from fedcd.sums.view import View

BEND_ENDS = (-3.0, -0.7, 0.0, 0.7, 3.0)
"""The ends of the pieces of a broken line, in standard deviations of a measurement."""
BEND_PIECES = len(BEND_ENDS) - 1
_SOFT_BOUND = 2.0
"""A residual that is checked levels off at this many scales, so that no outlier decides."""
_LEAST_VARIANCE = 0.01
"""Added to a level's variance, so that no surprising row decides."""


class Residuals(EquationsRequest):
    """For each column of each equation's child, the lower half of a matrix of sums of products.

    Its columns are the equation's inputs, the pieces of a broken line in each measurement among the
    parents and the other variables, the residual, and for a continuous child the residual's size.
    """

    @cached_property
    def lengths(self) -> list[int]:
        return [check_size(self.layout, family[0], family[1:], also) for family, also in self.batch]

    def fields(self) -> Fields:
        return {"products": per_family(self.lengths)}

    def compute(self, view: View) -> Mapping[str, Block]:
        rows, _, parameters, basis = self.fit_at_site(view)
        sums = _check_sums(rows, self.batch, parameters, self.shifted)
        return {"products": RegressionSums(basis, sums, self.lengths)}

    def summary(self) -> str:
        return f"sites check the residuals of {counted(len(self.lengths), 'equation')}"


def measured(layout: Layout, variables: list[int]) -> list[int]:
    """Those of the variables that are continuous and vary."""
    return [v for v in variables if layout.continuous[v] and layout.widths[v]]


def check_columns(layout: Layout, parents: list[int], also: list[int]) -> int:
    return len(layout.inputs(parents)) + BEND_PIECES * len(measured(layout, parents + also)) + 2


def check_size(layout: Layout, child: int, parents: list[int], also: list[int]) -> int:
    return layout.widths[child] * triangle(check_columns(layout, parents, also))


def _check_sums(
    rows: WeightedRows, families: Families, parameters: Floats, shifted: Collection[int]
) -> Ints:
    layout, known, sums = families.layout, np.nan_to_num(rows.columns), []
    thetas = np.split(parameters, np.cumsum(families.sizes)[:-1])
    for ((child, *parents), also), theta in zip(families, thetas, strict=True):
        inputs, outputs = known[layout.inputs(parents)], known[layout.columns[child]]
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
            sums.append(lower_half(product_sums(columns)))
    return np.concatenate(sums)
