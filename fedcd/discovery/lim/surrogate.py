"""What second moments alone say about a family. It picks the families to fit, and their starts."""

from functools import lru_cache

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.study.graph import members
from fedcd.sums.regression.linear import LEAST_SCALE, Layout, discriminant, least_squares

_FLOOR = 1e-7
"""A residual variance below this is rounding."""
LAPLACE_SCALE = 0.7
"""The scale of Laplace noise, in its standard deviations."""


class Surrogate:
    """Treats all columns, dummies included, as jointly Gaussian."""

    def __init__(
        self, moments: Floats2, layout: Layout, rows: int, least_squares: bool = False
    ) -> None:
        """With `least_squares` the starts are for the Gaussian loss, and else for Laplace's."""
        self.least_squares = least_squares
        self.moments, self.layout, self.rows = moments, layout, rows
        self._owners = np.repeat(np.arange(len(layout.widths)), layout.widths)
        self.loss = lru_cache(2**17)(self._loss)
        self.equation = lru_cache(2**14)(self._equation)

    def for_noise(self, least_squares: bool) -> "Surrogate":
        return Surrogate(self.moments, self.layout, self.rows, least_squares)

    def _loss(self, child: int, parents: int) -> float:
        """The negative log-likelihood, up to a constant of the child."""
        outputs, inputs = self.layout.columns[child], self.layout.inputs(members(parents))
        residual = least_squares(self.moments, outputs, inputs)[1]
        variances = residual[0] if len(outputs) == 1 else np.linalg.eigvalsh(residual)
        return float(self.rows / 2 * np.log(np.maximum(variances, _FLOOR)).sum())

    def additions(self, child: int, parents: int) -> Floats:
        """About how much each variable would lower the loss as one more parent."""
        outputs, inputs = self.layout.columns[child], self.layout.inputs(members(parents))
        rows = self.moments[inputs]
        slopes = np.linalg.solve(rows[:, inputs] + _FLOOR / 10 * np.eye(len(inputs)), rows)
        variances = np.maximum(self.moments.diagonal() - (rows * slopes).sum(axis=0), _FLOOR)
        cross = self.moments[outputs] - rows[:, outputs].T @ slopes
        explained = np.minimum(cross**2 / variances / variances[outputs, None], 1 - _FLOOR)
        gains = -self.rows / 2 * np.log1p(-explained).sum(axis=0)
        return np.asarray(np.bincount(self._owners, gains[1:], len(self.layout.widths)), float)

    def spread(self, parents: int, theta: Floats) -> float:
        """The root mean square of the logits that `theta` gives, for the level where it is most."""
        inputs = self.layout.inputs(members(parents))
        rows = theta.reshape(-1, len(inputs))
        return float(
            np.abs((rows @ self.moments[inputs][:, inputs] * rows).sum(axis=1)).max() ** 0.5
        )

    def _equation(self, child: int, parents: int) -> Floats2:
        """Logits, or for a continuous child its coefficients and the logarithm of its scale."""
        outputs, inputs = self.layout.columns[child], self.layout.inputs(members(parents))
        if not self.layout.continuous[child]:
            return discriminant(self.moments, outputs, inputs)
        slopes, residual = least_squares(self.moments, outputs, inputs)
        share = 1.0 if self.least_squares else LAPLACE_SCALE
        scale = share * np.sqrt(np.maximum(residual, 0)) + LEAST_SCALE
        return np.concatenate((slopes, np.log(scale)), axis=1)

    def start(self, child: int, parents: int, near: tuple[int, Floats] | None = None) -> Floats:
        """Parameters to start from. `near` is a fit with other parents, whose error is kept."""
        equation, continuous = self.equation(child, parents).copy(), self.layout.continuous[child]
        if near is not None:
            others, theta = near
            fitted = np.append(theta[:-1] / theta[-1], -np.log(theta[-1])) if continuous else theta
            error = fitted.reshape(len(equation), -1) - self.equation(child, others)
            places = {c: p for p, c in enumerate(self.layout.inputs(members(others)))}
            for place, column in enumerate(self.layout.inputs(members(parents))):
                if column in places:
                    equation[:, place] += error[:, places[column]]
            if continuous:
                equation[0, -1] += error[0, -1]
        if not continuous:
            return equation.ravel()
        return np.asarray(
            np.append(equation[0, :-1], 1) / max(np.exp(equation[0, -1]), LEAST_SCALE)
        )
