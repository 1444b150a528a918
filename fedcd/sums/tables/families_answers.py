"""Answers to the queries of a hill climb."""

import numpy as np

from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.sums.blocks import Basis, Block, CountTable, Members, Score, smallest_counts
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.tables.corrected import weighted_counter
from fedcd.sums.tables.families import CountTables, FamilyRequest, ScoreGains
from fedcd.sums.tables.likelihood import expected_tables, likelihood_gains
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed


def _count(view: View, request: FamilyRequest) -> tuple[Floats, Basis]:
    """The weighted table of each query, and what it rests on."""
    batch, weighting = request.batch, request.correction.weighting
    counter = weighted_counter(view, request.variables, request.correction)
    tables, rows = counter.count(batch, weighting)
    parents, also, candidates = batch.groups[:, :3].T

    def smallest() -> Ints:
        return smallest_counts(counter.count(batch, weighting, weigh=False)[0], batch.cells)

    def members() -> Members:
        names = [variable.name for variable in request.variables]
        return Members(names, *batch.variables_of_queries(), any_hole_deletes=weighting == "ipw")

    variables = np.repeat(parents, candidates) + 2  # The child and the candidate.
    return tables, Basis(rows, variables, np.repeat(also, candidates), smallest, members)


def count_tables(view: View, request: CountTables) -> list[Block]:
    tables, basis = _count(view, request)
    cells = request.batch.cells
    sent = [tables, expected_tables(tables, request.batch.shapes)] if request.expected else [tables]
    return [CountTable(basis, basis.rows), *(CountTable(basis, to_fixed(t), cells) for t in sent)]


def score_gains(view: View, request: ScoreGains) -> list[Block]:
    batch, (tables, basis) = request.batch, _count(view, request)
    likelihood, _ = likelihood_gains(tables, batch.shapes)
    site_rows = weighted_counter(view, request.variables, request.correction).codes.shape[1]

    def rows_and_gains(rows: Ints) -> Ints2:
        gains = batch.scored(likelihood, rows, CRITERIA[request.criterion])
        rows = np.where(np.isnan(gains), 0, rows)
        shares = {"whole": request.total_rows, "site rows": site_rows, "kept rows": rows}
        share = shares[request.share] / request.total_rows
        return np.stack((rows, to_fixed(np.nan_to_num(gains) * share)))

    return [Score(basis, rows_and_gains)]


ANSWERS = {CountTables: count_tables, ScoreGains: score_gains}
