"""Add noise to a request's statistics. Nothing exact gets past this module."""

import math
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Bytes2, Floats, Floats2, Ints
from fedcd.sums.private import statistics
from fedcd.sums.private.noise import noise_scale, with_noise
from fedcd.sums.private.requests import (
    COUNT_UNIT,
    NoisyMargins,
    NoisyMoments,
    NoisyTables,
    PrivateRequest,
)
from fedcd.sums.wire import to_fixed

_SITE_VARIANCE = 0.25
"""The variance between sites that is expected of a score whose own variance is 1. A mean with more
noise than this is mostly drawn back to that of all sites."""
_CLEARLY_HELD = 3.0
"""In standard deviations of the noise. With fewer values, a site may not hold a variable at all."""
_NOISY_SHARES = -1, 2
"""Noise can take a share beyond 0 or 1. To cut it off there would bias the sum over the sites."""


class Draw(NamedTuple):
    sums: Ints
    rows: int | None = None


def draw(codes: Bytes2, request: PrivateRequest, sharers: int) -> Draw:
    scale = noise_scale(request.sensitivity, request.rho, sharers)
    if isinstance(request, NoisyMoments):
        return _moments(codes, request, scale)
    if isinstance(request, NoisyTables):
        return Draw(with_noise(statistics.tables(codes, request), scale))
    return Draw(with_noise(statistics.margins(codes, request.variables), scale))


def _moments(codes: Bytes2, request: NoisyMoments, scale: float) -> Draw:
    # No other site adds to these margins, so this one adds all of their noise.
    margin_scale = noise_scale(
        NoisyMargins(study=request.study, rho=1).sensitivity, request.site_rho
    )
    noisy = with_noise(statistics.margins(codes, request.variables), margin_scale) / COUNT_UNIT
    sizes = [len(variable.levels) + 1 for variable in request.variables]
    margins, noise = np.split(noisy, np.cumsum(sizes)[:-1]), margin_scale / COUNT_UNIT
    rows = max(
        float(np.average([margin.sum() for margin in margins], weights=np.divide(1, sizes))), 1
    )

    centred, means, errors, shares = [], [], [], []
    for margin, listed in zip(margins, request.scores, strict=True):
        scores = np.reshape(listed, (len(listed), len(margin) - 1))
        held = float(rows - margin[-1])
        mean, error = _mean(scores, margin[:-1], min(held, rows), noise)
        centred.append(scores - mean[:, None])
        means.append(mean)
        errors.append(error)
        shares.append(np.clip(held / rows, *_NOISY_SHARES))
    products = with_noise(statistics.products(codes, centred, request.bound), scale)

    mean = np.concatenate(means)
    between = rows * (np.outer(mean, mean) - np.diag(np.concatenate(errors)))
    # Holes in two variables are taken to be independent within a site.
    pairs = rows * np.outer(shares, shares)
    np.fill_diagonal(pairs, rows * np.array(shares))
    derived = (to_fixed(matrix[np.tri(len(matrix), dtype=bool)]) for matrix in (between, pairs))
    return Draw(np.concatenate((products, *derived)), round(rows))


def _mean(scores: Floats2, counts: Floats, held: float, noise: float) -> tuple[Floats, Floats]:
    """The site's mean of each score, and the variance that the noise leaves in it."""
    if held < _CLEARLY_HELD * noise:
        return np.zeros(len(scores)), np.zeros(len(scores))
    error = len(counts) * math.pow(noise / held, 2)
    trust = _SITE_VARIANCE / (_SITE_VARIANCE + error)
    mean = np.clip(trust * scores @ counts / held, scores.min(axis=1), scores.max(axis=1))
    return mean, trust**2 * error * (scores**2).mean(axis=1)
