"""Guess where a climb will take a variable's parents next. A wrong guess costs only bytes."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from fedcd.core.graph import members


def likely_parents(
    parents: int, additions: Sequence[int], deletions: Sequence[int], earlier: int
) -> Iterator[int]:
    """Sets of parents that may follow `parents`, the likeliest first.

    The additions and deletions are ranked by their last known gain. `earlier` holds the parents
    that the variable has had, as a long climb keeps coming back to those.
    """
    odds = {v: 1.5 * rank for rank, v in enumerate(additions, 1)}
    odds |= {v: 2.0 * rank for rank, v in enumerate(deletions, 1)}
    for v in members(earlier):
        against = 12.0 if parents >> v & 1 else 4.0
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
