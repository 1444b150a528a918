"""What a site computes for each kind of request. Nothing else leaves it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedcd.core.criteria import CRITERIA
from fedcd.core.errors import InputError
from fedcd.core.likelihood import likelihood_gains
from fedcd.core.limits import MAX_LEVELS
from fedcd.core.native import Ints
from fedcd.core.text import label_key, toml_key
from fedcd.protocol.base import Answer, Request
from fedcd.protocol.families import CountTables, ScoreGains
from fedcd.protocol.setup import Describe, Levels, Profile, Survey
from fedcd.protocol.wire import to_fixed
from fedcd.site.cells import Cells
from fedcd.site.data import SiteData
from fedcd.site.screening import sentinel_notice


def problems(data: SiteData) -> list[InputError]:
    """Every way in which the site's values contradict the study, or each other."""
    found = []
    for key, cells in data.selection[0].items():
        try:
            if cells.spec.levels is not None:
                cells.level_codes(cells.spec.levels)
            elif data.profiles[key].withheld:
                continue
            elif cells.spec.continuous or (data.profiles[key].measured and not cells.spec.type):
                cells.numbers()
            else:
                _spellings(data, cells)
        except InputError as error:
            found.append(error)
    return found


def describe(data: SiteData, request: Describe) -> Profile:
    if found := problems(data):
        lines = [*map(str, found), "`fedcd check FILE` at the site shows the values."]
        raise InputError("\n".join(lines))
    variables, unused = data.selection
    usable = [cells for key, cells in variables.items() if not data.profiles[key].withheld]
    return Profile(
        site=data.name,
        rows=data.table.rows,
        columns=tuple(data.profiles[key] for key in sorted(variables)),
        unused=tuple(sorted(unused)),
        notices=(*data.table.notices, *sorted(n for c in usable for n in sentinel_notice(c))),
    )


def _spellings(data: SiteData, cells: Cells) -> tuple[str, ...]:
    levels = len(set(map(label_key, cells.frequencies)))
    if levels > MAX_LEVELS or len(cells.frequencies) > 4 * MAX_LEVELS:
        raise InputError(
            f"{data.table.origin}, column {cells.column.name!r}: {levels:,} levels, and the limit "
            f"is {MAX_LEVELS}. Exclude it in the study file, or group its levels with recode in "
            f"[variables.{toml_key(cells.name)}]."
        )
    return tuple(sorted(cells.frequencies))


def _count_up_to(cells: Cells | None, cuts: tuple[float, ...]) -> Ints:
    if cells is None:
        return np.zeros(len(cuts), np.int64)
    order = np.argsort(cells.numbers())  # Missing values sort last.
    running = np.concatenate(([0], np.cumsum(cells.counts[order])))
    return running[np.searchsorted(cells.numbers()[order], cuts, cells.spec.closed)]


def survey(data: SiteData, request: Survey) -> Levels:
    listed = {name: cells for name in request.levels_of if (cells := data.cells(name))}
    counts = [_count_up_to(data.cells(name), cuts) for name, cuts in request.cuts.items()]
    return Levels(
        site=data.name,
        levels={name: _spellings(data, cells) for name, cells in listed.items()},
        sums=np.concatenate([np.zeros(0, np.int64), *counts]),
    )


def count_tables(data: SiteData, request: CountTables) -> Answer:
    counter = data.counter(request.variables, request.correction)
    tables, rows = counter.count(request.batch, request.correction.weighting)
    return Answer(site=data.name, sums=np.concatenate((rows, to_fixed(tables))))


def score_gains(data: SiteData, request: ScoreGains) -> Answer:
    counter, batch = data.counter(request.variables, request.correction), request.batch
    tables, rows = counter.count(batch, request.correction.weighting)
    gains = batch.scored(
        likelihood_gains(tables, batch.shapes)[0], rows, CRITERIA[request.criterion]
    )
    rows[np.isnan(gains)] = 0
    own = {"whole": request.total_rows, "site rows": counter.codes.shape[1], "kept rows": rows}
    shared = np.nan_to_num(gains) * (own[request.share] / request.total_rows)
    return Answer(site=data.name, sums=np.concatenate((rows, to_fixed(shared))))


ANSWERS: dict[type[Request], Callable[[SiteData, Any], Answer]] = {
    Describe: describe,
    Survey: survey,
    CountTables: count_tables,
    ScoreGains: score_gains,
}
