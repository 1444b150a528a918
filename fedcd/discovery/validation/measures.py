"""The measures of a validation, each from counts that were added over the sites."""

from collections.abc import Iterable

import numpy as np
from scipy.special import chdtrc

from fedcd.model.sections import Calibration, RiskGroup
from fedcd.study.arrays import Floats, Floats2, Ints2
from fedcd.sums.tables.prediction import calibration_slope, expected_cases, observed_to_expected

ROC_POINTS = np.linspace(0, 1, 51)
"""The false-positive rates at which a ROC curve is stored."""
RISK_GROUPS = 10
"""Calibration is shown by tenths of the predicted risk, as far as ties allow."""


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are defined."""
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def node_likelihood(counts: Floats, probabilities: Floats) -> float | None:
    """A variable's mean log-likelihood over the rows that hold its whole family.

    This is one term of the node-average likelihood of Bodewes and Scutari (2021).
    """
    rows = counts.sum()
    if not rows or counts.shape[-1] < 2:
        return None
    return float((counts * np.log(probabilities)).sum() / rows)


def p_values(statistics: Floats2) -> Floats:
    """From rows of chi-square and degrees of freedom. With none, the p-value is 1."""
    values, degrees = statistics.T
    return np.where(degrees > 0, chdtrc(np.maximum(degrees, 1), values), 1.0)


def edge_significance(p_values: Iterable[float]) -> float | None:
    """The mean of 1 - p. The paper calls it confidence, and so do the keys of result.json."""
    return mean(1 - p for p in p_values)


def roc(risks: Ints2) -> Floats:
    """The true-positive rate at each of `ROC_POINTS`, from counts that have an `auc`."""
    false, true = (np.append(0, np.cumsum(counts[::-1])) / counts.sum() for counts in risks)
    return np.asarray(np.interp(ROC_POINTS, false, true))


def calibration(risks: Ints2) -> Calibration:
    """From counts that have an `auc`."""
    patients = risks.sum(axis=0)
    group = ((np.cumsum(patients) - patients / 2) * RISK_GROUPS / patients.sum()).astype(int)
    by_bin = patients, expected_cases(risks), risks[1]
    totals = zip(*(np.bincount(group, counts) for counts in by_bin), strict=True)
    return Calibration(
        observed_to_expected=observed_to_expected(risks),
        slope=calibration_slope(risks),
        groups=[RiskGroup(rows=n, predicted=e / n, observed=o / n) for n, e, o in totals if n],
    )
