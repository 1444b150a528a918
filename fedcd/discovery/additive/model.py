"""Second moments in the form in which families are scored, with their effective sample size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedcd.discovery.additive.moments import SecondMoments, effective_rows
from fedcd.study.arrays import Floats, Floats2, Ints

LINK_VARIANCE = 0.1
"""The squared correlation that is expected of the first columns of an edge's ends."""
_COLLINEAR = 1e-5
_LEAST_UNMERGED = 5
"""A level with fewer patients gets no column of its own."""
_CLEAR_DIRECTION = 3.0
"""A variable's columns are ranked by how much they share with the other variables only if the
first shares this many times what chance would give it."""


@dataclass(frozen=True)
class AdditiveModel:
    """Each variable's columns are uncorrelated and have variance 1. The first matters most."""

    total: Floats2
    """The covariance of the columns over all rows."""
    within: Floats2
    starts: Ints
    pairs: Floats2
    """The rows that hold each pair of variables."""
    sites: int
    skews: Floats
    """For a categorical variable, the skewness of its rarest level's dummy."""
    trends: tuple[Floats, ...]
    """For each variable, the mix of its columns that rises with its value or its levels."""
    misfit_factors: Floats2 | float = 0.0
    """How many times the usual penalty each pair can gain by the model's misfit alone."""

    @classmethod
    def of(cls, moments: SecondMoments) -> Self:
        total, starts = moments.within + moments.between, moments.starts
        blocks = [slice(starts[v], starts[v + 1]) for v in range(len(moments.terms))]
        merges = [
            _merged_levels(moments.means[block] * rows, rows) if term.levels else np.eye(term.width)
            for term, block, rows in zip(
                moments.terms, blocks, moments.pairs.diagonal(), strict=True
            )
        ]
        changes = [
            _orthonormal(total[b, b], merge) for b, merge in zip(blocks, merges, strict=True)
        ]
        within = _changed(moments.within, blocks, changes)
        ends = np.cumsum([0, *(change.shape[1] for change in changes)])
        skews, trends = np.zeros(len(blocks)), []
        for v, (term, block) in enumerate(zip(moments.terms, blocks, strict=True)):
            rising = np.eye(term.width, 1)[:, 0] if term.numeric else np.array(term.levels, float)
            if term.levels:
                shares = moments.means[block] @ merges[v]
                shares = np.append(shares, 1 - shares.sum())
                rarest = shares[shares > 0].min(initial=0.5)
                skews[v] = (1 - 2 * rarest) / math.sqrt(rarest * (1 - rarest))
                changed = slice(ends[v], ends[v + 1])
                changes[v] = changes[v] @ _ranked(within, changed, moments.pairs[v].max())
            trend = rising @ total[block, block] @ changes[v]
            trends.append(trend / (np.linalg.norm(trend) or 1))
        return cls(
            total=_changed(total, blocks, changes),
            within=_changed(moments.within, blocks, changes),
            starts=ends,
            pairs=moments.pairs,
            sites=moments.sites,
            skews=skews,
            trends=tuple(trends),
        )

    @cached_property
    def widths(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def rows(self) -> float:
        """The effective sample size of a typical pair of variables."""
        counts = self.pairs[np.triu(self.pairs, 1) > 0]
        return float(
            effective_rows(
                np.array(np.median(counts if len(counts) else self.pairs.max(initial=1)))
            )
        )

    @cached_property
    def link_penalty(self) -> float:
        """What an edge must gain in log-likelihood to be as likely as its prior says."""
        return math.log1p(self.rows * LINK_VARIANCE) / 2

    @cached_property
    def penalty_factors(self) -> Floats2:
        """How many times more than usual each pair of variables can gain by chance.

        That is so where fewer rows hold the pair. It is also so for rare levels, where the
        Gaussian gain, like Pearson's statistic, overstates what a few coincidences show.
        """
        rows = np.maximum(self.pairs, 1)
        rare = 4 / 3 * np.outer(self.skews, self.skews) / np.sqrt(rows)
        np.fill_diagonal(rare, 0)
        return np.asarray(self.rows / effective_rows(rows) * (1 + rare) + self.misfit_factors)

    @cached_property
    def squared_correlations(self) -> Floats2:
        """Of the variables' first columns, within sites."""
        first = np.where(self.widths, self.starts[:-1], -1)  # A constant gets a column of zeros.
        covariance = np.pad(self.within, (0, 1))[np.ix_(first, first)]
        variances = np.maximum(covariance.diagonal(), 1e-6)
        return np.asarray(covariance**2 / np.outer(variances, variances))

    def columns(self, variables: Iterable[int]) -> list[int]:
        return [c for v in variables for c in range(self.starts[v], self.starts[v + 1])]

    def residual(self, columns: list[int], given: Iterable[int], pooled: bool = False) -> Floats2:
        """The covariance of some columns given some variables, and unless `pooled` the site."""
        moments, inputs = self.total if pooled else self.within, self.columns(given)
        rows = moments[inputs]
        slopes = np.linalg.solve(
            rows[:, inputs] + _COLLINEAR * np.eye(len(inputs)), rows[:, columns]
        )
        left = moments[columns][:, columns] - rows[:, columns].T @ slopes
        return np.asarray(left + _COLLINEAR * np.eye(len(columns)))

    def sum_by_pair(self, entries: Floats2) -> Floats2:
        """Add up a matrix over the columns to one over the variables."""
        owners = np.repeat(np.eye(len(self.widths)), self.widths, axis=1)
        return owners @ entries @ owners.T


def _merged_levels(counts: Floats, rows: float) -> Floats2:
    """The sums of dummies that join each rare level to its neighbours. The first needs no column.

    Two patients who share two rare levels would otherwise show a perfect correlation.
    """
    groups, group, patients = [], 0, 0.0
    for count in np.append(rows - counts.sum(), counts):
        groups.append(group)
        if (patients := patients + count) > _LEAST_UNMERGED - 0.5:
            group, patients = group + 1, 0.0
    last = max(group - 1, 0)  # It takes the patients who are left over.
    return np.equal.outer(np.minimum(groups[1:], last), 1 + np.arange(last)).astype(float)


def _orthonormal(covariance: Floats2, columns: Floats2) -> Floats2:
    """Gram and Schmidt's change of `columns`. A column that adds nothing is left out."""
    kept = np.zeros((len(covariance), 0))
    for column in columns.T:
        variance = column @ covariance @ column
        new = column - kept @ (kept.T @ covariance @ column)
        if (left := new @ covariance @ new) > max(_COLLINEAR * variance, 1e-8):
            kept = np.column_stack((kept, new / math.sqrt(left)))
    return kept


def _changed(covariance: Floats2, blocks: list[slice], changes: list[Floats2]) -> Floats2:
    for _ in range(2):  # The rows, and then the columns.
        parts = zip(blocks, changes, strict=True)
        covariance = np.vstack([change.T @ covariance[block] for block, change in parts]).T
    return np.ascontiguousarray(covariance)


def _ranked(within: Floats2, block: slice, rows: float) -> Floats2:
    """The rotation that puts first what a variable has in common with the others.

    For levels in a natural order this finds their trend, without being told of the order.
    """
    shared = np.delete(within[block], block, axis=1)
    if len(shared) < 2:
        return np.eye(len(shared))
    values, vectors = np.linalg.eigh(shared @ shared.T)
    by_chance = (math.sqrt(len(shared)) + math.sqrt(shared.shape[1])) ** 2 / max(rows, 1)
    return vectors[:, ::-1] if values[-1] > _CLEAR_DIRECTION * by_chance else np.eye(len(shared))
