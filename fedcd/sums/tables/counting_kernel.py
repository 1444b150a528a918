"""The loop that counts a whole batch of queries.

Small unweighted tables are counted 64 rows at a time, by intersecting bit sets. The others take
one pass over the rows that are kept. Either way, what the queries of a group share is built once.
"""

import numpy as np

from fedcd.study.arrays import Bits, Bits2, Bytes2, CellNumbers, Floats, Floats2, Ints, Ints2
from fedcd.sums.compiler.kernel import Kernel, popcount

# Beyond these sizes, a pass over the rows is faster than a bit set for each cell.
BIT_FAMILY_CELLS = 96
BIT_TABLE_CELLS = 320
# The columns of `about`, which has a row for each variable: its number of levels, its first row in
# `level_bits`, whether it has holes, its row in `factors` or -1, and its span of `causes`.
LEVELS, FIRST_LEVEL, PARTIAL, FACTOR, FIRST_CAUSE, LAST_CAUSE = range(6)


def _require(variable: int, about: Ints2, required: Ints, size: int) -> int:
    """Add a variable to those that a row must hold, unless it is among them or has no holes."""
    if not about[variable, PARTIAL]:
        return size
    for place in range(size):
        if required[place] == variable:
            return size
    required[size] = variable
    return size + 1


def _add_causes(about: Ints2, causes: Ints, required: Ints, size: int) -> int:
    """Require the causes of missingness of the required variables too, and their causes in turn."""
    place = 0
    while place < size:
        variable = required[place]
        for cause in range(about[variable, FIRST_CAUSE], about[variable, LAST_CAUSE]):
            size = _require(causes[cause], about, required, size)
        place += 1
    return size


def _family_bits(family: Ints, about: Ints2, level_bits: Bits2, cell_bits: Bits2) -> None:
    """The rows of each cell of the family's table. The first variable varies fastest."""
    cells = 1
    for word in range(cell_bits.shape[1]):
        cell_bits[0, word] = ~np.uint64(0)
    for place in range(len(family)):
        levels, first = about[family[place], LEVELS], about[family[place], FIRST_LEVEL]
        for step in range(levels):
            level = levels - 1 - step  # Level 0 comes last, as it overwrites what the others read.
            row_bits = level_bits[first + level]
            for cell in range(cells):
                source, target = cell_bits[cell], cell_bits[level * cells + cell]
                for word in range(len(row_bits)):
                    target[word] = source[word] & row_bits[word]
        cells *= levels


def _family_cells(family: Ints, about: Ints2, codes: Bytes2, cell_of: CellNumbers) -> None:
    """Each row's cell in the family's table. It is meaningless in rows with a hole."""
    stride = 1
    for row in range(len(cell_of)):
        cell_of[row] = 0
    for place in range(len(family)):
        column = codes[family[place]]
        for row in range(len(cell_of)):
            cell_of[row] += column[row] * stride
        stride *= about[family[place], LEVELS]


def _count_bits(
    candidate_bits: Bits2, cell_bits: Bits2, kept: Bits, both: Bits, table: Floats
) -> None:
    for level in range(len(candidate_bits)):
        row_bits = candidate_bits[level]
        for word in range(len(kept)):
            both[word] = row_bits[word] & kept[word]
        for cell in range(len(cell_bits)):
            rows, count = cell_bits[cell], 0
            for word in range(len(kept)):
                count += popcount(rows[word] & both[word])
            table[level * len(cell_bits) + cell] = count


@Kernel
def count_batch(
    codes: Bytes2,
    level_bits: Bits2,
    observed: Bits2,
    about: Ints2,
    causes: Ints,
    factors: Floats2,
    deletes_for_causes: int,
    weighs: int,
    groups: Ints2,
    variables: Ints,
    cell_bits: Bits2,
    cell_of: CellNumbers,
    row_sets: Bits2,
    lists: Ints2,
    tables: Floats,
    rows: Ints,
) -> None:
    """Fill `tables` and `rows`, which start at zero. The four arrays before them are scratch.

    `deletes_for_causes` and `weighs` are those of a `WeightingRule`. Each weighted table is scaled
    so that it adds up to the number of rows that were kept.
    """
    kept, both, required, weighted = row_sets[0], row_sets[1], lists[0], lists[1]
    start = query = offset = 0
    for group in range(len(groups)):
        family_end = start + 1 + groups[group, 0]
        also_end = family_end + groups[group, 1]
        family = variables[start:family_end]
        cells, shared = 1, 0
        for place in range(len(family)):
            cells *= about[family[place], LEVELS]
        for place in range(start, also_end):
            shared = _require(variables[place], about, required, shared)
        start = also_end + groups[group, 2]
        has_bits = has_cells = False

        for place in range(also_end, start):
            candidate = variables[place]
            levels, first = about[candidate, LEVELS], about[candidate, FIRST_LEVEL]
            table = tables[offset : offset + levels * cells]
            size = _require(candidate, about, required, shared)
            with_causes = size
            if deletes_for_causes or weighs:
                with_causes = _add_causes(about, causes, required, size)
            if deletes_for_causes:
                size = with_causes
            weights = 0
            if weighs and with_causes == size:  # Every row that is kept holds all the causes.
                for item in range(size):
                    if about[required[item], FACTOR] >= 0:
                        weighted[weights] = about[required[item], FACTOR]
                        weights += 1

            row_bits = observed[candidate]
            for word in range(len(kept)):
                kept[word] = row_bits[word]
            for item in range(size):
                row_bits = observed[required[item]]
                for word in range(len(kept)):
                    kept[word] &= row_bits[word]
            count = 0
            for word in range(len(kept)):
                count += popcount(kept[word])
            rows[query] = count
            query += 1
            offset += len(table)
            if count == 0:
                continue

            if not weights and cells <= BIT_FAMILY_CELLS and len(table) <= BIT_TABLE_CELLS:
                if not has_bits:
                    _family_bits(family, about, level_bits, cell_bits)
                    has_bits = True
                _count_bits(
                    level_bits[first : first + levels], cell_bits[:cells], kept, both, table
                )
                continue

            if not has_cells:
                _family_cells(family, about, codes, cell_of)
                has_cells = True
            column, total = codes[candidate], 0.0
            for word in range(len(kept)):
                bits = kept[word]
                while bits:
                    below = bits - np.uint64(1)
                    row = np.uint64(64 * word + popcount(below & ~bits))
                    bits &= below
                    weight = 1.0
                    for item in range(weights):
                        weight *= factors[np.uint64(weighted[item]), row]
                    table[np.uint64(column[row] * cells + cell_of[row])] += weight
                    total += weight
            for cell in range(len(table)):
                table[cell] *= count / total


@Kernel
def index_rows(codes: Bytes2, levels: Ints, first: Ints, by_level: Bits2, observed: Bits2) -> None:
    """Set the bits of the rows that hold each level, and of those that hold each variable."""
    for variable in range(len(codes)):
        column = codes[variable]
        for row in range(len(column)):
            if column[row] < levels[variable]:
                bit = np.uint64(1) << np.uint64(row & 63)
                by_level[first[variable] + column[row], row >> 6] |= bit
                observed[variable, row >> 6] |= bit
