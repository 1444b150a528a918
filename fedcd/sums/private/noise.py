"""Exact discrete noise and its accounting, both from OpenDP.

A cost is kept as rho, of zero-concentrated differential privacy (Bun and Steinke 2016), because
such costs simply add. Users see only the (epsilon, delta) that a total implies. OpenDP is imported
on first use, as that takes longer than starting fedcd does.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from fedcd.study.arrays import Ints

_LEAST_SCALE = 8.0
"""From this scale on, a sum of discrete Gaussians is as private as a single one, to within a term
below 1e-200 (Kairouz, Liu and Steinke 2021). Statistics are in units so fine that it is no loss."""
_ROUNDING = 1e-9
"""The noise is larger by this share, so that no rounding of a float makes it too small."""
_BISECTIONS = 30


def _gaussian(scale: float) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), scale)


def noise_scale(sensitivity: float, rho: float, sharers: int = 1) -> float:
    """The noise that each of some sites adds, so that their sum costs `rho`."""
    return max(sensitivity / math.sqrt(2 * rho * sharers) * (1 + _ROUNDING), _LEAST_SCALE)


def with_noise(values: Ints, scale: float) -> Ints:
    """Add discrete Gaussian noise. OpenDP draws it from a secure generator, which takes no seed."""
    return np.array(_gaussian(scale)(values.tolist()), np.int64)


@cache
def _accountant(delta: float) -> Any:
    from opendp import combinators

    return combinators.make_fix_delta(combinators.make_zCDP_to_approxDP(_gaussian(1.0)), delta)


def epsilon_of(rho: float, delta: float) -> float:
    return float(_accountant(delta).map(math.sqrt(2 * rho))[0]) if rho > 0 else 0.0


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest cost that stays within (epsilon, delta)."""
    low, high = 1e-12, 10 * (epsilon + delta)
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if epsilon_of(middle, delta) <= epsilon else (low, middle)
    return low
