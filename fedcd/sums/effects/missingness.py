"""Weight a site's complete rows so that they stand for all of its rows.

Whether one variable is missing may depend on all the others, observed or not, but not on its own
value. Each such chance is a logistic regression on the rows that hold the other variables. A
complete row's weight is one over the product of its chances. The models never leave the site.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.regression.logistic import LogisticFit, expit, fit_logistic
from fedcd.sums.wire import Packet

Flags = NDArray[np.bool_]

_SLOPE_PRECISION = 0.04
"""A normal prior with a deviation of 5 keeps each log odds ratio finite where holes are few.
A stronger one leaves a part of the bias in place: at 1, intervals covered only 90 to 92%."""
_INTERCEPT_PRECISION = 1e-6


def _fit(inputs: Floats2, observed: Flags) -> LogisticFit:
    ridge = np.array([_INTERCEPT_PRECISION, *[_SLOPE_PRECISION] * (len(inputs) - 1)])
    return fit_logistic(inputs, observed, ridge=ridge)


class CompleteCaseWeights:
    def __init__(
        self,
        holes: Flags,
        predictors: Callable[[], tuple[Floats2, Flags]],
        recall: Callable[[Callable[[], Packet]], Packet],
    ) -> None:
        """Fit the weights.

        Args:
            holes: For each variable and row, whether the value is missing.
            predictors: Gives the columns, with the constant first and 0 in each hole, and for each
                variable the columns that may predict its being missing.
            recall: Keeps the fitted models from one round to the next.
        """
        lacking = holes.sum(axis=0)
        self.complete: Flags = lacking == 0
        self._rows = len(lacking)
        self.weights: Floats = np.ones(int(self.complete.sum()))
        if self.complete.all() or not self.complete.any():
            return
        partial = np.flatnonzero(holes.any(axis=1))
        self._columns, usable = predictors()
        fitted_on = lacking == holes[partial]

        def fit() -> Packet:
            size = len(self._columns)
            slopes, inverses = np.zeros((len(partial), size)), np.zeros((len(partial), size, size))
            for k, variable in enumerate(partial):
                own, rows = usable[variable], fitted_on[k]
                found = _fit(self._columns[np.ix_(own, rows)], ~holes[variable, rows])
                slopes[k, own], inverses[k][np.ix_(own, own)] = found[:2]
            return [slopes, inverses]

        slopes, self._inverses = recall(fit)
        chances = expit(slopes @ self._columns)
        self._residuals = (~holes[partial] - chances) * fitted_on
        inverse = 1 / chances[:, self.complete].prod(axis=0).clip(1e-12)
        self.weights = inverse * self._rows / inverse.sum()

    def influence(self, values: Floats) -> Floats:
        """Each row's influence on `weights @ values`, counting that the weights were estimated."""
        if self.complete.all():
            return values
        mean, spread = self.weights @ values / self._rows, np.zeros(self._rows)
        spread[self.complete] = self.weights * (values - mean)
        # In a complete row, the residual is also how the log of its weight falls with the log-odds.
        pull = (self._residuals * spread) @ self._columns.T
        directions = np.einsum("vij,vj->vi", self._inverses, pull)
        explained = np.einsum("vr,vr->r", directions @ self._columns, self._residuals)
        return np.asarray(mean + spread - explained)
