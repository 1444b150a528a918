"""Guess where a climb will take a variable's parents next. A wrong guess costs only bytes."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from fedcd.study.graph import members

# The odds against each change to a set of parents. They affect speed, and never the graph.
_ADDING_BY_RANK, _DELETING_BY_RANK = 1.5, 2.0
_ADDING_AGAIN, _DELETING_AGAIN = 4.0, 12.0


def likely_parents(
    parents: int, additions: Sequence[int], deletions: Sequence[int], earlier: int
) -> Iterator[int]:
    """Sets of parents that may follow `parents`, the likeliest first.

    The additions and deletions are ranked by their last known gain. `earlier` holds the parents
    that the variable has had, as a long climb keeps coming back to those.
    """
    odds = {v: _ADDING_BY_RANK * rank for rank, v in enumerate(additions, 1)}
    odds |= {v: _DELETING_BY_RANK * rank for rank, v in enumerate(deletions, 1)}
    for v in members(earlier):
        against = _DELETING_AGAIN if parents >> v & 1 else _ADDING_AGAIN
        odds[v] = min(odds.get(v, against), against)
    ranked = sorted((against, 1 << v) for v, against in odds.items())
    # Each set of changes leads to two: with the next change added, and in place of its last.
    heap = [(against, 0, parents ^ change) for against, change in ranked[:1]]
    while heap:
        product, last, reached = heappop(heap)
        yield reached
        for against, change in ranked[last + 1 : last + 2]:
            replaced, undone = ranked[last]
            heappush(heap, (product * against, last + 1, reached ^ change))
            heappush(heap, (product * against / replaced, last + 1, reached ^ undone ^ change))
