"""The knots of a smooth histogram of standardised residuals. They lie wider apart in the tails."""

import numpy as np

from fedcd.study.arrays import Floats, Floats2

_SPACING = 0.25
"""At the centre, in standard deviations. Closer knots would see the rounding of a measurement."""
_CORE = 1.5
"""Beyond about this many standard deviations, the spacing grows with the distance."""
_EACH_SIDE = 24
"""The last knot then lies at 41 standard deviations."""

KNOTS = 2 * _EACH_SIDE + 1
WIDTHS: Floats = _SPACING * np.cosh((np.arange(KNOTS) - _EACH_SIDE) * _SPACING / _CORE)
"""The stretch of residuals that each knot stands for."""


def positions(residuals: Floats2) -> Floats2:
    """Where the residuals lie, counted in knots from the first."""
    places = np.arcsinh(residuals / _CORE) * (_CORE / _SPACING) + _EACH_SIDE
    return np.asarray(np.clip(places, 0, KNOTS - 1 - 1e-9))
