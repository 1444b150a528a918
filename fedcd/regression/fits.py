"""Fit many equations at once by Newton's method, one step of each in a round."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from fedcd.core.criteria import CRITERIA
from fedcd.core.graph import members
from fedcd.core.limits import MAX_BATCH_CELLS
from fedcd.core.linear import LEAST_SCALE
from fedcd.core.native import Floats, Floats2, Ints, Ints2
from fedcd.protocol.lim import ABSOLUTE, GRADIENT, LARGEST_PARAMETER, LOSS, WEIGHT, answer_size
from fedcd.protocol.wire import from_fixed
from fedcd.regression.surrogate import Surrogate

LIKELIHOOD = "likelihood"
"""The score without a penalty."""
PRECISE, ROUGH = 1e-4, 0.3
"""How much likelihood a fit may still have to gain, if it is to be reported or only compared."""

SLOPE_RIDGE, INTERCEPT_RIDGE = 0.002, 0.05
"""A weak Gaussian prior on logits keeps them finite under perfect separation."""
_ROUND_SUMS = MAX_BATCH_CELLS // 4
_TRUSTED_GAIN = 20.0
_LONGEST_STEP = 3.0
"""In logits."""


class Regression(NamedTuple):
    """One variable regressed on a set of others."""

    child: int
    parents: int
    also: int = 0
    """The other variables that its rows must have."""


class Point(NamedTuple):
    """The negative log-likelihood of an equation at `theta`, with the prior on its logits."""

    theta: Floats
    rows: float
    loss: float
    gradient: Floats
    hessian: Floats2
    absolute: float
    """The mean absolute noise, in units of its scale."""


T = TypeVar("T")
Steps = Generator[list[tuple[Regression, Floats]], Ints, T]
"""Yields families with their parameters, and is sent the sites' sums."""


@cache
def _square(size: int) -> Ints2:
    """The place of each entry of a symmetric matrix in its lower half."""
    low, high = np.sort(np.indices((size, size)), axis=0)
    return np.asarray(high * (high + 1) // 2 + low)


@cache
def _ridge(levels: int, inputs: int) -> Floats2:
    return np.diag(np.tile([INTERCEPT_RIDGE, *[SLOPE_RIDGE] * (inputs - 1)], levels))


def prior(theta: Floats, levels: int) -> float:
    """The prior's part in the loss of a categorical child with this many dummies."""
    return float(theta @ _ridge(levels, len(theta) // levels) @ theta) / 2


def read_point(theta: Floats, sums: Floats, levels: int) -> Point:
    """One family's answer. `levels` counts the child's dummies, and is 0 for a continuous one."""
    size, rows, loss = len(theta), float(sums[WEIGHT]), float(sums[LOSS])
    gradient, hessian = sums[GRADIENT : GRADIENT + size], sums[GRADIENT + size :][_square(size)]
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
    return Point(theta, rows, loss, gradient, hessian, sums[ABSOLUTE] / max(rows, 1))


@dataclass(slots=True)
class Fit:
    family: Regression
    trial: Floats
    """The parameters to ask about next."""
    continuous: bool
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

    def take(self, point: Point, surrogate: Surrogate) -> None:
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
            moved, now = (surrogate.spread(self.family.parents, v) for v in (step, point.theta))
            length = max(length, moved / max(_LONGEST_STEP, 0.7 * now))
        self._slope /= max(length, 1)
        trial = point.theta + step / max(length, 1)
        self.trial = np.clip(trial, -LARGEST_PARAMETER, LARGEST_PARAMETER)


class Fits:
    """The fits on one choice of rows, and their scores."""

    def __init__(self, surrogate: Surrogate, score: str) -> None:
        self.surrogate, self.layout, self.score_name = surrogate, surrogate.layout, score
        self.known: dict[Regression, Fit] = {}
        self.rounds = 0
        self._penalty = cache(self._price)

    def get(self, family: Regression, near: Fit | None = None) -> Fit:
        """The fit of a family. A new one starts from `near`, a fit of the same child."""
        if (fit := self.known.get(family)) is None:
            child, parents, _ = family
            if near is not None and near.family.parents == parents:
                start = near.estimate
            else:
                hint = (near.family.parents, near.estimate) if near and near.remaining < 5 else None
                start = self.surrogate.start(child, parents, hint)
            fit = self.known[family] = Fit(family, start, self.layout.continuous[child])
        return fit

    def _price(self, rows: int, parameters: int) -> float:
        if rows < parameters + 2:
            return math.inf
        if self.score_name == LIKELIHOOD:
            return -ROUGH * parameters  # So that no edge is lost to an unfinished fit.
        criterion, n, k = CRITERIA[self.score_name], np.array(rows), np.array(parameters)
        return float(criterion.penalty(n, k)) if criterion.defined(n, k) else math.inf

    def penalty(self, rows: float, parameters: int) -> float:
        """Infinite where the rows are too few for the parameters."""
        return self._penalty(round(rows), parameters)

    def score(self, fit: Fit) -> float:
        return fit.likelihood - self.penalty(fit.rows, len(fit.theta))

    def evaluate(self, queries: list[tuple[Regression, Floats]]) -> Steps[list[Point]]:
        self.rounds += 1
        sums, points, start = from_fixed((yield queries)), [], 0
        for (child, _, _), theta in queries:
            end = start + answer_size(len(theta))
            levels = 0 if self.layout.continuous[child] else self.layout.widths[child]
            points.append(read_point(theta, sums[start:end], levels))
            start = end
        return points

    def step(self, fits: Iterable[Fit]) -> Steps[None]:
        """One round, for as many of `fits` as it can carry. The first have priority."""
        chosen: dict[Regression, Fit] = {}
        size = 0
        for fit in fits:
            if fit.family not in chosen:
                if (size := size + answer_size(len(fit.trial))) > _ROUND_SUMS:
                    break
                chosen[fit.family] = fit
        if chosen:
            points = yield from self.evaluate([(f, fit.trial) for f, fit in chosen.items()])
            for fit, point in zip(chosen.values(), points, strict=True):
                fit.take(point, self.surrogate)


def flatten(queries: list[tuple[Regression, Floats]]) -> tuple[Ints, Ints, Floats]:
    """The families, members and parameters of a request."""
    shapes, variables = [], []
    for (child, parents, also), _ in queries:
        shapes += [parents.bit_count(), also.bit_count()]
        variables += [child, *members(parents), *members(also)]
    parameters = np.concatenate([theta for _, theta in queries])
    return np.array(shapes, np.int64), np.array(variables, np.int64), parameters
