"""Answers after a search. Each holds what the policy allows, and zeros for the rest."""

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.independence import edge_statistics
from fedcd.core.native import Bytes2, Floats, Ints
from fedcd.core.network import BayesNet
from fedcd.protocol.analysis import (
    RISK_BINS,
    SPREAD,
    EdgeTests,
    FamilyCounts,
    Overview,
    RiskCounts,
    SiteFacts,
    to_wide,
)
from fedcd.protocol.base import Answer
from fedcd.protocol.wire import to_fixed
from fedcd.site.cells import Cells
from fedcd.site.counting import MISSING
from fedcd.site.fitting import count_families, other_folds, rule_against, rule_counters
from fedcd.site.view import View

_WIDEST_LOG_ODDS = 12.5


def family_counts(view: View, request: FamilyCounts) -> Answer:
    counted = count_families(view, request)
    return view.answer(counted.declined(), to_fixed(np.concatenate(counted.tables)))


def edge_tests(view: View, request: EdgeTests) -> Answer:
    counted = count_families(view, request)
    statistics = [edge_statistics(t) for t in request.tables(np.concatenate(counted.tables))]
    return view.answer(counted.declined(), to_wide(np.concatenate(statistics).ravel()))


def risk_counts(view: View, request: RiskCounts) -> Answer:
    guard = view.guard
    counts = np.zeros((2, len(request.scored_levels), 2, RISK_BINS), np.int64)
    rule, too_dense = rule_against(guard, max(map(len, request.families))), False
    if rule is None:
        codes = view.data.codes(request.variables)
        try:
            _count_risks(view, request, codes, counts)
        except InputError:  # The only one that inference raises.
            too_dense = True
        if guard.hides_cells(counts.ravel):
            rule, counts[:] = "min_count", 0
    return view.answer(rule_counters([rule]), np.array([too_dense], np.int64), counts)


def _count_risks(view: View, request: RiskCounts, codes: Bytes2, counts: Ints) -> None:
    schema = request.variables
    network = BayesNet(
        tuple(variable.name for variable in schema),
        tuple(variable.levels for variable in schema),
        tuple(family[:-1] for family in request.families),
        tuple(request.tables(request.probabilities.view(np.float64))),
    )
    truth = codes[request.target]
    known = truth != MISSING
    risks = np.zeros((len(truth), network.sizes[request.target]))
    risks[known] = network.posterior(request.target, codes[:, known])
    risks = risks.clip(1e-12, 1 - 1e-12)
    # A bin is centred on even odds, so that rounding cannot split the many rows that land there.
    steps = np.rint(np.log(risks / (1 - risks)) * (RISK_BINS / 2 / _WIDEST_LOG_ODDS))
    bins = (steps + RISK_BINS // 2).clip(0, RISK_BINS - 1).astype(np.int64)
    for side, own in zip((view, other_folds(view)), counts, strict=True):
        rows = side.take(np.arange(len(truth)))
        rows = rows[known[rows]]
        if view.guard.too_few(np.array([len(rows)])).any():
            continue
        for level, table in zip(request.scored_levels, own, strict=True):
            cells = (truth[rows] == level) * RISK_BINS + bins[rows, level]
            table[:] = np.bincount(cells, minlength=table.size).reshape(table.shape)


def overview(view: View, request: Overview) -> SiteFacts:
    schema, guard, policy = request.variables, view.guard, view.guard.policy
    counted = count_families(view, request)
    codes = view.codes(schema)
    rows, observed = codes.shape[1], np.array([np.count_nonzero(own != MISSING) for own in codes])
    spread = np.zeros((len(schema), len(SPREAD)))
    for place, variable in enumerate(schema):
        counts = counted.tables[place]
        own = [_own_fit(counts), 0.0, 0.0]
        if variable.continuous and (cells := view.data.cells(variable.name)):
            observed[place], own = cells.observed, _moments(cells)
        both = np.array([observed[place], rows - observed[place]])
        if counted.rules[place] is None and guard.hides_cells(both.copy):
            counted.rules[place], counts[:] = "min_count", 0
        if counted.rules[place] is None:
            spread[place] = 0, observed[place] > 0, observed[place], *own
        else:
            spread[place, 0] = 1

    in_clear = "tables" in policy.release
    shown = [
        in_clear and not any(0 < count < policy.min_count for count in (held, rows - held))
        for held in observed.tolist()
    ]
    learned = in_clear and request.correction.weighting != "pairwise"
    causes = view.causes(schema, request.correction) if learned else None
    return SiteFacts(
        site=view.data.name,
        sums=np.concatenate(
            [counted.declined(), to_fixed(np.concatenate(counted.tables)), to_wide(spread.ravel())]
        ),
        release=policy.release,
        min_rows=policy.min_rows,
        min_count=policy.min_count,
        masked=guard.masked,
        missing=tuple(
            m if ok else None for m, ok in zip((rows - observed).tolist(), shown, strict=True)
        ),
        # Beside a masked sum, one site's counts would help to tell those of the others.
        counts=tuple(
            tuple(own.round(6).tolist()) if own.any() and not guard.masked else ()
            for own in counted.tables[: len(schema)]
        ),
        causes=None if causes is None else {v: tuple(own) for v, own in causes.items()},
    )


def _own_fit(counts: Floats) -> float:
    """Whole nats, as a finer figure would tell the counts behind it."""
    seen = counts[counts > 0]
    return float(np.rint(seen @ np.log(seen / counts.sum())))


def _moments(cells: Cells) -> list[float]:
    held = ~np.isnan(cells.numbers())
    values, counts = np.arcsinh(cells.numbers()[held]), cells.counts[held]
    total = float(counts @ values)
    return [counts @ (values - total / counts.sum()) ** 2, total, counts @ values**2]


ANSWERS = {
    FamilyCounts: family_counts,
    Overview: overview,
    EdgeTests: edge_tests,
    RiskCounts: risk_counts,
}
