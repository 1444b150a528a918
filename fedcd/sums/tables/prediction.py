"""How good predicted risks are: whether they rank the patients, and whether they come true."""

import numpy as np

from fedcd.study.arrays import Floats, Ints2

_NEWTON_STEPS, _CONVERGED = 50, 1e-8


def observed_to_expected(log_odds: Floats, without: Floats, having: Floats) -> float:
    """From the patients without the outcome and with it, at each predicted log-odds."""
    return float(having.sum() / ((without + having) @ (1 / (1 + np.exp(-log_odds)))))


def calibration_slope(log_odds: Floats, without: Floats, having: Floats) -> float | None:
    """The slope of a logistic regression of the outcome on the predicted log-odds (Cox 1958).

    It is 1 for good predictions, and less where they are too extreme. It is None if it has no
    finite value.
    """
    patients = without + having
    cases, others = log_odds[having > 0], log_odds[without > 0]
    if (
        not len(cases)
        or not len(others)
        or cases.min() >= others.max()
        or others.min() >= cases.max()
    ):
        return None
    inputs, fitted = np.array([np.ones_like(log_odds), log_odds]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        risks = (1 + np.tanh(fitted @ inputs / 2)) / 2
        information = inputs * patients * risks * (1 - risks) @ inputs.T
        step = np.linalg.lstsq(information, inputs @ (having - patients * risks))[0]
        fitted += step
        if np.abs(step).max() < _CONVERGED:
            return float(fitted[1])
    return None


def auc(risks: Ints2) -> float | None:
    """From the counts of rows without the outcome and with it, by rising risk. Ties count half."""
    without, having = risks.astype(float)
    if not without.any() or not having.any():
        return None
    return float(having @ (np.cumsum(without) - without / 2) / (without.sum() * having.sum()))
