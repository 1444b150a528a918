"""Conditional tables from noisy counts. Where noise swamps a cell, the correlations fill it in."""

from collections.abc import Sequence

import numpy as np

from fedcd.discovery.private.moments import NoisyCovariances
from fedcd.model.privacy import NoisyTable
from fedcd.model.sections import ConditionalTable
from fedcd.study.arrays import Floats
from fedcd.sums.tables.smoothing import probabilities, shares

_MISFIT = 0.3
"""The relative error that is expected of a count which the correlations predict."""
_LEAST_RATIO = 0.05
"""A straight line can predict a negative share. None falls below this part of its usual one."""
_RIDGE = 0.02


def fitted_table(
    covariances: NoisyCovariances, family: Sequence[int], noisy: NoisyTable | None
) -> ConditionalTable:
    """Its counts are effective ones, so that the intervals of a query allow for the noise."""
    joint, among = _predicted(covariances, family), np.ix_(family, family)
    if noisy is None:
        # Nothing measured this table, so no line is surer than the prediction's misfit allows.
        counts = joint * covariances.effective_rows[among].min()
        rows = counts.sum()
        if len(family) > 1:
            counts /= 1 + counts.sum(axis=-1, keepdims=True) * _MISFIT**2 / counts.shape[-1]
    else:
        counted, variance = np.reshape(noisy.counts, joint.shape), noisy.noise**2
        rows = float(np.clip(counted.sum(), 0, covariances.pairs[among].min()))
        expected = rows * joint
        prior_variance = expected + (_MISFIT * expected) ** 2
        counts = np.maximum(
            expected + (counted - expected) * prior_variance / (prior_variance + variance), 0
        )
        lines = counts.sum(axis=-1, keepdims=True)
        counts *= lines / (lines + variance * counts.shape[-1])
    levels = counts.shape[-1]
    return ConditionalTable(
        parents=[covariances.schema[parent].name for parent in family[:-1]],
        rows=round(rows),
        probabilities=probabilities(counts).reshape(-1, levels).tolist(),
        counts=counts.reshape(-1, levels).round(3).tolist(),
    )


def _predicted(covariances: NoisyCovariances, family: Sequence[int]) -> Floats:
    """The joint shares, if each variable's scores are linear in those of the ones before it."""
    joint, earlier = np.ones(()), np.zeros(0, np.int64)
    for place, v in enumerate(family):
        columns, correlations = np.flatnonzero(covariances.owners == v), covariances.correlations
        inputs = correlations[np.ix_(earlier, earlier)] + _RIDGE * np.eye(len(earlier))
        slopes = (
            np.linalg.solve(inputs, correlations[np.ix_(earlier, columns)]) @ covariances.scores[v]
        )
        ratio = np.ones(len(covariances.shares[v]))
        for before in family[:place]:
            ratio = (
                ratio[..., None, :]
                + covariances.scores[before].T @ slopes[covariances.owners[earlier] == before]
            )
        joint = joint[..., None] * shares(covariances.shares[v] * np.maximum(ratio, _LEAST_RATIO))
        earlier = np.append(earlier, columns)
    return joint
