"""Search over orders of the variables, each of which takes its best family among those before it.

The basic move takes one variable out and puts it back anywhere, as in BOSS (Andrews et al. 2023).
Here the place is drawn at a temperature. The search heats a region of the graph, cools it again,
and keeps the result unless it is worse.
"""

import math
from typing import NamedTuple

import numpy as np

from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel

# The rows of `state`. ORDER lists the variables, PLACE is its inverse, and FAMILY holds each
# variable's best family. While one variable is moved, WITH and WITHOUT hold each other variable's
# best family if it comes after or before the moved one, and MOVED_FAMILY the moved one's at each
# place. REGION lists the variables to move, and MARK has the last trial that listed each.
ORDER, PLACE, FAMILY, WITH, WITHOUT, MOVED_FAMILY, REGION, MARK, SAVED_ORDER, SAVED_FAMILY = range(
    10
)
MOVES = 70
"""The moves of one search, for each variable."""
MANY_VARIABLES = 100
"""With more than this, a search makes less effort for each, so that the time stays in seconds."""
_COOLING = 5
"""The sweeps over a region in which its temperature falls."""


class BestOrder(NamedTuple):
    order: Ints
    chosen: Ints
    """The place of each variable's family among those that were offered."""
    regrets: Floats
    """For each family, the smallest loss in score that was seen for a graph which uses it."""


def search_orders(
    families: Ints2, scores: Floats, order: Ints, rng: np.random.Generator, slack: float
) -> BestOrder:
    """Improve on `order`, which every variable must have a family to fit.

    A row of `families` holds a child and its parents, padded with the number of variables. `slack`
    is the temperature at which the search ends: with 1 it draws a likely graph, and with 0 it takes
    the best.
    """
    size = len(order)
    moves = MOVES * size // (2 if size > MANY_VARIABLES else 1)
    ranked = np.lexsort((-scores, families[:, 0]))
    width = max(int((families[:, 1:] < size).any(axis=0).sum()), 1)
    children, parents, scores = families[ranked, 0], families[ranked, 1 : 1 + width], scores[ranked]
    flat = parents.ravel()
    uses = np.argsort(flat.astype(np.int16), kind="stable")
    state = np.zeros((SAVED_FAMILY + 1, size + 1), np.int64)
    state[ORDER, :size] = order
    regrets = np.full(len(scores), np.inf)
    order_kernel(
        children,
        np.ascontiguousarray(parents),
        scores,
        np.searchsorted(children, np.arange(size + 1)),
        uses // parents.shape[1],
        np.searchsorted(flat[uses], np.arange(size + 1)),
        state,
        np.empty(size + 1),
        np.empty(size + 1),
        rng.random(moves + (2 * _COOLING + 8) * (size + 1)),
        moves,
        slack,
        regrets,
    )
    unranked = np.empty_like(regrets)
    unranked[ranked] = regrets
    return BestOrder(state[ORDER, :size].copy(), ranked[state[FAMILY, :size]], unranked)


def _last_place(family: int, parents: Ints2, place: Ints) -> int:
    """The place of a family's last parent, or -1. The padding has that place."""
    last = -1
    for column in range(parents.shape[1]):
        last = max(last, place[np.uint64(parents[np.uint64(family), column])])
    return last


def _first_fit(start: int, end: int, before: int, parents: Ints2, place: Ints) -> int:
    for family in range(start, end):
        if _last_place(family, parents, place) < before:
            return family
    return -1


def _weigh_places(
    variable: int,
    children: Ints,
    parents: Ints2,
    scores: Floats,
    firsts: Ints,
    uses: Ints,
    first_uses: Ints,
    state: Ints2,
    totals: Floats,
) -> None:
    """Take a variable out of the order, and find the score with it at each place."""
    order, place, family = state[ORDER], state[PLACE], state[FAMILY]
    with_it, without, moved_family = state[WITH], state[WITHOUT], state[MOVED_FAMILY]
    size, old = len(order) - 1, place[variable]
    for at in range(old, size - 1):
        order[at] = order[at + 1]
        place[np.uint64(order[at])] = at
    for child in range(size):
        with_it[child] = without[child] = family[child]
    place[variable] = -1
    for use in range(first_uses[variable], first_uses[variable + 1]):
        offered = uses[np.uint64(use)]
        owner = np.uint64(children[np.uint64(offered)])
        if offered == family[owner]:
            place[variable] = size
            end = firsts[np.int64(owner) + 1]
            without[owner] = _first_fit(offered + 1, end, place[owner], parents, place)
            place[variable] = -1
        elif (
            offered < with_it[owner]
            and place[owner] < old
            and _last_place(offered, parents, place) < place[owner]
        ):
            with_it[owner] = offered
    lowest = size
    for offered in range(firsts[variable], firsts[variable + 1]):
        earliest = _last_place(offered, parents, place) + 1
        for at in range(earliest, lowest):
            moved_family[at] = offered
        lowest = min(lowest, earliest)
        if lowest == 0:
            break
    others = 0.0
    for at in range(size):
        totals[at] = others + scores[np.uint64(moved_family[at])] if at >= lowest else -math.inf
        passed = np.uint64(order[at])
        if at < size - 1 and without[passed] != with_it[passed]:
            lost = scores[with_it[passed]] - scores[without[passed]]
            others -= lost if without[passed] >= 0 else math.inf


