"""The loops that sample graphs with hidden common causes, a few variables at a time."""

import math

from fedcd.discovery.additive.scores import (
    AS_PARENT,
    COUNT,
    FIRST,
    IMPOSSIBLE,
    KEY,
    PARTNERS,
    VISIT,
    Arrays,
    family_score,
    hidden_gain,
    log_sum,
)
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel

# The layers of `tallies`: the summed chances of an arc and of a hidden cause, and the visits.
ARC, HIDDEN, VISITS = range(3)
PAIRED = 2
"""An entry of `closed` is 1 if knowledge decides that arc, and this much more for partners."""
# A choice of arcs among three variables is a number. Its bit 2 * i + k gives the i-th variable as a
# parent the one that comes k + 1 places after it. The first two can also choose a hidden cause.
_HIDDEN_CAUSE, _BACKWARD, _FORWARD = 64, 1, 8
_HOPELESS = 12.0
"""A choice that is this much less likely than another, in logarithms, is never drawn."""


def _toggle(a: Arrays, child: int, parent: int) -> None:
    """Add or remove a parent. They stay in rising order, as a score depends a little on theirs."""
    row, place = a.graph[child], FIRST
    row[KEY] ^= a.codes[AS_PARENT, parent]
    while place < FIRST + row[COUNT] and row[place] < parent:
        place += 1
    if place < FIRST + row[COUNT] and row[place] == parent:
        row[COUNT] -= 1
        for later in range(place, FIRST + row[COUNT]):
            row[later] = row[later + 1]
        return
    row[COUNT] += 1
    for later in range(place, FIRST + row[COUNT]):
        row[later], parent = parent, row[later]


