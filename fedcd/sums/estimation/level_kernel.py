"""The loop that draws a categorical variable's missing levels from their linear probabilities.

A Gaussian model gives each level a probability that is linear in the rest of the row, and so can
lie outside 0 to 1. Cutting it off would make a rare level too common, and weaken its links. So each
level gets the logistic curve that has the same mean, and the same covariance with the linear
probability.
"""

import math

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.sums.compiler.kernel import Kernel

_STEPS = 8
_RAREST = 0.002
_PRIOR_ROWS = 0.5
"""A prior that is worth this many patients holds a curve to its tangent where the rows are few."""


def _fit_curve(linear: Floats2, level: int, curves: Floats2) -> None:
    """By Newton's method, the intercept and the slope of the log-odds in the linear probability."""
    mean = 0.0
    for row in range(len(linear)):
        mean += linear[row, level] / len(linear)
    share = min(max(mean, _RAREST), 1 - _RAREST)
    variance = share * (1 - share)
    prior, intercept, slope = _PRIOR_ROWS * variance, math.log(share / (1 - share)), 1.0
    for _ in range(_STEPS):
        score, slope_score = 0.0, prior * (1 - slope)
        information, cross, slope_information = prior, 0.0, prior
        for row in range(len(linear)):
            x = (linear[row, level] - mean) / variance
            chance = (1 + math.tanh((intercept + slope * x) / 2)) / 2
            error, weight = share + variance * x - chance, chance * (1 - chance)
            score, slope_score = score + error, slope_score + error * x
            information, cross = information + weight, cross + weight * x
            slope_information += weight * x * x
        determinant = information * slope_information - cross * cross
        step = (slope_information * score - cross * slope_score) / determinant
        slope_step = (information * slope_score - cross * score) / determinant
        damping = max(max(abs(step) / 1.5, 2 * abs(slope_step) / slope), 1.0)
        intercept, slope = intercept + step / damping, slope + slope_step / damping
    curves[level, 0], curves[level, 1] = intercept - slope * mean / variance, slope / variance


@Kernel
def draw_levels(
    sampled: Floats2, linear: Floats2, uniform: Floats, curves: Floats2, levels: Ints
) -> None:
    """The curves are fitted to `sampled`, and a level is drawn for each row of `linear`.

    Both have a column for each level. `linear` is overwritten, and `curves` is scratch space.
    """
    for level in range(len(curves)):
        _fit_curve(sampled, level, curves)
    for row in range(len(linear)):
        total = 0.0
        for level in range(len(curves)):
            log_odds = curves[level, 0] + curves[level, 1] * linear[row, level]
            total += (1 + math.tanh(log_odds / 2)) / 2 + 1e-12
            linear[row, level] = total
        levels[row] = 0
        for level in range(len(curves) - 1):
            levels[row] += uniform[row] * total > linear[row, level]
