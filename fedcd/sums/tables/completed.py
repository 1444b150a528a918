"""The queries of structural EM: count tables over rows that a site has completed itself."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.arrays import Ints
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_TABLE_CELLS
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.text import counted
from fedcd.sums.blocks import (
    Block,
    CompletedTable,
    CountTable,
    Members,
    RowsBehind,
    smallest_counts,
)
from fedcd.sums.fields import Fields
from fedcd.sums.noise import NO_AXIS, Names, cell_names, level_names, noisy_counts
from fedcd.sums.request import Request
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.corrected import causes_of_missingness
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.imputation import Imputer
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.view import View
from fedcd.sums.wire import Vector, from_fixed, whole_to_fixed

MAX_WEIGHT = 2**30
"""A probability of 1, in the fixed point of the wire."""


def column_levels(levels: Ints) -> Ints:
    """The levels of the columns that a query can name.

    With n variables, column v is variable v with its holes filled, column n + v is the same
    variable as it was observed, and column 2n is constant. A table counts the rows that have no
    hole in its columns.
    """
    return np.concatenate((levels, levels, [1]))


class CompletedTables(Request):
    """A site fills its holes with one draw from a network, and answers with whole counts.

    The draw depends on the request and the site's rows alone. The filled rows stay at the site.
    """

    fewer_counts = "choose fed-hc-aipw with the mixture GS, GW or LW"

    variables: Schema
    correction: Correction
    """How the site learns its causes of missingness. With "pairwise" it assumes none."""
    seed: int = Field(ge=0, lt=2**63)
    parent_counts: Vector
    parents: Vector
    """The parents of each variable in the network, end to end."""
    weights: Vector
    """Its conditional tables, end to end. The child varies fastest, then the first parent."""
    groups: Vector
    members: Vector

    @cached_property
    def batch(self) -> Batch:
        levels = column_levels(cardinalities(self.variables))
        return Batch(levels, self.groups.reshape(-1, 4), self.members)

    @cached_property
    def families(self) -> list[list[int]]:
        """Each variable of the network, followed by its parents."""
        parents, ends = self.parents.tolist(), np.cumsum(self.parent_counts).tolist()
        spans = zip([0, *ends], ends, strict=False)
        return [[child, *parents[start:end]] for child, (start, end) in enumerate(spans)]

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        self.batch.check()
        if self.batch.cells.sum() > MAX_BATCH_CELLS or self.batch.groups[:, 1].any():
            raise ValueError("batch too large, or a deletion set in it")
        return self

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        levels, counts = cardinalities(self.variables).tolist(), self.parent_counts
        size = len(levels)
        if len(counts) != size or not 0 <= counts.min() <= counts.max() < size:
            raise ValueError("wrong numbers of parents")
        if counts.sum() != len(self.parents) or ((self.parents < 0) | (self.parents >= size)).any():
            raise ValueError("unknown parent")
        total = 0
        for family in self.families:
            cells = math.prod(levels[variable] for variable in family)
            if cells > MAX_TABLE_CELLS or len(set(family)) < len(family):
                raise ValueError("table too large, or a variable twice in it")
            total += cells
        if total != len(self.weights):
            raise ValueError("the tables do not fit the network")
        if not 1 <= self.weights.min() <= self.weights.max() <= MAX_WEIGHT:
            raise ValueError("a weight is out of range")
        return self

    def fields(self) -> Fields:
        return {"tables": noisy_counts(int(self.batch.cells.sum()), whole=True)}

    def summary(self) -> str:
        return f"{counted(len(self.batch), 'table')} of completed rows"

    def compute(self, view: View) -> Mapping[str, Block]:
        """Tables in which each row counts once, whether it was observed or filled."""
        batch, counter, size = self.batch, self._counter(view), len(self.variables)
        # A query about one variable has the constant column as its candidate. A filled cell also
        # depends on the families of the network that it was drawn from.
        queried = np.repeat(batch.groups[:, 0], batch.groups[:, 2]) + 1 + (batch.shapes[:, 0] > 1)
        variables = np.maximum(queried, self.parent_counts.max() + 1)

        def members() -> Members:
            """Every site adds its filled rows, so only an observed column can leave one out."""
            query, column = batch.variables_of_queries()
            observed = (column >= size) & (column < 2 * size)
            return Members(self.names(), query[observed], column[observed] - size)

        def count(queries: Batch) -> tuple[RowsBehind, Ints, Ints]:
            tables, rows = counter.count(queries)
            smallest = partial(smallest_counts, tables, batch.cells)
            basis = RowsBehind(rows, variables, 0, smallest, members)
            return basis, whole_to_fixed(tables), batch.cells

        def observed_part() -> CountTable:
            columns = np.where(batch.variables < size, batch.variables + size, batch.variables)
            return CountTable(*count(Batch(batch.levels, batch.groups, columns)))

        def names() -> Names:
            return cell_names([*map(level_names, self.variables * 2), NO_AXIS], batch.axes())

        return {"tables": CompletedTable(*count(batch), cell_names=names, observed=observed_part)}

    def _counter(self, view: View) -> Counter:
        """A counter over the columns that `column_levels` describes."""
        schema, correction = self.variables, self.correction

        def make_imputer() -> Imputer:
            causes = causes_of_missingness(view, schema, correction)
            return Imputer(view.codes(schema), cardinalities(schema), causes)

        imputer = view.data.keep("imputer", (view.sample, schema, correction), make_imputer)
        seed = int(view.rng("imputation", self.seed).integers(2**63))
        completed = imputer.draw(self.families, from_fixed(self.weights), seed)
        constant = np.zeros((1, completed.shape[1]), np.uint8)
        return Counter(np.concatenate((completed, imputer.codes, constant)), self.batch.levels)
