"""Answers to the requests that follow a search."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from fedcd.study.arrays import Bytes2, Floats, Ints
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.schema import MISSING
from fedcd.sums.blocks import (
    Basis,
    Block,
    Causes,
    CountTable,
    DeclinedItems,
    Fact,
    Members,
    OwnFigures,
    PolicyRule,
    RegressionSums,
    RulesApplied,
    Score,
    smallest_counts,
)
from fedcd.sums.exact_moments import DIGITS, to_digits
from fedcd.sums.tables.analysis import (
    MOMENTS,
    RISK_BINS,
    SPREAD,
    EdgeTests,
    FamilyCounts,
    Overview,
    RiskCounts,
    risk_bins,
)
from fedcd.sums.tables.corrected import causes_of_missingness
from fedcd.sums.tables.fitting import count_families, other_folds
from fedcd.sums.tables.independence import edge_statistics
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed

_LARGEST_VALUE = 1e40
"""Keeps a sum of squares within what `to_digits` can write."""


def _table_blocks(request: FamilyCounts, tables: list[Floats], basis: Basis) -> list[Block]:
    counts = CountTable(basis, to_fixed(np.concatenate(tables)), request.cells)
    return [RulesApplied(), DeclinedItems(counts), counts]


def family_counts(view: View, request: FamilyCounts) -> list[Block]:
    return _table_blocks(request, *count_families(view, request))


def edge_tests(view: View, request: EdgeTests) -> list[Block]:
    tables, basis = count_families(view, request)
    statistics = [edge_statistics(t).ravel() for t in request.tables(np.concatenate(tables))]
    values = to_fixed(np.concatenate(statistics))
    tests = Score(basis, lambda _rows: values, list(map(len, statistics)))
    return [RulesApplied(), DeclinedItems(tests), tests]


def risk_counts(view: View, request: RiskCounts) -> list[Block]:
    counts = np.zeros((2, len(request.scored_levels), 2, RISK_BINS), np.int64)
    codes, too_dense = view.data.codes(request.variables), 0
    try:
        _count_risks(view, request, codes, counts)
    except InputError:  # The only one that inference raises.
        too_dense = 1
    rows, variables = counts[:, 0].sum(axis=(1, 2)), max(map(len, request.families))
    basis = Basis(rows, variables, smallest=partial(smallest_counts, counts))
    return [
        RulesApplied(),
        CountTable(Basis(rows.sum(keepdims=True), variables), np.array([too_dense])),
        CountTable(basis, counts.ravel(), counts[0].size),
    ]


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
    bins = risk_bins(risks)
    for side, own in zip((view, other_folds(view)), counts, strict=True):
        rows = side.take(np.arange(len(truth)))
        rows = rows[known[rows]]
        for level, table in zip(request.scored_levels, own, strict=True):
            cells = (truth[rows] == level) * RISK_BINS + bins[rows, level]
            table[:] = np.bincount(cells, minlength=table.size).reshape(table.shape)


def overview(view: View, request: Overview) -> dict[str, Block]:
    schema, codes = request.variables, view.codes(request.variables)
    tables, of_tables = count_families(view, request)
    margins = tables[: len(schema)]
    numbers = {v: _numbers(view, each.name) for v, each in enumerate(schema) if each.continuous}
    held = np.count_nonzero(codes != MISSING, axis=1)
    held[list(numbers)] = list(map(len, numbers.values()))
    lacking = codes.shape[1] - held
    least_lacking = smallest_counts(lacking, 1)

    def smallest() -> Ints:
        return least_lacking.clip(max=np.asarray(of_tables.smallest())[: len(schema)])

    def each_alone(places: Iterable[int]) -> Callable[[], Members]:
        return partial(Members.of, schema, [[place] for place in places])

    of_variables = Basis(held, 1, smallest=smallest, members=each_alone(range(len(schema))))
    measured = list(numbers)
    of_measured = Basis(
        held[measured], 1, smallest=lambda: least_lacking[measured], members=each_alone(measured)
    )
    spread = np.column_stack((np.zeros_like(held), held > 0, held, list(map(_own_fit, margins))))
    declined = np.tile([name == "declined" for name in SPREAD], len(schema)).astype(np.int64)
    moments = [to_digits(m[None]) for values in numbers.values() for m in _moments(values)]
    # Beside a masked sum, one site's counts would help to tell those of the others.
    counts = [own.round(6).tolist() if own.any() and not view.masked else () for own in margins]
    weighted = request.correction.weighting != "pairwise"
    return {
        **{str(k): block for k, block in enumerate(_table_blocks(request, tables, of_tables))},
        "spread": CountTable(of_variables, spread.ravel(), len(SPREAD), if_declined=declined),
        "moments": RegressionSums(
            of_measured, np.array(moments, np.int64).ravel(), len(MOMENTS) * DIGITS
        ),
        "release": PolicyRule(),
        "min_rows": PolicyRule(),
        "min_count": PolicyRule(),
        "masked": Fact(view.masked),
        "missing": OwnFigures(Basis(held, 1, smallest=lambda: least_lacking), lacking.tolist()),
        "counts": OwnFigures(of_variables, counts, if_withheld=()),
        "causes": Causes(
            lambda: causes_of_missingness(view, schema, request.correction) if weighted else None
        ),
    }


def _own_fit(counts: Floats) -> int:
    """Whole nats, as a finer figure would tell the counts behind it."""
    seen = counts[counts > 0]
    return round(float(seen @ np.log(seen / counts.sum())))


def _numbers(view: View, variable: str) -> Floats:
    """The values of a continuous variable, sorted so that the order of the rows changes no sum."""
    if (cells := view.data.cells(variable)) is None:
        return np.zeros(0)
    values = cells.numbers()[cells.column.index]
    return np.sort(values[~np.isnan(values)]).clip(-_LARGEST_VALUE, _LARGEST_VALUE)


def _moments(values: Floats) -> Floats:
    rows, mean = len(values), values.mean() if len(values) else 0.0
    return np.array([rows * mean, rows * mean**2, ((values - mean) ** 2).sum()])


ANSWERS = {
    FamilyCounts: family_counts,
    Overview: overview,
    EdgeTests: edge_tests,
    RiskCounts: risk_counts,
}
