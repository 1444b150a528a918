"""Check the linear model against its residuals, which should be independent of the parents."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedcd.discovery.lim.design import Design
from fedcd.discovery.lim.fits import Fit, Fits, Regression
from fedcd.federation.plan import Plan
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.graph import members
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_BATCH_QUERIES
from fedcd.study.notices import Notice, note
from fedcd.study.text import listing, quoted
from fedcd.sums.batching import batches
from fedcd.sums.fields import square
from fedcd.sums.lim.residuals import BEND_PIECES, check_columns, check_size, measured
from fedcd.sums.regression.layout import answer_size
from fedcd.sums.regression.linear import Layout

_CLEAR_GAIN = 6.0
"""In log-likelihood, beyond 1 for each term that is tried, which is twice its gain by chance."""
_SLIGHT = 0.002
"""A gain for each row that is too small to matter. Imperfect weights for holes give as much."""
_NO_NOISE = 1e-3
"""Residuals with a variance below this, in their own scale, come from an exact fit."""
_CLEAR_CONTRADICTION = 10.0
"""The lead in log-likelihood at which another shape of the noise rules out Laplace's."""


class Check(NamedTuple):
    misfit: float
    """The log-likelihood that bends and a changing spread would clearly gain, or 0."""
    bends: list[int]
    """The parents whose effect is clearly no straight line."""


def check_equations(
    design: Design, fits: Mapping[int, Fit], suspects: Mapping[int, int]
) -> Plan[dict[int, Check]]:
    """`suspects` holds for some children the other measurements that may have a bent effect."""
    layout, checks = design.layout, {}
    queries = [
        (Regression(child, fit.family.parents, suspects.get(child, 0)), fit.estimate)
        for child, fit in fits.items()
        if fit.family.parents | suspects.get(child, 0) and fit.rows > len(fit.theta)
    ]

    def size(query: tuple[Regression, Floats]) -> int:
        (child, parents, also), theta = query
        checked = check_size(layout, child, members(parents), members(also))
        return max(checked, answer_size(len(theta)))

    for piece in batches(queries, size, MAX_BATCH_CELLS, MAX_BATCH_QUERIES):
        answers = yield design.residuals(piece)
        for (family, _), sums in zip(piece, answers["products"], strict=True):
            checks[family.child] = _read(layout, family, sums, fits[family.child].rows)
    return checks


def _read(layout: Layout, family: Regression, sums: Floats, rows: float) -> Check:
    child, parents, also = family.child, members(family.parents), members(family.also)
    size, continuous = check_columns(layout, parents, also), layout.continuous[child]
    squares = sums.reshape(layout.widths[child], -1)[:, square(size)]
    inputs, residual, spread = len(layout.inputs(parents)), size - 2, size - 1
    if continuous and squares[0, residual, residual] < _NO_NOISE * rows:
        return Check(0.0, [])

    def excess(output: int, given: int, tried: range) -> float:
        """What a score test gains beyond chance. A level's residuals have variance 1 already."""
        gain = 0.0
        for products in squares:
            before = _residual_squares(products, output, list(range(given)))
            after = _residual_squares(products, output, [*range(given), *tried])
            gain += (before - after) / 2 / (max(before / rows, _NO_NOISE) if continuous else 1)
        return max(gain - len(squares) * len(tried) - _CLEAR_GAIN - _SLIGHT * rows, 0.0)

    misfit = excess(residual, inputs, range(inputs, residual))
    misfit += excess(spread, 1, range(1, residual)) if continuous else 0.0
    starts = range(inputs, residual, BEND_PIECES)
    bends = [
        parent
        for parent, start in zip(measured(layout, parents), starts, strict=False)
        if excess(residual, inputs, range(start, start + BEND_PIECES))
    ]
    return Check(misfit, bends)


def _residual_squares(products: Floats2, output: int, inputs: list[int]) -> float:
    """The sum of squares that some columns leave unexplained. They may be collinear."""
    cross, gram = products[inputs, output], products[np.ix_(inputs, inputs)]
    slopes = np.linalg.solve(gram + 0.01 * np.eye(len(inputs)), cross)
    return float(products[output, output] - cross @ slopes)


def bend_notices(design: Design, checks: Mapping[int, Check]) -> list[Notice]:
    names = design.agreement.names
    bent = [f"{names[child]!r} on {names[p]!r}" for child, c in checks.items() for p in c.bends]
    text = (
        f"A straight line misses a bend in the regression of {listing(bent)}. Such a coefficient "
        "is only an average slope, and can be near 0 for a strong effect."
    )
    children = [names[child] for child, check in checks.items() if check.bends]
    return [note("bent-effect", text, *children)] if bent else []


def laplace_notices(design: Design, fits: Fits, dag: list[int]) -> Plan[list[Notice]]:
    """Warn where residuals contradict Laplace noise. `design` and `fits` use least squares."""
    layout, names = design.layout, design.agreement.names
    linear = [
        fits.get(Regression(child, parents))
        for child, parents in enumerate(dag)
        if layout.continuous[child] and layout.widths[child]
    ]
    yield from design.ask(fits.step(linear), "complete")
    contradicting = [
        names[fit.family.child]
        for fit in linear
        if fit.shape.gain - fit.shape.laplace > _CLEAR_CONTRADICTION
    ]
    text = (
        f"The residuals of {quoted(contradicting)} contradict the Laplace noise that "
        "lim assumes. Edges there may be false or reversed, even if they are settled. The strategy "
        "fed-lim fits the shape of each noise."
    )
    return [note("noise-not-laplace", text, *contradicting)] if contradicting else []
