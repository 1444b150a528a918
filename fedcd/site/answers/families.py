"""Answers to the queries of a hill climb."""

import numpy as np

from fedcd.core.criteria import CRITERIA
from fedcd.core.likelihood import likelihood_gains
from fedcd.core.native import Floats, Ints
from fedcd.protocol.base import Answer
from fedcd.protocol.families import CountTables, FamilyRequest, ScoreGains
from fedcd.protocol.wire import to_fixed
from fedcd.site.view import View


def _count(view: View, request: FamilyRequest, weigh: bool = True) -> tuple[Floats, Ints]:
    batch, correction = request.batch, request.correction
    view.guard.check_family(int(batch.groups[:, 0].max()) + 2)
    counter = view.counter(request.variables, correction)
    tables, rows = counter.count(batch, correction.weighting, weigh)
    if (few := view.guard.too_few(rows)).any():
        rows[few], tables[np.repeat(few, batch.cells)] = 0, 0
    return tables, rows


def count_tables(view: View, request: CountTables) -> Answer:
    view.guard.check_cells(
        lambda: _count(view, request, weigh=False)[0], "choose the mixture GS, GW or LW"
    )
    tables, rows = _count(view, request)
    return view.answer(rows, to_fixed(tables))


def score_gains(view: View, request: ScoreGains) -> Answer:
    batch, (tables, rows) = request.batch, _count(view, request)
    gains = batch.scored(
        likelihood_gains(tables, batch.shapes)[0], rows, CRITERIA[request.criterion]
    )
    rows[np.isnan(gains)] = 0
    site_rows = view.counter(request.variables, request.correction).codes.shape[1]
    own = {"whole": request.total_rows, "site rows": site_rows, "kept rows": rows}[request.share]
    return view.answer(rows, to_fixed(np.nan_to_num(gains) * (own / request.total_rows)))


ANSWERS = {CountTables: count_tables, ScoreGains: score_gains}
