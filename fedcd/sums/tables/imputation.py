"""Fill a site's holes from the shared network, times the site's own model of why they are there."""

import math
from collections.abc import Sequence

import numpy as np

from fedcd.study.arrays import Bytes2, Floats, Ints
from fedcd.study.schema import MISSING
from fedcd.sums.tables import imputation_kernel as kernel
from fedcd.sums.tables.counting import Causes

Scopes = Sequence[Sequence[int]]
"""The variables of each table. The first varies fastest."""

_PRIOR_ROWS = 2
"""So many imagined rows at the overall rate keep a rare configuration from saying too much."""


class Imputer:
    """Holds a site's rows, each with an indicator for the holes whose causes have holes too.

    That a value is missing is evidence about its causes, and using it is what corrects MNAR.
    The rows are sorted, so that their order in the file changes no draw.
    """

    def __init__(self, codes: Bytes2, levels: Ints, causes: Causes) -> None:
        self.codes = np.ascontiguousarray(codes[:, np.lexsort(codes)])
        holes = self.codes == MISSING
        self._partial = holes.any(axis=1)
        self._variables = len(levels)
        informative = {
            v: its_causes
            for v, its_causes in causes.items()
            if self._partial[list(its_causes)].any()
        }
        self._rows = np.concatenate((self.codes, holes[list(informative)].view(np.uint8))).T.copy()
        self._levels = np.concatenate((levels, np.full(len(informative), 2)))
        self._scopes: list[list[int]] = []
        self._tables: list[Floats] = []
        for place, its_causes in enumerate(informative.values()):
            scope = [len(levels) + place, *its_causes]
            if math.prod(levels[its_causes].tolist()) <= len(self._rows):
                self._scopes.append(scope)
                self._tables.append(_indicator_table(self._rows[:, scope], self._levels[scope]))

    def draw(self, families: Scopes, tables: Floats, seed: int) -> Bytes2:
        """The codes with every hole filled. `tables` holds the families' tables, end to end."""
        rows = self._rows.copy()
        # A variable with one level has nothing to draw, and so is never an axis of a table.
        rows[:, self._levels == 1] = 0
        partial = np.flatnonzero(self._partial & (self._levels[: self._variables] > 1)).tolist()
        if partial:
            values = np.concatenate((tables, *self._tables))
            _fill(rows, self._levels, partial, [*families, *self._scopes], values, seed)
        return np.ascontiguousarray(rows[:, : self._variables].T)


def _indicator_table(rows: Bytes2, levels: Ints) -> Floats:
    """The chance of a hole given its causes, from the rows that hold them all."""
    seen = rows[(rows != MISSING).all(axis=1)]
    cells = seen @ (np.cumprod(levels) // levels)
    counts = np.bincount(cells, minlength=levels.prod()).reshape(-1, 2)
    smoothed = counts + _PRIOR_ROWS * (counts.sum(axis=0) + 1) / (len(seen) + 2)
    return np.ravel(smoothed / smoothed.sum(axis=1, keepdims=True))


def _elimination_order(partial: list[int], scopes: Scopes, levels: list[int]) -> list[int]:
    """Greedily, the variable whose table would be smallest if every hole fell in one row."""
    near = {variable: {variable} for variable in partial}
    for scope in scopes:
        held = [variable for variable in scope if variable in near]
        for variable in held:
            near[variable].update(held)

    def cells(variable: int) -> int:
        return math.prod(map(levels.__getitem__, near[variable]))

    sizes, order = {variable: cells(variable) for variable in partial}, []
    while sizes:
        order.append(gone := min(sizes, key=sizes.__getitem__))
        del sizes[gone]
        for variable in (others := near[gone] - {gone}):
            near[variable] |= others
            near[variable].remove(gone)
            sizes[variable] = cells(variable)
    return order


def _fill(
    rows: Bytes2, levels: Ints, partial: list[int], scopes: Scopes, tables: Floats, seed: int
) -> None:
    sizes = levels.tolist()
    order = _elimination_order(partial, scopes, sizes)
    factors, start = [], 0
    members: list[tuple[int, int]] = []
    uses: list[list[int]] = [[] for _ in sizes]
    for factor, scope in enumerate(scopes):
        factors.append((start, len(members), len(members) + len(scope), 0))
        stride = 1
        for variable in scope:
            members.append((variable, stride))
            uses[variable].append(factor)
            stride *= sizes[variable]
        start += stride

    about = np.zeros((len(sizes), kernel.MESSAGE + 1), np.int64)
    about[:, kernel.LEVELS], about[:, kernel.BLOCK] = levels, -1
    about[order, kernel.RANK] = np.arange(len(order))
    about[:, kernel.LAST_USE] = np.cumsum([len(used_in) for used_in in uses])
    about[1:, kernel.FIRST_USE] = about[:-1, kernel.LAST_USE]
    values = np.empty(len(tables) + 2 * kernel.BUCKET_CELLS * len(order))
    values[: len(tables)] = tables
    message = kernel.HEADER + 2 * kernel.BUCKET_CELLS.bit_length()
    kernel.fill_rows(
        rows,
        np.array(order, np.int64),
        about,
        np.array([factor for used_in in uses for factor in used_in], np.int64),
        np.array(factors, np.int64),
        np.array(members, np.int64),
        values,
        len(tables),
        np.array([seed], np.uint64),
        np.empty(kernel.HEADER * len(factors) + 2 * len(members) + message * len(order), np.int64),
        np.empty((len(sizes), 2), np.int64),
        np.empty((3, len(sizes) + 1), np.int64),
        np.empty(kernel.BUCKET_CELLS, np.int64),
    )
