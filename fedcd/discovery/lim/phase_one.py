"""Phase I of LiM: a continuous search under the acyclicity constraint (Equations 34 and 35).

L-BFGS-B minimises the quadratic penalty function. It runs on the second-order expansion of the
likelihood, which one round renews, so the sites are asked tens of times instead of thousands.
"""

import numpy as np
from scipy.linalg import expm
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array

from fedcd.discovery.lim.explore import Space
from fedcd.discovery.lim.fits import Fits, Regression, Steps
from fedcd.federation.newton import Point
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.graph import arcs, as_set, leads_to, members

_PENALTIES = 10.0 ** np.array([*range(-2, 3), *range(3, 22, 2)])
"""The weights rho of the acyclicity penalty, against the mean loss of a row. The late ones only
remove weak edges, and so rise faster."""
_EXPANSIONS = 4
"""The most expansions for one value of rho."""
_ITERATIONS = 100
_COPY = 3.0
"""Two columns are copies if one gains the other this much log-likelihood for each row, which takes
a correlation of 0.999."""
_TOLERANCE = 1e-3
"""A step that gains less than this for each row is the last for its value of rho."""


def acyclicity(squares: Floats2) -> tuple[float, Floats2]:
    """h and its gradient (Zheng et al. 2018), given the squared strength of each edge."""
    paths = expm(squares)
    return float(np.trace(paths)) - len(paths), paths.T


def _candidates(fits: Fits, space: Space, child: int) -> int:
    """The optional parents. Of two copies of one column, only the first may cause the second.

    Otherwise both directions weigh the same, and the penalty shrinks them to nothing together.
    """
    gains = fits.surrogate.additions(child, 0) / fits.surrogate.rows
    later = (v for v in members(space.optional[child]) if v > child)
    copies = (v for v in later if gains[v] > _COPY and space.optional[v] >> child & 1)
    return space.optional[child] & ~as_set(copies)


