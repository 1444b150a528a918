"""Why values are missing at this site, where the causes may be continuous.

The chance that a variable is observed is a logistic function of its causes. A continuous cause
enters as a broken line over its ranks, so that neither its unit nor its outliers matter.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, expit

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.regression.linear import Layout
from fedcd.sums.regression.logistic import fit_logistic

LEAST_PROPENSITY = 0.05
"""So no row counts for more than 20, for any one of its variables."""
_KNOTS = np.linspace(0, 1, 5)
"""The broken line bends at the quartiles."""
_RIDGE = 0.05
"""A weak prior keeps the logits finite where a cause predicts the holes perfectly."""


def inverse_propensities(
    columns: Floats2, layout: Layout, partial: Sequence[int], alpha: float, max_conditioning: int
) -> Floats2:
    """For each variable in `partial`, each row's factor in a weight: 0 where the row lacks it."""
    terms = {
        v: _broken_line(columns[own[0]]) if layout.continuous[v] else columns[own]
        for v, own in enumerate(layout.columns)
        if own and not np.isnan(columns[own[0]]).all()
    }
    factors = np.zeros((len(partial), columns.shape[1]))
    for place, variable in enumerate(partial):
        if variable not in terms:
            continue
        model = _Model(~np.isnan(terms[variable][0]), {v: terms[v] for v in terms if v != variable})
        causes = model.causes(alpha, max_conditioning + 1)
        factors[place] = model.factors(causes)
    return factors


def _broken_line(column: Floats) -> Floats2:
    seen = np.sort(column[~np.isnan(column)])
    ranks = sum(np.searchsorted(seen, column, side) for side in ("left", "right")) / (2 * len(seen))
    hats = np.maximum(1 - np.abs(ranks - _KNOTS[1:, None]) / _KNOTS[1], 0)
    return np.where(np.isnan(column), np.nan, hats)


class _Model:
    """Whether one variable is observed, given others."""

    def __init__(self, observed: NDArray[np.bool_], terms: dict[int, Floats2]) -> None:
        self.observed, self.terms = observed, terms

    def causes(self, alpha: float, most: int) -> list[int]:
        """Add the strongest candidate while it passes a test, then remove what others explain."""
        level = alpha / max(len(self.terms), 1)
        causes: list[int] = []
        while len(causes) < most:
            start = self._fit(*self._rows(causes))
            tests = {v: self._test(v, causes, start) for v in self.terms if v not in causes}
            passed = [(round(gain, 9), -v) for v, (p, gain) in tests.items() if p < level]
            if not passed:
                break
            causes.append(-max(passed)[1])
        for cause in causes[:-1]:
            others = [v for v in causes if v != cause]
            if self._test(cause, others, self._fit(*self._rows(others)))[0] >= level:
                causes = others
        return causes

    def factors(self, causes: list[int]) -> Floats:
        """One over the chance of being observed. A row that lacks a cause gets the mean."""
        x = self._inputs(causes)
        chances = expit(self._fit(*self._rows(causes)) @ x)
        unknown = np.isnan(chances)
        if unknown.any():
            chances[unknown] = self.observed[unknown].mean()
        return np.asarray(self.observed / np.maximum(chances, LEAST_PROPENSITY))

    def _inputs(self, causes: list[int]) -> Floats2:
        return np.vstack([np.ones(len(self.observed)), *(self.terms[v] for v in causes)])

    def _rows(self, causes: list[int]) -> tuple[Floats2, NDArray[np.bool_]]:
        x = self._inputs(causes)
        kept = ~np.isnan(x).any(axis=0)
        return x[:, kept], self.observed[kept]

    @staticmethod
    def _derivatives(x: Floats2, y: NDArray[np.bool_], beta: Floats) -> tuple[Floats, Floats2]:
        chances = expit(beta @ x)
        curvature = (x * (chances * (1 - chances))) @ x.T + _RIDGE * np.eye(len(x))
        return x @ (y - chances) - _RIDGE * beta, curvature

    def _fit(self, x: Floats2, y: NDArray[np.bool_]) -> Floats:
        return fit_logistic(x, y, ridge=_RIDGE).coefficients

    def _test(self, candidate: int, causes: list[int], start: Floats) -> tuple[float, float]:
        """The score test's p-value and its statistic a row, on the rows that have the variables."""
        x, y = self._rows([*causes, candidate])
        known = len(start)
        gradient, curvature = self._derivatives(x, y, np.pad(start, (0, len(x) - known)))
        statistic = gradient @ np.linalg.solve(curvature, gradient)
        statistic -= gradient[:known] @ np.linalg.solve(curvature[:known, :known], gradient[:known])
        return float(chdtrc(len(x) - known, max(statistic, 0))), float(statistic) / max(len(y), 1)
