"""Answers after a search. Each holds what the policy allows, and zeros for the rest."""

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.exact_moments import to_digits
from fedcd.core.independence import edge_statistics
from fedcd.core.native import Bytes2, Floats, Ints
from fedcd.core.network import BayesNet
from fedcd.core.schema import MISSING
from fedcd.prepare.cells import Cells
from fedcd.protocol.analysis import (
    MOMENTS,
    RISK_BINS,
    SPREAD,
    EdgeTests,
    FamilyCounts,
    Overview,
    RiskCounts,
    SiteFacts,
)
from fedcd.protocol.base import Answer
from fedcd.protocol.wire import to_fixed
from fedcd.site.fitting import count_families, other_folds, rule_against, rule_counters
from fedcd.site.view import View

_WIDEST_LOG_ODDS = 12.5
_LARGEST = 1e40
"""Keeps a sum of squares within what `to_digits` can write."""


def family_counts(view: View, request: FamilyCounts) -> Answer:
    counted = count_families(view, request)
    return view.answer(counted.declined(), to_fixed(np.concatenate(counted.tables)))


def edge_tests(view: View, request: EdgeTests) -> Answer:
    counted = count_families(view, request)
    statistics = [edge_statistics(t) for t in request.tables(np.concatenate(counted.tables))]
    return view.answer(counted.declined(), to_fixed(np.concatenate(statistics).ravel()))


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
    counted, codes = count_families(view, request), view.codes(schema)
    in_clear = "tables" in policy.release
    spread = np.zeros((len(schema), len(SPREAD)), np.int64)
    moments: list[Ints] = []
    missing: list[int | None] = []
    for place, variable in enumerate(schema):
        numbers = view.data.cells(variable.name) if variable.continuous else None
        held = numbers.observed if numbers else int(np.count_nonzero(codes[place] != MISSING))
        lacking, counts = codes.shape[1] - held, counted.tables[place]
        small = any(0 < count < policy.min_count for count in (held, lacking))
        missing.append(lacking if in_clear and not small else None)
        if small and not guard.masked and not counted.rules[place]:
            counted.rules[place], counts[:] = "min_count", 0
        declined = counted.rules[place] is not None
        spread[place] = (1, 0, 0, 0) if declined else (0, held > 0, held, _own_fit(counts))
        if variable.continuous:
            own = _moments(numbers) if numbers and not declined else np.zeros(len(MOMENTS))
            moments += map(to_digits, own[:, None])

    causes = None
    if in_clear and request.correction.weighting != "pairwise":
        causes = {v: tuple(own) for v, own in view.causes(schema, request.correction).items()}
    tables = to_fixed(np.concatenate(counted.tables))
    return SiteFacts(
        site=view.data.name,
        sums=np.concatenate([counted.declined(), tables, spread.ravel(), *moments]),
        release=policy.release,
        min_rows=policy.min_rows,
        min_count=policy.min_count,
        masked=guard.masked,
        missing=tuple(missing),
        # Beside a masked sum, one site's counts would help to tell those of the others.
        counts=tuple(
            tuple(own.round(6).tolist()) if own.any() and not guard.masked else ()
            for own in counted.tables[: len(schema)]
        ),
        causes=causes,
    )


def _own_fit(counts: Floats) -> int:
    """Whole nats, as a finer figure would tell the counts behind it."""
    seen = counts[counts > 0]
    return round(float(seen @ np.log(seen / counts.sum())))


def _moments(cells: Cells) -> Floats:
    held = ~np.isnan(cells.numbers())
    values, counts = cells.numbers()[held].clip(-_LARGEST, _LARGEST), cells.counts[held]
    mean = np.average(values, weights=counts)
    return np.array([counts.sum() * mean, counts.sum() * mean**2, counts @ (values - mean) ** 2])


ANSWERS = {
    FamilyCounts: family_counts,
    Overview: overview,
    EdgeTests: edge_tests,
    RiskCounts: risk_counts,
}
