"""Fit many equations at once by Newton's method, one step of each in a round."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from fedcd.discovery.lim.shapes import Shape, read_shape
from fedcd.discovery.lim.surrogate import Surrogate
from fedcd.federation.newton import ROUGH, Newton, Point, read_point
from fedcd.federation.plan import Answers
from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.graph import members
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_BATCH_QUERIES
from fedcd.sums.batching import batches
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.lim.derivatives import SHAPE_SIZE
from fedcd.sums.regression.layout import answer_size

LIKELIHOOD = "likelihood"
"""The score without a penalty."""
_ROUND_SUMS = MAX_BATCH_CELLS // 4


class Regression(NamedTuple):
    """One variable regressed on a set of others."""

    child: int
    parents: int
    also: int = 0
    """The other variables that its rows must have."""


T = TypeVar("T")
Queries = list[tuple[Regression, Floats]]
"""Regressions, each with the parameters at which to evaluate it."""
Steps = Generator[Queries, Answers, T]
"""A search that yields queries, and is sent the sites' answers."""


@dataclass(slots=True, kw_only=True)
class Fit(Newton):
    family: Regression
    shape: Shape = field(default_factory=Shape)
    """The shape of the residuals at `theta`, where least squares fits a continuous child."""


class Fits:
    """The fits on one choice of rows, and their scores."""

    def __init__(self, surrogate: Surrogate, score: str) -> None:
        self.surrogate, self.layout, self.score_name = surrogate, surrogate.layout, score
        self.known: dict[Regression, Fit] = {}
        self._penalty = cache(self._uncached_penalty)

    def get(self, family: Regression, near: Fit | None = None) -> Fit:
        """The fit of a family. A new one starts from `near`, a fit of the same child."""
        if (fit := self.known.get(family)) is None:
            child, parents, _ = family
            if near is not None and near.family.parents == parents:
                start = near.estimate
            else:
                hint = (near.family.parents, near.estimate) if near and near.remaining < 5 else None
                start = self.surrogate.start(child, parents, hint)
            fit = self.known[family] = Fit(start, self.layout.continuous[child], family=family)
        return fit

    def _uncached_penalty(self, rows: int, parameters: int) -> float:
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
        return fit.likelihood + fit.shape.gain - self.penalty(fit.rows, len(fit.theta))

    def evaluate(self, queries: Queries) -> Steps[list[Point]]:
        points, _ = yield from self._ask(queries)
        return points

    def _ask(self, queries: Queries) -> Steps[tuple[list[Point], Floats2]]:
        """Each query's point, and under least squares each continuous child's shape sums."""
        answers, points = (yield queries), []
        for ((child, _, _), theta), sums in zip(queries, answers["derivatives"], strict=True):
            levels = 0 if self.layout.continuous[child] else self.layout.widths[child]
            points.append(read_point(theta, sums, levels))
        return points, answers["shapes"]

    def step(self, fits: Iterable[Fit]) -> Steps[None]:
        """One round, for as many of `fits` as it can carry. The first have priority."""
        distinct = {fit.family: fit for fit in fits}.values()
        shape = SHAPE_SIZE * self.surrogate.least_squares
        pieces = batches(
            distinct,
            lambda f: answer_size(len(f.trial)) + shape * f.continuous,
            _ROUND_SUMS,
            MAX_BATCH_QUERIES,
        )
        chosen = next(pieces, [])
        if chosen:
            points, sums = yield from self._ask([(fit.family, fit.trial) for fit in chosen])
            shapes = iter(sums)
            for fit, point in zip(chosen, points, strict=True):
                fit.take(point, partial(self.surrogate.spread, fit.family.parents))
                if shape and fit.continuous:
                    latest = read_shape(next(shapes))
                    fit.shape = latest if fit.theta is point.theta else fit.shape


def flatten(queries: Queries) -> tuple[Ints, Ints, Floats]:
    """The families, members and parameters of a request."""
    shapes, variables = [], []
    for (child, parents, also), _ in queries:
        shapes += [parents.bit_count(), also.bit_count()]
        variables += [child, *members(parents), *members(also)]
    parameters = np.concatenate([theta for _, theta in queries])
    return np.array(shapes, np.int64), np.array(variables, np.int64), parameters