def _put_back(
    variable: int, state: Ints2, totals: Floats, sums: Floats, temperature: float, uniform: float
) -> None:
    order, place, family = state[ORDER], state[PLACE], state[FAMILY]
    size, best = len(order) - 1, -math.inf
    for at in range(size):
        best = max(best, totals[at])
    total, weight, previous = 0.0, 0.0, math.inf
    for at in range(size):
        if totals[at] != previous:
            previous, drop = totals[at], (best - totals[at]) / temperature
            weight = math.exp(-drop) if drop < 12 else 0.0
        total += weight
        sums[at] = total
    chosen = 0
    for at in range(size - 1):
        chosen += sums[at] <= uniform * total
    for at in range(chosen):
        family[np.uint64(order[at])] = state[WITHOUT, np.uint64(order[at])]
    for step in range(size - 1 - chosen):
        moved = order[size - 2 - step]
        order[size - 1 - step], place[np.uint64(moved)] = moved, size - 1 - step
        family[np.uint64(moved)] = state[WITH, np.uint64(moved)]
    order[chosen], place[variable], family[variable] = variable, chosen, state[MOVED_FAMILY, chosen]


def _note_regrets(
    variable: int,
    parents: Ints2,
    scores: Floats,
    firsts: Ints,
    state: Ints2,
    totals: Floats,
    later: Floats,
    regrets: Floats,
) -> None:
    """Record the score that would be lost if a move of this variable brought each family in."""
    size, best = state.shape[1] - 1, -math.inf
    for at in range(size - 1):
        best = max(best, totals[at])
        later[at] = best
    best = max(best, totals[size - 1])
    for at in range(size - 1):
        gained = state[WITH, state[ORDER, at]]
        regrets[gained] = min(regrets[gained], best - later[at])
    others = after = -math.inf
    for step in range(size):
        at = size - 1 - step
        if totals[at] > -math.inf:
            others, after = (
                max(others, totals[at] - scores[state[MOVED_FAMILY, at]]),
                max(after, totals[at]),
            )
        later[at] = others
        left = state[WITHOUT, state[ORDER, at - 1]] if at else -1
        if left >= 0:
            regrets[left] = min(regrets[left], best - after)
    for family in range(firsts[variable], firsts[variable + 1]):
        reached = scores[family] + later[_last_place(family, parents, state[PLACE]) + 1]
        regrets[family] = min(regrets[family], best - reached)


def _grow_region(centre: int, wanted: int, parents: Ints2, state: Ints2, trial: int) -> int:
    """List about `wanted` variables nearest to `centre` in the graph. Returns how many."""
    region, mark, family = state[REGION], state[MARK], state[FAMILY]
    size = len(region) - 1
    region[0], mark[centre], mark[size] = centre, trial, trial
    count, done = 1, 0
    while done < count < wanted:
        for child in range(size):
            for column in range(parents.shape[1]):
                parent = parents[family[child], column]
                if parent == size:
                    break
                other = parent if child == region[done] else child
                if (child == region[done] or parent == region[done]) and mark[other] != trial:
                    region[count], mark[other] = other, trial
                    count += 1
        done += 1
    return count


def _total(scores: Floats, state: Ints2) -> float:
    total = 0.0
    for variable in range(state.shape[1] - 1):
        total += scores[state[FAMILY, variable]]
    return total


@Kernel
def order_kernel(
    children: Ints,
    parents: Ints2,
    scores: Floats,
    firsts: Ints,
    uses: Ints,
    first_uses: Ints,
    state: Ints2,
    totals: Floats,
    sums: Floats,
    uniforms: Floats,
    moves: int,
    slack: float,
    regrets: Floats,
) -> None:
    """The families are sorted by child and then best first. `uses` lists them by parent."""
    order, place, family = state[ORDER], state[PLACE], state[FAMILY]
    size = len(order) - 1
    place[size] = -1
    for at in range(size):
        place[order[at]] = at
    for child in range(size):
        family[child] = _first_fit(firsts[child], firsts[child + 1], place[child], parents, place)

    used = trial = 0
    last = False
    while not last:
        last, trial = used >= moves, trial + 1
        if last or trial % 8 == 1:  # Let all settle, which also shuffles the unrelated ones.
            count, hottest, sweeps = size, 0.0, 3 if last else 1
            for at in range(size):
                state[REGION, at] = order[at]
        else:
            wanted = int(2 * 16 ** uniforms[used + 1])
            count = _grow_region(int(uniforms[used] * size), wanted, parents, state, trial)
            hottest, sweeps = 3 * 100 ** uniforms[used + 2], _COOLING + 2
            used += 3
        before = _total(scores, state)
        for at in range(size):
            state[SAVED_ORDER, at], state[SAVED_FAMILY, at] = order[at], family[at]
        for sweep in range(sweeps):
            cold = hottest == 0 or sweep >= _COOLING
            temperature = max(slack, 1e-3) if cold else hottest ** (1 - sweep / _COOLING)
            for at in range(count):
                variable = state[REGION, at]
                _weigh_places(
                    variable, children, parents, scores, firsts, uses, first_uses, state, totals
                )
                if last:
                    _note_regrets(variable, parents, scores, firsts, state, totals, sums, regrets)
                _put_back(variable, state, totals, sums, temperature, uniforms[used])
                used += 1
        if hottest and _total(scores, state) < before - slack - 1e-6:
            for at in range(size):
                order[at], family[at] = state[SAVED_ORDER, at], state[SAVED_FAMILY, at]
                place[order[at]] = at
