"""Check arcs against the rows in which both ends were really observed.

Imputed cells follow the graph that they were drawn from. They overstate its arcs and understate all
others, the more so the more is missing. The gain in score on the observed rows has neither bias.
"""

import numpy as np

from fedcd.discovery.tables.families import FamilySpace
from fedcd.discovery.tables.family_scores import Scorer
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2

LEAST_OBSERVED_GAIN = 0.5
"""An arc is in doubt if its observed gain is below this share of the penalty for an arc."""


def observed_gains(space: FamilySpace, scorer: Scorer, checked: Ints2, tables: Ints) -> Floats:
    """What the last parent of each family adds to its score, from tables on the observed rows."""
    cells = space.cells(checked)
    heads = space.split(checked)[0]
    fewer = space.cells(heads)
    # The last parent varies slowest, so a cell's place without it is a remainder.
    filled = np.flatnonzero(tables)
    ends = np.cumsum(cells)
    family = np.searchsorted(ends, filled, "right")
    places = (filled - (ends - cells)[family]) % fewer[family] + (np.cumsum(fewer) - fewer)[family]
    summed = np.bincount(places, tables[filled], fewer.sum()).astype(np.int64)
    return scorer.score(checked, tables).values - scorer.score(heads, summed).values


def corrections(
    space: FamilySpace, checked: Ints2, observed: Floats, completed: Floats, arc_penalty: float
) -> Floats2:
    """What to add for each arc, in either direction, so that the observed gain decides.

    It decides where it shows an arc that the completed rows hide, and where it shows none.
    """
    doubted = (
        (observed < LEAST_OBSERVED_GAIN * arc_penalty)
        & (completed > observed)
        & (completed > arc_penalty)
    )
    hidden = (observed > arc_penalty) & (observed > completed)
    child, parent = checked[:, 0], space.split(checked)[1]
    added = np.zeros((space.size + 1, space.size + 1))
    added[child, parent] = np.where(doubted | hidden, observed - completed, 0)
    return np.where(np.abs(added) >= np.abs(added.T), added, added.T)