class PhaseOne:
    """An edge's strength is the length of its coefficients, in units of the child's noise."""

    def __init__(self, fits: Fits, space: Space, l1: float) -> None:
        self.fits, self.space, layout = fits, space, fits.layout
        self.rows, size = fits.surrogate.rows, space.size
        self.families = [
            Regression(child, _candidates(fits, space, child) | space.rules.required[child])
            for child in range(size)
            if layout.widths[child]
        ]
        self.required = np.zeros((size, size))
        for arc in arcs(space.rules.required):
            self.required[arc] = 1
        edges, starts, precisions = [], [], []
        for child, parents, _ in self.families:
            row = [-1, *(p * size + child for p in members(parents) for _ in layout.columns[p])]
            edges += row * layout.widths[child] + [-1] * layout.continuous[child]
            root = fits.surrogate.start(child, 0).reshape(layout.widths[child], -1)
            starts.append(np.insert(root, [1] * (len(row) - 1), 0, axis=1).ravel())
            precisions += [len(edges) - 1] * layout.continuous[child]
        self.theta: Floats = np.concatenate(starts)
        self._ends = np.cumsum([len(start) for start in starts])[:-1]
        blocks = np.split(np.arange(len(edges)), self._ends)
        lines = [block for block in blocks for _ in block]
        self._pattern = np.concatenate(lines), np.cumsum([0, *map(len, lines)])
        self._precisions = precisions
        self._slopes = np.flatnonzero(np.array(edges) >= 0)
        self._edges = np.array(edges)[self._slopes]
        self._l1 = np.zeros(len(edges))
        self._l1[self._slopes] = l1 / self.rows * (1 - self.required.ravel()[self._edges])

    def squares(self, theta: Floats) -> Floats2:
        sums = np.bincount(self._edges, theta[self._slopes] ** 2, self.required.size)
        return sums.reshape(self.required.shape) + self.required

    def penalty(self, theta: Floats, rho: float) -> tuple[float, Floats]:
        """rho h² / 2, and its gradient."""
        h, derivative = acyclicity(self.squares(theta))
        gradient = np.zeros(len(theta))
        gradient[self._slopes] = 2 * rho * h * derivative.ravel()[self._edges] * theta[self._slopes]
        return rho * h * h / 2, gradient

    def run(self, tolerance: float) -> Steps[None]:
        points = yield from self._evaluate(self.theta)
        for rho in _PENALTIES:
            for _ in range(_EXPANSIONS):
                before, trial = self._objective(self.theta, points, rho), self._propose(points, rho)
                gain = 0.0
                for _ in range(5):
                    at_trial = yield from self._evaluate(trial)
                    if (gain := before - self._objective(trial, at_trial, rho)) >= 0:
                        self.theta, points = trial, at_trial
                        break
                    trial = self.theta + (trial - self.theta) / 3
                if gain < _TOLERANCE:
                    break
            if acyclicity(self.squares(self.theta))[0] < tolerance:
                return

    def graph(self, threshold: float) -> list[int]:
        """The edges above the threshold, strongest first, but none that would close a cycle."""
        strengths, dag = np.sqrt(self.squares(self.theta)), list(self.space.rules.required)
        strong = np.argwhere((strengths >= threshold) & (strengths > 0)).tolist()
        for parent, child in sorted(strong, key=lambda arc: -strengths[tuple(arc)]):
            parents = dag[child] | 1 << parent
            if self.space.admits(child, parents) and not leads_to(dag, child, 1 << parent):
                dag[child] = parents
        return dag

    def _evaluate(self, theta: Floats) -> Steps[list[Point]]:
        return self.fits.evaluate(
            list(zip(self.families, np.split(theta, self._ends), strict=True))
        )

    def _objective(self, theta: Floats, points: list[Point], rho: float) -> float:
        loss = sum(point.loss for point in points) / self.rows
        return float(loss + self._l1 @ np.abs(theta) + self.penalty(theta, rho)[0])

    def _propose(self, points: list[Point], rho: float) -> Floats:
        """The minimum of the penalty function, with the likelihood expanded at `points`."""
        centre, size = self.theta, len(self.theta)
        gradient = np.concatenate([point.gradient for point in points]) / self.rows
        entries = np.concatenate([point.hessian.ravel() for point in points]) / self.rows
        hessian = csr_array((entries, *self._pattern), (size, size))
        # The penalty is far steeper along some parameters, so each is measured in its own unit.
        h, derivative = acyclicity(self.squares(centre))
        steep, curvature = derivative.ravel()[self._edges], hessian.diagonal() + 1e-3
        curvature[self._slopes] += 2 * rho * steep * (h + 2 * steep * centre[self._slopes] ** 2)
        unit = np.tile(curvature**-0.5, 2)
        l1 = np.tile(self._l1, 2)

        def objective(scaled: Floats) -> tuple[float, Floats]:
            # A parameter is a positive part less a negative part, which makes the L1 term smooth.
            parts = scaled * unit
            theta = parts[:size] - parts[size:]
            step = theta - centre
            bend = hessian @ step
            value, slope = self.penalty(theta, rho)
            slope += gradient + bend
            value += step @ (gradient + bend / 2) + l1 @ parts
            return value, (np.concatenate((slope, -slope)) + l1) * unit

        # The expansion is trusted only near its centre.
        reach = 1 + np.abs(centre) / 2
        reach[self._precisions] = centre[self._precisions] * 0.6
        low, high = centre - reach, centre + reach
        start, least, most = (
            np.maximum(np.concatenate((a, -b)), 0) / unit
            for a, b in ((centre, centre), (low, high), (high, low))
        )
        with np.errstate(over="ignore", invalid="ignore"):
            optimum = minimize(
                objective,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(least, most),
                options={"maxiter": _ITERATIONS, "ftol": 1e-5},
            )
        parts = optimum.x * unit
        return parts[:size] - parts[size:] if np.isfinite(optimum.fun) else centre
