"""Whether this site takes part in a statistic. It says 1, and its policy may turn that into 0."""

from itertools import chain

import numpy as np

from fedcd.study.arrays import Ints
from fedcd.study.schema import MISSING
from fedcd.sums.blocks import Basis, Block, CountTable, Members, Score
from fedcd.sums.tables.abstentions import Participation
from fedcd.sums.view import View


def participation(view: View, request: Participation) -> list[Block]:
    schema, families = request.variables, request.families
    present = view.data.codes(schema) != MISSING
    for place, variable in enumerate(schema):
        if variable.continuous and (cells := view.data.cells(variable.name)):
            present[place] = ~np.isnan(cells.numbers()[cells.column.index])
    bits = np.packbits(view.take(present), axis=1)
    joint = chain(
        (bits[v] & bits[v + 1 :] for v in range(len(schema))),
        (np.bitwise_and.reduce(bits[list(family)])[None] for family in families),
    )
    rows = np.concatenate([np.bitwise_count(each).sum(axis=1, dtype=np.int64) for each in joint])

    pairs, of_families = (
        np.column_stack(np.triu_indices(len(schema), 1)),
        Members.of(schema, families),
    )
    members = Members(
        of_families.names,
        np.concatenate((np.arange(len(pairs)).repeat(2), of_families.items + len(pairs))),
        np.concatenate((pairs.ravel(), of_families.variables)),
    )
    holds_each = members.totals(np.count_nonzero(bits, axis=1) == 0, len(rows)) == 0
    sizes = np.bincount(members.items, minlength=len(rows))

    def block(basis: Basis, flags: Ints) -> Block:
        return CountTable(basis, flags) if request.tables else Score(basis, lambda _rows: flags)

    no_members = Members.of(schema, [])
    whole = Basis(np.full_like(rows, present.shape[1]), 1, members=lambda: no_members)
    return [
        block(whole, holds_each.astype(np.int64)),
        block(Basis(rows, sizes, members=lambda: members), (rows > 0).astype(np.int64)),
    ]


ANSWERS = {Participation: participation}
