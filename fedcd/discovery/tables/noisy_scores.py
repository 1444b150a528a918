"""Score families from tables that have noise in them.

Each table has noise of its own, which moves its score by more than an arc is penalised. So the
scores of two tables are never compared. What a parent adds is measured within one table, against
that same table summed over the parent, and a family's score is built up from such gains.
"""

import numpy as np

from fedcd.discovery.tables.families import FamilySpace
from fedcd.discovery.tables.family_scores import Scorer
from fedcd.study.arrays import Floats, Ints, Ints2


def with_smaller_families(space: FamilySpace, families: Ints2) -> Ints2:
    """The families, followed by those that it takes for each to have one with a parent fewer."""
    while (alone := (space.subsets(families) < 0).all(axis=1) & (space.counts(families) > 0)).any():
        families = np.concatenate((families, space.distinct(space.split(families[alone])[0])))
    return families


def chained_scores(
    space: FamilySpace, scorer: Scorer, families: Ints2, tables: Ints, values: Floats
) -> Floats:
    """Each score, less that of the child alone. It is the mean over the ways to it.

    `values` are the scores of the tables as they are.
    """
    smaller, counts = space.subsets(families), space.counts(families)
    cells = space.cells(families)
    gains = np.full(smaller.shape, np.nan)
    for column in range(counts.max()):
        known = smaller[:, column] >= 0
        chosen = families[known], tables[np.repeat(known, cells)]
        gains[known, column] = values[known] - _without(space, scorer, *chosen, 1 + column)
    scores = np.zeros(len(families))
    for count in range(1, counts.max() + 1):
        alike = counts == count
        scores[alike] = np.nanmean(scores[smaller[alike]] + gains[alike], axis=1)
    return scores


def _without(
    space: FamilySpace, scorer: Scorer, families: Ints2, tables: Ints, column: int
) -> Floats:
    """The score of each table once it is summed over the parent in one column."""
    if not len(families):
        return np.zeros(0)
    rest = np.column_stack((np.delete(families, column, 1), np.full(len(families), space.size)))
    cells, fewer = space.cells(families), space.cells(rest)
    filled, ends = np.flatnonzero(tables), np.cumsum(cells)
    family = np.searchsorted(ends, filled, "right")
    stride = space.cells(families[:, :column])[family]
    slower, faster = np.divmod(filled - (ends - cells)[family], stride)
    places = faster + slower // space.levels[families[family, column]] * stride
    summed = np.bincount(places + (np.cumsum(fewer) - fewer)[family], tables[filled], fewer.sum())
    return scorer.score(rest, summed.astype(np.int64)).values
