"""Check arcs against the rows in which both ends were really observed.

Filled cells echo the graph that filled them. They overstate its arcs and understate all others,
the more so the more is missing. An arc's observed gain has neither fault.
"""

import numpy as np

from fedcd.discovery.tables.families import FamilySpace
from fedcd.discovery.tables.family_scores import Scorer
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2

DOUBT = 0.5
"""An arc is in doubt if its observed gain is below this share of the price of an arc."""


def observed_gains(space: FamilySpace, scorer: Scorer, probes: Ints2, tables: Ints) -> Floats:
    """What the last parent of each family adds to its score, from tables on the observed rows."""
    cells = space.cells(probes)
    heads = space.split(probes)[0]
    fewer = space.cells(heads)
    # The last parent varies slowest, so a cell's place without it is a remainder.
    filled = np.flatnonzero(tables)
    ends = np.cumsum(cells)
    probe = np.searchsorted(ends, filled, "right")
    places = (filled - (ends - cells)[probe]) % fewer[probe] + (np.cumsum(fewer) - fewer)[probe]
    summed = np.bincount(places, tables[filled], fewer.sum()).astype(np.int64)
    return scorer.score(probes, tables).values - scorer.score(heads, summed).values


def corrections(
    space: FamilySpace, probes: Ints2, observed: Floats, completed: Floats, price: float
) -> Floats2:
    """What to add for each arc, in either direction, so that the observed gain decides.

    It decides where it shows an arc that the completed rows hide, and where it shows none.
    """
    doubted = (observed < DOUBT * price) & (completed > observed) & (completed > price)
    hidden = (observed > price) & (observed > completed)
    child, parent = probes[:, 0], space.split(probes)[1]
    added = np.zeros((space.size + 1, space.size + 1))
    added[child, parent] = np.where(doubted | hidden, observed - completed, 0)
    return np.where(np.abs(added) >= np.abs(added.T), added, added.T)
