"""Newton's method on one regression, from sums that were added over the sites."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.fields import square
from fedcd.sums.regression.layout import ABSOLUTE, GRADIENT, LARGEST_PARAMETER, LOSS, WEIGHT
from fedcd.sums.regression.linear import LEAST_SCALE

PRECISE, ROUGH = 1e-4, 0.3
"""How much likelihood a fit may still have to gain, if it is to be reported or only compared."""

SLOPE_RIDGE, INTERCEPT_RIDGE = 0.002, 0.05
"""A weak Gaussian prior on logits keeps them finite under perfect separation."""
_TRUSTED_GAIN = 20.0
_LONGEST_STEP = 3.0
"""In logits."""


class Point(NamedTuple):
    """The negative log-likelihood of an equation at `theta`, with the prior on its logits."""

    theta: Floats
    rows: float
    loss: float
    gradient: Floats
    hessian: Floats2
    absolute: float
    """The mean absolute noise, in units of its scale."""


@cache
def _ridge(levels: int, inputs: int) -> Floats2:
    return np.diag(np.tile([INTERCEPT_RIDGE, *[SLOPE_RIDGE] * (inputs - 1)], levels))


def prior(theta: Floats, levels: int) -> float:
    """The prior's part in the loss of a categorical child with this many dummies."""
    return float(theta @ _ridge(levels, len(theta) // levels) @ theta) / 2


def unpack(theta: Floats, sums: Floats) -> Point:
    """The sums of one regression as they are, with no prior."""
    size, rows = len(theta), float(sums[WEIGHT])
    gradient, hessian = sums[GRADIENT : GRADIENT + size], sums[GRADIENT + size :][square(size)]
    return Point(theta, rows, float(sums[LOSS]), gradient, hessian, sums[ABSOLUTE] / max(rows, 1))


def read_point(theta: Floats, sums: Floats, levels: int) -> Point:
    """One family's answer. `levels` counts the child's dummies, and is 0 for a continuous one."""
    size, (_, rows, loss, gradient, hessian, absolute) = len(theta), unpack(theta, sums)
    if levels:
        ridge = _ridge(levels, size // levels)
        loss += prior(theta, levels)
        return Point(theta, rows, loss, gradient + ridge @ theta, hessian + ridge, 0.0)
    precision = theta[-1]
    change = np.eye(size)
    change[-1] = -theta / precision
    change[-1, -1] = 1 / precision
    gradient, hessian = change @ gradient, change @ hessian @ change.T
    gradient[-1] += rows * (LEAST_SCALE - 1 / precision)
    hessian[-1, -1] += rows / precision**2
    loss += rows * (LEAST_SCALE * precision - math.log(precision))
    return Point(theta, rows, loss, gradient, hessian, absolute)


def _largest(theta: Floats) -> float:
    return float(np.abs(theta).max())


@dataclass(slots=True)
class Newton:
    """Ask the sites about `trial`, `take` their answer, and repeat while much is `remaining`."""

    trial: Floats
    """The parameters to ask about next."""
    continuous: bool = False
    """Whether the last parameter is the noise's precision, as in sums/regression/linear.py."""
    theta: Floats = field(init=False)
    """The best parameters so far."""
    loss: float = math.inf
    rows: float = 0.0
    absolute: float = 0.0
    remaining: float = math.inf
    """What the next step should gain."""
    steps: int = 0
    _slope: float = 0.0

    def __post_init__(self) -> None:
        self.theta = self.trial = np.clip(self.trial, -LARGEST_PARAMETER, LARGEST_PARAMETER)

    @property
    def likelihood(self) -> float:
        """The log-likelihood that the fit is heading for."""
        return min(self.remaining, _TRUSTED_GAIN) - self.loss

    @property
    def estimate(self) -> Floats:
        return self.trial if self.remaining < 1 else self.theta

    def take(self, point: Point, spread: Callable[[Floats], float] = _largest) -> None:
        """`spread` says how large the logits are that some parameters give."""
        self.steps += 1
        if point.loss > self.loss + PRECISE / 10:
            # Go back to the lowest point of the parabola along the step.
            share = max(self._slope / (2 * (point.loss - self.loss + self._slope)), 0.1)
            self.trial = self.theta + share * (self.trial - self.theta)
            self._slope *= share
            self.remaining = self._slope / 2
            return
        self.theta, self.loss = point.theta, point.loss
        self.rows, self.absolute = point.rows, point.absolute
        damping = (1e-8 * point.rows + 1e-6) * np.eye(len(point.theta))
        if self.continuous:
            damping /= max(point.theta[-1] / 1e3, 1) ** 2
        step = -np.linalg.solve(point.hessian + damping, point.gradient).astype(float)
        self._slope = max(-float(point.gradient @ step), 0)
        self.remaining = self._slope / 2
        # Far from the optimum the curvature misleads, so long steps are cut.
        length = math.sqrt(self._slope / max(point.rows, 1))
        if self.continuous:
            length = max(length, -step[-1] / point.theta[-1] / 0.7)
        elif np.abs(step).max() > _LONGEST_STEP:
            moved, now = (spread(step), spread(point.theta))
            length = max(length, moved / max(_LONGEST_STEP, 0.7 * now))
        self._slope /= max(length, 1)
        trial = point.theta + step / max(length, 1)
        self.trial = np.clip(trial, -LARGEST_PARAMETER, LARGEST_PARAMETER)
