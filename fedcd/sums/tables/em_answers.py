"""Answers to the queries of structural EM. The completed rows never leave this module."""

from functools import partial

import numpy as np

from fedcd.study.arrays import Ints
from fedcd.study.schema import cardinalities
from fedcd.sums.blocks import Basis, Block, CompletedTable, CountTable, Members, smallest_counts
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.corrected import causes_of_missingness
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.em import CompletedTables
from fedcd.sums.tables.imputation import Imputer
from fedcd.sums.view import View
from fedcd.sums.wire import from_fixed


def completed_tables(view: View, request: CompletedTables) -> list[Block]:
    """Tables in which each row counts once, whether it was observed or filled."""
    batch, counter = request.batch, _counter(view, request)
    # A query about one variable has the constant column as its candidate. A filled cell also
    # depends on the families of the network that it was drawn from.
    queried = np.repeat(batch.groups[:, 0], batch.groups[:, 2]) + 1 + (batch.shapes[:, 0] > 1)
    variables = np.maximum(queried, request.parent_counts.max() + 1)

    def members() -> Members:
        """Every site adds its filled rows, so only a column as it was observed can leave it out."""
        size, (query, column) = len(request.variables), batch.variables_of_queries()
        seen = (column >= size) & (column < 2 * size)
        return Members([v.name for v in request.variables], query[seen], column[seen] - size)

    def count(queries: Batch) -> tuple[Basis, Ints, Ints]:
        tables, rows = counter.count(queries)
        smallest = partial(smallest_counts, tables, batch.cells)
        return Basis(rows, variables, 0, smallest, members), tables.astype(np.int64), batch.cells

    return [CompletedTable(*count(batch), observed=lambda: CountTable(*count(_as_observed(batch))))]


def _as_observed(batch: Batch) -> Batch:
    size, columns = len(batch.levels) // 2, batch.variables
    return Batch(batch.levels, batch.groups, np.where(columns < size, columns + size, columns))


def _counter(view: View, request: CompletedTables) -> Counter:
    """A counter over the columns that `column_levels` describes."""
    imputer = _imputer(view, request)
    seed = int(view.rng("imputation", request.seed).integers(2**63))
    completed = imputer.draw(request.families, from_fixed(request.weights), seed)
    constant = np.zeros((1, completed.shape[1]), np.uint8)
    return Counter(np.concatenate((completed, imputer.codes, constant)), request.batch.levels)


def _imputer(view: View, request: CompletedTables) -> Imputer:
    schema, correction = request.variables, request.correction

    def make() -> Imputer:
        return Imputer(
            view.codes(schema),
            cardinalities(schema),
            causes_of_missingness(view, schema, correction),
        )

    return view.data.keep("imputer", (view.sample, schema, correction), make)


ANSWERS = {CompletedTables: completed_tables}
