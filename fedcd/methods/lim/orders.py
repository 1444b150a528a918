"""The best graph over a table of scored families, by a local search over orders of the variables.

In an order, each variable takes its best family among those whose parents come before it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fedcd.core.graph import members
from fedcd.core.native import Ints, Ints2, Kernel

_RESOLUTION = 1e-3
"""Scores are rounded to this, so that rounding errors break no tie."""
_IMPOSSIBLE = -(10**15)
_SWAPS = 3


def best_order(
    table: Sequence[Mapping[int, float]],
    ranked: Sequence[Sequence[int]],
    order: Sequence[int],
    restarts: int,
    rng: np.random.Generator,
) -> list[int]:
    """An order at least as good as `order`, given each variable's scores and their `ranking`."""
    parents = [members(family) for own in ranked for family in own]
    scores = [
        round(own[f] / _RESOLUTION) for own, fs in zip(table, ranked, strict=True) for f in fs
    ]
    best = np.array(order, np.int64)
    _search(
        np.cumsum([0, *map(len, ranked)]),
        np.cumsum([0, *map(len, parents)]),
        np.array([parent for family in parents for parent in family], np.int64),
        np.array(scores, np.int64),
        rng.integers(len(order), size=(restarts, 2 * _SWAPS)),
        np.empty((3, len(order)), np.int64),
        best,
    )
    return list(best.tolist())


def ranking(scores: Mapping[int, float]) -> list[int]:
    """The sets of parents, best first, without those that one parent fewer beats."""
    rounded = {family: round(score / _RESOLUTION) for family, score in scores.items()}
    useful = [
        family
        for family, score in rounded.items()
        if all(rounded.get(family ^ 1 << p, _IMPOSSIBLE) < score for p in members(family))
    ]
    return sorted(useful, key=lambda family: (-rounded[family], family.bit_count(), family))


def _move(
    variable: int,
    families: Ints,
    bounds: Ints,
    parents: Ints,
    scores: Ints,
    order: Ints,
    places: Ints,
    own: Ints,
) -> tuple[int, bool]:
    """Move a variable to its best place. Returns the order's score, and whether it rose."""
    size, old = len(order), places[variable]
    for place in range(size):
        own[place] = _IMPOSSIBLE
    for family in range(families[variable], families[variable + 1]):
        earliest = 0
        for entry in range(bounds[family], bounds[family + 1]):
            place = places[parents[entry]]
            earliest = max(earliest, place + 1 if place < old else place)
        own[earliest] = max(own[earliest], scores[family])
    # The others' scores with the variable first, and their change as it moves past each.
    first = change = 0
    running = best = current = own[0]
    chosen = 0
    for place in range(1, size):
        other = order[place if place > old else place - 1]
        after = before = _IMPOSSIBLE
        for family in range(families[other], families[other + 1]):
            fits, uses = True, False
            for entry in range(bounds[family], bounds[family + 1]):
                if parents[entry] == variable:
                    uses = True
                elif places[parents[entry]] > places[other]:
                    fits = False
                    break
            if fits:
                after = max(after, scores[family])
                if not uses:
                    before = scores[family]
                    break
        first += after
        change += before - after
        running = max(running, own[place])
        if place == old:
            current = running + change
        if running + change > best:
            best, chosen = running + change, place
    if best == current:
        return first + best, False
    while old != chosen:
        step = 1 if chosen > old else -1
        order[old] = order[old + step]
        places[order[old]] = old
        old += step
    order[chosen], places[variable] = variable, chosen
    return first + best, True


@Kernel
def _search(
    families: Ints,
    bounds: Ints,
    parents: Ints,
    scores: Ints,
    swaps: Ints2,
    spare: Ints2,
    best: Ints,
) -> None:
    """Climb from `best`, and again after each row of `swaps` has disturbed the best so far."""
    order, places, size, top = spare[0], spare[1], len(best), 0
    for restart in range(len(swaps) + 1):
        for place in range(size):
            order[place] = best[place]
        for swap in range(1 + restart % _SWAPS if restart else 0):
            a, b = swaps[restart - 1, 2 * swap], swaps[restart - 1, 2 * swap + 1]
            order[a], order[b] = order[b], order[a]
        for place in range(size):
            places[order[place]] = place
        variable, still, score = restart % size, 0, 0
        while still < size:
            score, rose = _move(
                variable, families, bounds, parents, scores, order, places, spare[2]
            )
            variable, still = (variable + 1) % size, 0 if rose else still + 1
        if restart == 0 or score >= top:
            top = score
            for place in range(size):
                best[place] = order[place]
