"""The linear mixed model: its columns, and the equations that second moments alone suggest.

An equation is an array of parameters. With `x` the constant and the parents' columns, a
categorical variable has a row of logit coefficients for each level but its first. A continuous
variable `y` has one row `(g, t)`, and its noise is `t * y - g @ x`: so `1 / t` is the noise scale,
and the negative log-likelihood is convex.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedcd.study.arrays import Floats2, Ints

LEAST_SCALE = 1e-5
"""Added to each noise scale, in standard deviations, so that an exact fit stays finite."""
MAX_PARAMETERS = 600
"""Of one equation. An answer holds the square of this."""

_JITTER = 1e-8


@dataclass(frozen=True)
class Layout:
    """Column 0 is the constant. Then each variable has its standardised value or its dummies."""

    widths: Sequence[int]
    """The columns of each variable: none for a constant one."""
    continuous: Sequence[bool]

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([1, *self.widths])

    @cached_property
    def columns(self) -> list[list[int]]:
        """The columns of each variable."""
        starts = self.starts.tolist()
        return [list(range(starts[v], starts[v + 1])) for v in range(len(self.widths))]

    def inputs(self, parents: Iterable[int]) -> list[int]:
        return [0, *(column for parent in parents for column in self.columns[parent])]

    def parameters(self, child: int, parents: Iterable[int]) -> int:
        inputs = 1 + sum(self.widths[parent] for parent in parents)
        return self.widths[child] * inputs + self.continuous[child]


def least_squares(
    moments: Floats2, outputs: list[int], inputs: list[int]
) -> tuple[Floats2, Floats2]:
    """A row of coefficients for each output, and the covariance of the residuals."""
    rows = moments[inputs]
    cross = rows[:, outputs]
    slopes: Floats2 = np.linalg.solve(
        rows[:, inputs] + _JITTER * np.eye(len(inputs)), cross
    ).T.astype(float)
    return slopes, moments[outputs][:, outputs] - slopes @ cross


def discriminant(moments: Floats2, outputs: list[int], inputs: list[int]) -> Floats2:
    """The logits of linear discriminant analysis, for the dummies `outputs`."""
    slopes, residual = least_squares(moments, outputs, inputs)
    shares = np.maximum(moments[0, outputs], 1e-6)
    first = max(1 - shares.sum(), 1e-6)
    # The floor keeps the logits moderate where the inputs determine the level.
    deviations = np.sqrt(np.maximum(shares * (1 - shares), 1e-6))
    values, vectors = np.linalg.eigh(residual / np.outer(deviations, deviations))
    vectors /= deviations[:, None]
    logits = vectors / np.maximum(values, 0.2 / len(outputs)) @ vectors.T @ slopes
    sums = moments[outputs][:, inputs]
    midpoints = (sums / shares[:, None] + (moments[0, inputs] - sums.sum(axis=0)) / first) / 2
    logits[:, 0] = np.log(shares / first) - (logits * midpoints)[:, 1:].sum(axis=1)
    return np.asarray(logits)