def _toggle_arcs(a: Arrays, trio: Ints, choice: int) -> None:
    for bit in range(6):
        if choice >> bit & 1:
            _toggle(a, trio[bit // 2], trio[(bit // 2 + 1 + bit % 2) % 3])


def _ancestry(a: Arrays, trio: Ints, size: int, visit: int, stack: Ints) -> int:
    """Which of the variables are ancestors of which, as a choice of arcs."""
    graph, ancestors = a.graph, 0
    for place in range(size):
        stack[0], pending = trio[place], 1
        while pending:
            pending -= 1
            row = graph[stack[pending]]
            for parent in row[FIRST : FIRST + row[COUNT]]:
                if graph[parent, VISIT] != visit + place:
                    graph[parent, VISIT], stack[pending] = visit + place, parent
                    pending += 1
        for step in range(2):
            other = (place + 1 + step) % 3
            if other < size and graph[trio[other], VISIT] == visit + place:
                ancestors |= 1 << (2 * place + step)
    return ancestors


def _cyclic(choice: int) -> bool:
    two = choice & 9 == 9 or choice & 36 == 36 or choice & 18 == 18
    return two or choice & 21 == 21 or choice & 42 == 42


def _remove_arcs(a: Arrays, trio: Ints, size: int, closed: Ints2) -> tuple[int, int]:
    """Take out the arcs that a move may change. Returns those, and the arcs it may not add."""
    current = banned = 0
    for bit in range(6):
        child, parent = trio[bit // 2], trio[(bit // 2 + 1 + bit % 2) % 3]
        if closed[parent, child] or (size == 2 and not (_BACKWARD | _FORWARD) >> bit & 1):
            banned |= 1 << bit
            continue
        for place in range(FIRST, FIRST + a.graph[child, COUNT]):
            if a.graph[child, place] == parent:
                current |= 1 << bit
    _toggle_arcs(a, trio, current)
    return current, banned


def _pair_up(a: Arrays, closed: Ints2, one: int, other: int, change: int) -> None:
    closed[one, other] += change * PAIRED
    closed[other, one] += change * PAIRED
    a.graph[one, PARTNERS] += change
    a.graph[other, PARTNERS] += change


def _list_partners(a: Arrays, trio: Ints, size: int, closed: Ints2, pairs: Ints) -> int:
    """List the first two variables, and then each pair of partners. Returns how many of those."""
    pairs[0], pairs[1], count = trio[0], trio[1], 0
    for place in range(size):
        for partner in range(len(closed) if a.graph[trio[place], PARTNERS] else 0):
            listed = (place > 0 and partner == trio[0]) or (place > 1 and partner == trio[1])
            if closed[trio[place], partner] >= PAIRED and not listed:
                count += 1
                pairs[2 * count], pairs[2 * count + 1] = trio[place], partner
    return count


def _tally(tallies: Floats2, values: Floats, one: int, other: int) -> None:
    count, either = tallies.shape[1], log_sum(values[_FORWARD], values[_BACKWARD])
    total = log_sum(either, log_sum(values[0], values[_HIDDEN_CAUSE]))
    tallies[ARC * count + one, other] += math.exp(values[_FORWARD] - total)
    tallies[ARC * count + other, one] += math.exp(values[_BACKWARD] - total)
    tallies[HIDDEN * count + one, other] += math.exp(values[_HIDDEN_CAUSE] - total)
    tallies[VISITS * count + one, other] += 1


@Kernel
def sample_graphs(
    moments: Floats2,
    starts: Ints,
    penalty_factors: Floats2,
    constants: Floats,
    codes: Ints2,
    graph: Ints2,
    cache: Ints2,
    scores: Floats,
    columns: Ints,
    work: Floats2,
    slopes: Floats2,
    closed: Ints2,
    arc_log_odds: Floats2,
    may_hide: Ints2,
    hidden_odds: Floats,
    trios: Ints2,
    uniforms: Floats,
    temperature: float,
    sharpness: float,
    options: Floats2,
    stack: Ints,
    tallies: Floats2,
    trace: Floats,
) -> None:
    """For each row of `trios`, draw the arcs among its variables given the rest of the graph.

    A row whose last two variables are the same stands for a pair, which may also become partners,
    and whose chances are added to `tallies`. No move changes an arc that is `closed`.
    `arc_log_odds` holds each arc's prior log-odds, and `hidden_odds` those of one more hidden
    cause, by how many there are. `temperature` divides the scores, and `sharpness` multiplies
    scores and priors alike. `trace` gets the change in the log posterior at each move.
    """
    a = Arrays(
        moments,
        starts,
        penalty_factors,
        constants,
        codes,
        graph,
        cache,
        scores,
        columns,
        work,
        slopes,
    )
    families, values, weights = options[0], options[1], options[2]
    ends = 0
    for variable in range(len(graph)):
        graph[variable, VISIT] = -1
        ends += graph[variable, PARTNERS]
    for move in range(len(trios)):
        trio = trios[move]
        one, other, size = trio[0], trio[1], 2 if trio[1] == trio[2] else 3
        were_partners = size == 2 and closed[one, other] >= PAIRED
        _pair_up(a, closed, one, other, -were_partners)
        ends -= 2 * were_partners
        current, banned = _remove_arcs(a, trio, size, closed)
        current += _HIDDEN_CAUSE * were_partners
        ancestry = _ancestry(a, trio, size, 3 * move, stack)

        for option in range(12):  # Each variable with each choice of the two others as parents.
            place = option // 4
            child, choice = trio[place], option % 4 << 2 * place
            families[option] = IMPOSSIBLE if choice & banned else 0.0
            if place < size and not choice & banned:
                _toggle_arcs(a, trio, choice)
                families[option] = family_score(a, child, -1) / temperature
                _toggle_arcs(a, trio, choice)
                families[option] += arc_log_odds[trio[(place + 1) % 3], child] * (option & 1)
                families[option] += arc_log_odds[trio[(place + 2) % 3], child] * (option >> 1 & 1)

        top, paired = IMPOSSIBLE, _list_partners(a, trio, size, closed, stack)
        for choice in range(_HIDDEN_CAUSE + 1):
            value = families[choice & 3] + families[4 + (choice >> 2 & 3)]
            value += families[8 + (choice >> 4 & 3)]
            hidden = choice == _HIDDEN_CAUSE
            if hidden:
                linked = max(values[_FORWARD], values[_BACKWARD]) > top - _HOPELESS / 2
                plausible = linked or were_partners or banned == _HIDDEN_CAUSE - 1
                allowed = size == 2 and may_hide[one, other] and plausible
                value += hidden_odds[ends // 2] if allowed else IMPOSSIBLE
            if value < IMPOSSIBLE / 1e3 or _cyclic(choice | ancestry):
                value = IMPOSSIBLE
            elif paired or hidden:
                _toggle_arcs(a, trio, choice)
                for pair in range(0 if hidden else 1, 1 + paired):
                    value += hidden_gain(a, stack[2 * pair], stack[2 * pair + 1])
                _toggle_arcs(a, trio, choice)
            values[choice] = value
            top = top if hidden and paired else max(top, value)
        if size == 2:
            _tally(tallies, values, one, other)
        if paired:  # A second partner is tallied but never drawn. So it still casts its doubt.
            values[_HIDDEN_CAUSE] = IMPOSSIBLE

        total, passed, chosen = 0.0, 0.0, current
        for choice in range(_HIDDEN_CAUSE + 1):
            gap = (values[choice] - top) * sharpness
            weights[choice] = math.exp(gap) if gap > -_HOPELESS else 0.0
            total += weights[choice]
        for choice in range(_HIDDEN_CAUSE + 1):
            if weights[choice] and passed <= uniforms[move] * total:
                chosen = choice
            passed += weights[choice]
        trace[move] = values[chosen] - values[current]
        _toggle_arcs(a, trio, chosen)
        _pair_up(a, closed, one, other, chosen == _HIDDEN_CAUSE)
        ends += 2 * (chosen == _HIDDEN_CAUSE)
