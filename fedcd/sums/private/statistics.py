"""The exact statistics behind a private answer. Each is a sum with one bounded term a patient."""

import math
from collections.abc import Sequence

import numpy as np

from fedcd.study.arrays import Bytes2, Floats, Floats2, Ints
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.private.requests import COUNT_UNIT, SCORE_UNIT, NoisyTables

_ROWS_AT_ONCE = 4096
"""Few enough that a float holds their sum of products exactly, even at the largest bound."""
_INSIDE = 1 - 1e-9
"""Keeps a scaled row within its bound, however floats are rounded."""


def margins(codes: Bytes2, schema: Schema) -> Ints:
    sizes = [len(variable.levels) for variable in schema]
    counts = (
        np.bincount(np.minimum(column, size), minlength=size + 1)
        for column, size in zip(codes, sizes, strict=True)
    )
    return np.asarray(COUNT_UNIT * np.concatenate(list(counts)))


def tables(codes: Bytes2, request: NoisyTables) -> Ints:
    counts = []
    for family, shape in zip(request.families, request.shapes, strict=True):
        columns = codes[list(family)]
        cells = np.ravel_multi_index(tuple(columns[:, (columns != MISSING).all(axis=0)]), shape)
        counts.append(np.bincount(cells, minlength=math.prod(shape)))
    return COUNT_UNIT * np.concatenate(counts)


def products(codes: Bytes2, scores: Sequence[Floats2], bound: float) -> Ints:
    """The lower triangle of the sums of products. A missing value has a score of 0."""
    lookups = [np.pad(score, ((0, 0), (0, MISSING + 1 - score.shape[1]))) for score in scores]
    width = sum(map(len, scores))
    total = np.zeros((width, width), np.int64)
    for start in range(0, codes.shape[1], _ROWS_AT_ONCE):
        some = codes[:, start : start + _ROWS_AT_ONCE]
        rows = np.vstack([lookup[:, column] for lookup, column in zip(lookups, some, strict=True)])
        shrink = np.sqrt(bound / np.maximum(triangle_length(rows), bound))
        whole = np.trunc(rows * (shrink * _INSIDE * SCORE_UNIT))  # Towards 0, so never longer.
        total += (whole @ whole.T).astype(np.int64)
    return np.asarray(total[np.tri(width, dtype=bool)])


def triangle_length(rows: Floats2) -> Floats:
    """For each patient's column of scores, the Euclidean length of the triangle of its products."""
    squares = rows**2
    return np.asarray(np.sqrt((squares.sum(axis=0) ** 2 + (squares**2).sum(axis=0)) / 2))
