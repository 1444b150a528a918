"""A site's own intercepts. They are fitted here, and no answer holds them.

Each function works on many regressions of one child at once, along the first axis of its arrays.
"""

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.sums.fields import square
from fedcd.sums.regression.kernel import LINEAR, LOGISTIC, SMOOTHING
from fedcd.sums.regression.layout import GRADIENT, LOSS

Floats3 = NDArray[np.float64]

_MOST_STEPS = 60
_LEAST_GAIN = 1e-6
"""Newton's method stops when a step would gain less likelihood. `profile` makes up for the rest."""
_FIRST_REACH = 2.0
"""The longest first step, in logits or in units of the noise."""


def fit_offsets(
    model: int, predictors: Floats3, outputs: Floats2, weights: Floats2, precisions: Floats
) -> Floats2:
    """What to add to each intercept so that it fits this site best, under the offsets' prior.

    `predictors` runs over regressions, outputs and rows. It holds the logits, or for a measurement
    the negative of its noise.
    """
    count, levels, _ = predictors.shape
    offsets = np.zeros((count, levels))
    if model != LOGISTIC:
        offsets -= ((predictors[:, 0] * weights).sum(1) / (weights.sum(1) + precisions))[:, None]
    active, reach = np.arange(count), np.full(count, _FIRST_REACH)
    last = np.zeros((count, levels))
    for _ in range(0 if model == LINEAR else _MOST_STEPS):
        shifted = predictors[active] + offsets[active, :, None]
        gradient, hessian = _derivatives(model, shifted, outputs, weights[active])
        gradient += precisions[active, None] * offsets[active]
        hessian += precisions[active, None, None] * np.eye(levels)
        step = -np.linalg.solve(hessian, gradient[..., None])[..., 0]
        # A step that turns back shows that the last one went too far.
        reach[active] *= np.where((step * last[active]).sum(axis=1) < 0, 0.5, 1.2)
        last[active] = step / np.maximum(np.abs(step).max(axis=1) / reach[active], 1)[:, None]
        offsets[active] += last[active]
        if not len(active := active[-(gradient * step).sum(axis=1) > 2 * _LEAST_GAIN]):
            break
    return offsets


def _derivatives(
    model: int, predictors: Floats3, outputs: Floats2, weights: Floats2
) -> tuple[Floats2, Floats3]:
    """The gradient and the Hessian of the loss in the intercepts."""
    if model != LOGISTIC:
        squares = predictors**2 + SMOOTHING**2
        shares = weights[:, None] / np.sqrt(squares)
        curvature = SMOOTHING**2 * (shares / squares).sum(axis=2, keepdims=True)
        return (shares * predictors).sum(axis=2), curvature
    top = predictors.max(axis=1, keepdims=True, initial=0)
    chances = np.exp(predictors - top)
    chances /= np.exp(-top) + chances.sum(axis=1, keepdims=True)
    weighted = chances * weights[:, None]
    expected = weighted.sum(axis=2)
    hessian = expected[..., None] * np.eye(len(outputs)) - weighted @ chances.swapaxes(1, 2)
    return expected - weights @ outputs.T, hessian


def profile(
    model: int, answers: Floats2, size: int, intercepts: Ints, offsets: Floats2, precisions: Floats
) -> None:
    """Turn answers at fixed offsets into those of a loss whose offsets follow the parameters.

    The Hessian becomes its Schur complement. `intercepts` holds their places among the parameters.
    """
    gradient, hessian = answers[:, GRADIENT : GRADIENT + size], answers[:, GRADIENT + size :]
    full, pull = hessian[:, square(size)], precisions[:, None] * offsets
    own_gradient = gradient[:, intercepts] + pull
    cross = full[:, intercepts]
    own_hessian = cross[:, :, intercepts] + precisions[:, None, None] * np.eye(len(intercepts))
    prior = (pull * offsets).sum(axis=1)
    if model != LOGISTIC:  # The last derivative is along all parameters, the offset among them.
        gradient[:, -1] += prior
        full[:, -1, -1] += prior
        cross[:, :, -1] += pull
    solved = np.linalg.solve(own_hessian, np.dstack((cross, own_gradient)))
    answers[:, LOSS] += (prior - (own_gradient * solved[..., -1]).sum(axis=1)) / 2
    gradient -= (cross * solved[..., -1:]).sum(axis=1)
    full -= cross.swapaxes(1, 2) @ solved[..., :-1]
    hessian[:] = full[:, *np.tril_indices(size)]
