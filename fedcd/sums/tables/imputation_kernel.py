"""The loop that draws each row's missing cells from a product of tables, given its other cells.

The draw is exact: the missing variables are summed out one by one, and then drawn in reverse
(bucket elimination). Unlike Gibbs sampling, that cannot stall on a near-deterministic table. Only
where a row's holes are so entangled that a table would pass `BUCKET_CELLS` are they split into
random blocks, which are drawn in turn for a few sweeps.
"""

import numpy as np

from fedcd.study.arrays import Bits, Bytes2, Floats, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel

MISSING = 255
BUCKET_CELLS = 2048
SWEEPS = 4
# The columns of `about`, which has a row for each variable. From BLOCK on they are scratch.
LEVELS, RANK, FIRST_USE, LAST_USE, BLOCK, INBOX, AXIS, TABLE, MESSAGE = range(9)
# The columns of `factors`.
FIRST_VALUE, FIRST_MEMBER, LAST_MEMBER, TAKEN = range(4)
# A term is a table over variables that are being drawn. It is stored in `terms` as these three
# numbers, and then a variable and its stride for each axis.
NEXT, START, AXES, HEADER = range(4)


def _uniform(state: Bits) -> float:
    """SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) / 2.0**53


def _gather(
    variable: int,
    row: Ints,
    about: Ints2,
    uses: Ints,
    factors: Ints2,
    members: Ints2,
    terms: Ints,
    top: int,
    turn: int,
) -> int:
    """Put the variable's unused factors in its inbox, cut down to the block. Returns the new top.

    A factor that holds a variable of another block with no value yet is left out.
    """
    block = about[variable, BLOCK]
    for use in range(about[variable, FIRST_USE], about[variable, LAST_USE]):
        factor = uses[use]
        if factors[factor, TAKEN] == turn:
            continue
        factors[factor, TAKEN] = turn
        start, end, known = factors[factor, FIRST_VALUE], top + HEADER, True
        for place in range(factors[factor, FIRST_MEMBER], factors[factor, LAST_MEMBER]):
            member, stride = members[place, 0], members[place, 1]
            if about[member, BLOCK] == block:
                terms[end], terms[end + 1] = member, stride
                end += 2
            else:
                known &= row[member] != MISSING
                start += row[member] * stride
        if known:
            terms[top + NEXT], terms[top + START] = about[variable, INBOX], start
            terms[top + AXES] = (end - top - HEADER) >> 1
            about[variable, INBOX], top = top, end
    return top


def _span(variable: int, about: Ints2, terms: Ints, axes: Ints2) -> tuple[int, int]:
    """List the variables of the inbox in `axes`, its owner first. Returns how many, and cells."""
    axes[0, 0], about[variable, AXIS] = variable, 0
    count, cells, term = 1, about[variable, LEVELS], about[variable, INBOX]
    while term >= 0:
        for axis in range(terms[term + AXES]):
            member = terms[term + HEADER + 2 * axis]
            place = about[member, AXIS]
            if place >= count or axes[place, 0] != member:
                axes[count, 0], about[member, AXIS] = member, count
                count, cells = count + 1, min(cells * about[member, LEVELS], BUCKET_CELLS + 1)
        term = terms[term + NEXT]
    return count, cells


def _multiply(
    term: int,
    about: Ints2,
    terms: Ints,
    axes: Ints2,
    count: int,
    index: Ints,
    values: Floats,
    table: int,
) -> None:
    """Multiply the table at `values[table:]`, over the first `count` of `axes`, by one term."""
    for axis in range(count):
        axes[axis, 1] = 0
    for axis in range(terms[term + AXES]):
        place = term + HEADER + 2 * axis
        axes[about[terms[place], AXIS], 1] = terms[place + 1]
    index[0], size = terms[term + START], 1
    for axis in range(1, count):
        grown, stride = size * about[axes[axis, 0], LEVELS], axes[axis, 1]
        for cell in range(size, grown):
            index[np.uint64(cell)] = index[np.uint64(cell - size)] + stride
        size = grown
    levels, stride, total = about[axes[0, 0], LEVELS], axes[0, 1], 0.0
    for cell in range(size):
        source, target = index[np.uint64(cell)], table + cell * levels
        for level in range(levels):
            product = values[np.uint64(target + level)] * values[np.uint64(source + level * stride)]
            values[np.uint64(target + level)] = product
            total += product
    if total < 1e-100:
        for cell in range(table, table + size * levels):
            values[cell] = max(values[cell] * 1e100, 1e-200)


def _pass_on(
    variable: int,
    about: Ints2,
    terms: Ints,
    top: int,
    axes: Ints2,
    count: int,
    values: Floats,
    cells: int,
) -> None:
    """Sum the variable out of its table, and send the rest to the next variable that it holds."""
    levels, table = about[variable, LEVELS], about[variable, TABLE]
    about[variable, MESSAGE] = top
    terms[top + START], terms[top + AXES] = table + cells, count - 1
    if count == 1:
        return
    size, heir = 1, axes[1, 0]
    for axis in range(1, count):
        member, place = axes[axis, 0], top + HEADER + 2 * (axis - 1)
        terms[place], terms[place + 1] = member, size
        size *= about[member, LEVELS]
        if about[member, RANK] < about[heir, RANK]:
            heir = member
    terms[top + NEXT], about[heir, INBOX] = about[heir, INBOX], top
    largest = 0.0
    for cell in range(size):
        total = 0.0
        for level in range(levels):
            total += values[np.uint64(table + cell * levels + level)]
        values[np.uint64(table + cells + cell)] = total
        largest = max(largest, total)
    scale = 1 / largest
    for cell in range(table + cells, table + cells + size):
        values[np.uint64(cell)] = max(values[np.uint64(cell)] * scale, 1e-80)


def _draw(variable: int, row: Ints, about: Ints2, terms: Ints, values: Floats, state: Bits) -> None:
    """Draw a variable from its table, given those that were summed out after it."""
    levels, message, cell = about[variable, LEVELS], about[variable, MESSAGE], 0
    for axis in range(terms[message + AXES]):
        place = message + HEADER + 2 * axis
        cell += row[terms[place]] * terms[place + 1]
    first, total = about[variable, TABLE] + cell * levels, 0.0
    for level in range(levels):
        total += values[np.uint64(first + level)]
    left, drawn = total * _uniform(state), 0
    for level in range(levels - 1):
        left -= values[np.uint64(first + level)]
        drawn += left >= 0
    row[variable] = drawn


@Kernel
def fill_rows(
    rows: Bytes2,
    order: Ints,
    about: Ints2,
    uses: Ints,
    factors: Ints2,
    members: Ints2,
    values: Floats,
    first_free: int,
    state: Bits,
    terms: Ints,
    axes: Ints2,
    lists: Ints2,
    index: Ints,
) -> None:
    """Fill the holes of `rows`, a row a patient. `order` lists every variable that has any.

    `values` holds the factors' tables, and is scratch from `first_free` on, like the last four.
    """
    row, holes, block = lists[0], lists[1], lists[2]
    turn = 0
    for number in range(len(rows)):
        for variable in range(rows.shape[1]):
            row[variable] = rows[number, variable]
        missing = 0
        for place in range(len(order)):
            holes[missing] = order[place]
            missing += row[order[place]] == MISSING
        blocks, sweeps = 1, 1
        while sweeps:
            sweeps -= 1
            for place in range(missing):
                about[holes[place], BLOCK] = int(_uniform(state) * blocks) if blocks > 1 else 0
            for chosen in range(blocks):
                size = 0
                for place in range(missing):
                    about[holes[place], INBOX] = -1
                    block[size] = holes[place]
                    size += about[holes[place], BLOCK] == chosen
                turn, top, free, fits = turn + 1, 0, first_free, True
                for place in range(size):
                    variable = block[place]
                    top = _gather(variable, row, about, uses, factors, members, terms, top, turn)
                    count, cells = _span(variable, about, terms, axes)
                    if cells > BUCKET_CELLS:
                        fits = False
                        break
                    for cell in range(free, free + cells):
                        values[np.uint64(cell)] = 1.0
                    term = about[variable, INBOX]
                    while term >= 0:
                        _multiply(term, about, terms, axes, count, index, values, free)
                        term = terms[term + NEXT]
                    about[variable, TABLE] = free
                    _pass_on(variable, about, terms, top, axes, count, values, cells)
                    top, free = top + HEADER + 2 * count, free + cells + (cells >> 1)
                if not fits:
                    blocks, sweeps = 2 * blocks, SWEEPS
                    break
                for place in range(size):
                    _draw(block[size - 1 - place], row, about, terms, values, state)
        for place in range(missing):
            rows[number, holes[place]] = row[holes[place]]
            about[holes[place], BLOCK] = -1
