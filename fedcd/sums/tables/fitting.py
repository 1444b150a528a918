"""Count the tables of whole families, for the requests that follow a search."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from fedcd.study.arrays import Floats, Ints
from fedcd.study.schema import cardinalities
from fedcd.sums.blocks import Basis, Members, smallest_counts
from fedcd.sums.tables.analysis import Corrected
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.corrected import causes_of_missingness, weighted_counter
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.families import Weighting
from fedcd.sums.view import View

_ROWS_A_CELL = 10
"""With fewer complete rows than this for each cell, IPW gives way to aIPW, which deletes less."""


def other_folds(view: View) -> View:
    """The training rows of a held-out fold, or the reverse."""
    kind = "train" if view.sample.kind == "test" else "test"
    return replace(view, sample=view.sample.model_copy(update={"kind": kind}))


def count_families(view: View, request: Corrected) -> tuple[list[Floats], Basis]:
    """The flat weighted table of each family, and what the tables rest on."""
    counter, families = _counter(view, request), request.families
    weighting = request.correction.weighting

    def count(weigh: bool) -> tuple[list[Floats], Ints]:
        tables, rows = _count(counter, families, weighting, weigh)
        enough = np.maximum(_ROWS_A_CELL * np.array(request.cells), view.data.policy.min_rows)
        if weighting == "ipw" and (scarce := np.flatnonzero(rows < enough).tolist()):
            again, rows[scarce] = _count(counter, [families[f] for f in scarce], "aipw", weigh)
            for place, table in zip(scarce, again, strict=True):
                tables[place] = table
        return tables, rows

    @cache
    def smallest() -> Ints:
        plain, kept = count(weigh=False)
        # The rows that were deleted are a count too, as the site's size is known.
        deleted = smallest_counts(counter.codes.shape[1] - kept, 1)
        return np.minimum(smallest_counts(np.concatenate(plain), request.cells), deleted)

    tables, rows = count(weigh=True)
    sizes, members = np.array(list(map(len, families))), partial(Members.of, request.variables)
    return tables, Basis(rows, sizes, smallest=smallest, members=partial(members, families))


def _counter(view: View, request: Corrected) -> Counter:
    schema, correction = request.variables, request.correction
    if correction.weighting == "ipw":
        # One counter serves both weightings, and the default search leaves this one behind.
        correction = correction.model_copy(update={"weighting": "aipw"})
    if view.sample.kind != "test":
        return weighted_counter(view, schema, correction)
    causes = causes_of_missingness(other_folds(view), schema, correction)
    return Counter(view.codes(schema), cardinalities(schema), causes)


def _count(
    counter: Counter, families: Sequence[Sequence[int]], weighting: Weighting, weigh: bool
) -> tuple[list[Floats], Ints]:
    """Each family's table, with the child varying fastest, and the rows that it rests on."""
    # The first parent is the query's candidate. A variable alone is counted against itself.
    groups = [Group(family[-1], family[-2:0:-1], family[:1]) for family in families]
    tables: list[Floats] = []
    rows: list[int] = []
    for batch in Batch.of(counter.levels, groups).pieces():
        flat, kept = counter.count(batch, weighting, weigh)
        tables += np.split(flat, np.cumsum(batch.cells)[:-1])
        rows += kept.tolist()
    return [
        table if len(family) > 1 else table[:: counter.levels[family[0]] + 1]
        for family, table in zip(families, tables, strict=True)
    ], np.array(rows)
