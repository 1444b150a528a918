"""Choose the few scores of each variable whose products the sites release.

The noise in every product grows with the squared length of a patient's scores. So an ordered
variable gets just a trend and a smaller bend, where a full table would pay for every level.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.study.schema import Schema, Variable
from fedcd.study.text import are_numbers, as_number
from fedcd.sums.private.requests import MOST_SCORES

BEND_WEIGHT = 0.6
"""The standard deviation of a bend, where that of a trend is 1."""
UNORDERED_VARIANCE = 1.5
"""The scores of a variable with unordered levels have at most this much variance together."""
_MOST_CONTRASTS = 6
"""Of a variable with more unordered levels, the rarest share the reference."""
_LARGEST_SCORE = 3.5
"""A rare level's score is made smaller, or its patients would all be scaled down."""
LEAST_BOUND = 1.1
"""The bound on a patient's products is at least this many times their typical length."""
_CHEAP_NOISE = 0.15
"""A higher bound scales fewer patients down. It is raised for as long as the noise adds less than
this share to the sampling variance of a product."""


def choose_scores(schema: Schema, shares: Sequence[Floats]) -> list[Floats2]:
    """For each variable, uncorrelated scores with mean 0: a row a score, and a column a level."""
    most = min(_MOST_CONTRASTS, MOST_SCORES // len(schema))
    return [_scores(variable, share, most) for variable, share in zip(schema, shares, strict=True)]


def has_trend(variable: Variable) -> bool:
    """Whether the levels are ordered: they are bins, or numbers.

    Numbers that are mere codes lose little, as a trend and a bend can fit any three levels.
    """
    numbers = variable.cuts is not None or are_numbers(variable.levels)
    return numbers and len(variable.levels) > 2


def _scores(variable: Variable, shares: Floats, most: int) -> Floats2:
    if (size := len(shares)) == 1:
        return np.zeros((0, 1))
    if has_trend(variable):
        order = np.argsort([as_number(level) or 0 for level in variable.levels], kind="stable")
        trend = normal_scores(shares[order])[np.argsort(order)]
        shapes, weights = np.array([trend, trend**2])[: size - 1], [1, BEND_WEIGHT][: size - 1]
    else:
        shapes = np.eye(size)[np.argsort(-shares, kind="stable")[: min(size - 1, most)]]
        weights = [min(1, math.sqrt(UNORDERED_VARIANCE / len(shapes)))] * len(shapes)
    centred = shapes - (shapes @ shares)[:, None]
    scores = np.linalg.solve(np.linalg.cholesky(centred * shares @ centred.T), centred)
    scores *= np.array(weights)[:, None]
    scores /= np.maximum(np.abs(scores).max(axis=1, keepdims=True) / _LARGEST_SCORE, 1)
    return np.asarray(scores.round(4))


def normal_scores(shares: Floats) -> Floats:
    """The mean of a standard Gaussian within each of the bins that hold these shares of it."""
    gaussian = NormalDist()
    heights = [gaussian.pdf(gaussian.inv_cdf(below)) for below in np.cumsum(shares)[:-1]]
    return np.asarray(-np.diff([0, *heights, 0]) / shares)


def choose_bound(
    scores: Sequence[Floats2], shares: Sequence[Floats], observed: Floats, rows: float, noise: float
) -> float:
    """`observed` counts each variable's values. `noise` is that of a product at a bound of 1."""
    variances = np.concatenate(
        [score**2 @ p * n / rows for score, p, n in zip(scores, shares, observed, strict=True)]
    )
    typical = math.sqrt((variances.sum() ** 2 + 2 * (variances**2).sum()) / 2)
    longest = sum(float((score**2).sum(axis=0).max()) for score in scores)
    cheap = math.sqrt(_CHEAP_NOISE * np.median(observed) ** 2 / rows) / noise
    return round(max(LEAST_BOUND * typical, min(cheap, longest), 0.01), 4)
