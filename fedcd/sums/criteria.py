"""The penalised likelihoods of Zanga et al. (2025), Table 2."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedcd.study.arrays import Floats, Ints


@dataclass(frozen=True)
class Criterion:
    """A score of the form log-likelihood minus penalty."""

    per_parameter: Callable[[Ints], Floats]
    """The penalty for one parameter, given the number of rows."""
    least_rows: int
    """The fewest rows at which that penalty is positive."""
    corrected: bool = False
    """Whether the small-sample factor n / (n - parameters - 2) applies."""

    def defined(self, rows: Ints, parameters: Ints) -> np.typing.NDArray[np.bool_]:
        """Whether there are enough rows to score a family with this many parameters."""
        return rows >= (parameters + 3 if self.corrected else self.least_rows)

    def penalty(self, rows: Ints, parameters: Ints) -> Floats:
        """The penalty, wherever it is `defined`. Elsewhere it is finite and meaningless."""
        plain = self.per_parameter(np.maximum(rows, self.least_rows)) * parameters
        return plain * rows / np.maximum(rows - parameters - 2, 1) if self.corrected else plain

    def most_parameters(self, rows: int) -> float:
        """The most parameters that a gain of one nat a row can outweigh, on up to `rows` rows."""
        # The ratio of rows to penalty falls and then rises, so its maximum is at one end.
        ends = np.array([self.least_rows, max(rows, self.least_rows)])
        return float((ends / self.per_parameter(ends)).max())


def _one(rows: Ints) -> Floats:
    return np.ones(rows.shape)


def _half_log(rows: Ints) -> Floats:
    return np.log(rows) / 2


def _log_log(rows: Ints) -> Floats:
    return np.asarray(np.log(np.log(rows)))


CRITERIA = {
    "bic": Criterion(_half_log, 2),
    "aic": Criterion(_one, 1),
    "aicc": Criterion(_one, 1, corrected=True),
    "bicc": Criterion(_half_log, 2, corrected=True),
    "hqc": Criterion(_log_log, 3),
}
"""The default comes first."""
