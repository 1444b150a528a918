"""How good predicted risks are: whether they rank the patients, and whether they come true.

Each measure takes `risks`: the patients without the outcome and those with it, by bin of risk.
"""

import numpy as np

from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.sums.regression.logistic import expit, fit_logistic

RISK_BINS = 1_000
"""Predicted risks are counted in bins of log-odds, so that no single prediction leaves a site."""
_BINS_PER_LOG_ODDS = 40
"""So the bins reach from a risk of about 4 in a million to as near to certainty."""
_LEAST_RISK = 1e-12
"""Keeps the log-odds finite."""
_LOG_ODDS = (np.arange(RISK_BINS) - RISK_BINS // 2) / _BINS_PER_LOG_ODDS
"""The centre of each bin."""


def risk_bins(risks: Floats) -> Ints:
    """A bin is centred on even odds, so rounding cannot split the many rows that land there."""
    risks = risks.clip(_LEAST_RISK, 1 - _LEAST_RISK)
    steps = np.rint(np.log(risks / (1 - risks)) * _BINS_PER_LOG_ODDS)
    return np.asarray((steps + RISK_BINS // 2).clip(0, RISK_BINS - 1), np.int64)


def expected_cases(risks: Ints2) -> Floats:
    """The sum of the predicted risks in each bin."""
    return np.asarray(risks.sum(axis=0) * expit(_LOG_ODDS))


def observed_to_expected(risks: Ints2) -> float:
    return float(risks[1].sum() / expected_cases(risks).sum())


def calibration_slope(risks: Ints2) -> float | None:
    """The slope of a logistic regression of the outcome on the predicted log-odds (Cox 1958).

    It is 1 for good predictions, and less where they are too extreme. It is None if the
    predictions separate the outcomes, as it then has no finite value.
    """
    controls, cases = map(np.flatnonzero, risks)
    if not len(cases) or not len(controls) or cases[0] >= controls[-1] or controls[0] >= cases[-1]:
        return None
    occupied = risks.any(axis=0)
    patients, log_odds = risks.sum(axis=0)[occupied], _LOG_ODDS[occupied]
    design = np.array([np.ones_like(log_odds), log_odds])
    fit = fit_logistic(design, risks[1, occupied] / patients, weights=patients)
    return float(fit.coefficients[1]) if fit.converged else None


def auc(risks: Ints2) -> float | None:
    """The area under the ROC curve. Ties count half."""
    controls, cases = risks.astype(float)
    if not controls.any() or not cases.any():
        return None
    return float(cases @ (np.cumsum(controls) - controls / 2) / (controls.sum() * cases.sum()))
