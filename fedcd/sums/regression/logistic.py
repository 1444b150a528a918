"""Logistic regression on one site's own rows, by Newton's method.

A model that the sites share is fitted from their sums instead, by federation/newton.py.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2

_MOST_STEPS = 50
_LONGEST_STEP = 3.0
"""No coefficient moves further in one step, as the curvature misleads far from the optimum."""
_TOLERANCE = 1e-10
"""The fit has converged once a step gains less than this in deviance."""


class LogisticFit(NamedTuple):
    coefficients: Floats
    covariance: Floats2
    """The inverse of the information matrix, which includes the ridge."""
    converged: bool


def expit(log_odds: NDArray[Any]) -> NDArray[np.float64]:
    """The inverse of the logit. It cannot overflow, and it spares a site the import of SciPy."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def fit_logistic(
    inputs: Floats2,
    outcomes: NDArray[Any],
    weights: Floats | float = 1.0,
    offset: Floats | float = 0.0,
    ridge: Floats | float = 0.0,
) -> LogisticFit:
    """Maximise the weighted likelihood, less a ridge penalty.

    Without a ridge, separated outcomes have no finite fit, and the caller must rule them out.

    Args:
        inputs: One row for each column of the design matrix. No constant is added.
        outcomes: For each patient 0 or 1, or for each group of patients the share of 1s.
        weights: The weight of each patient, or the size of each group.
        offset: A known part of the log-odds.
        ridge: The precision of a normal prior around 0, for each coefficient or for all.
    """
    coefficients, converged = np.zeros(len(inputs)), False
    penalty = np.eye(len(inputs)) * ridge
    for _ in range(_MOST_STEPS):
        risks = expit(coefficients @ inputs + offset)
        score = inputs @ (weights * (outcomes - risks)) - penalty @ coefficients
        information = (inputs * (weights * risks * (1 - risks))) @ inputs.T + penalty
        covariance = np.linalg.pinv(information, hermitian=True).astype(float)
        step = covariance @ score
        coefficients += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        if converged := bool(step @ score < _TOLERANCE):
            break
    return LogisticFit(coefficients, covariance, converged)
