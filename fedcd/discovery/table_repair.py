"""Repair the conditional tables whose own counts would mislead.

- A table rests on the rows that hold every parent, so a site that lacks one is left out. Where
  nearly all patients have the variable itself, the table is rescaled to give their shares.
- The sites add noise to every cell, so in a large table the empty cells seem to hold most patients.
  Such a table is fitted without interactions, to the far fuller table of each parent by the child.

Both need the parents' joint distribution, which patients drawn from the network give.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter

import numpy as np

from fedcd.discovery.parameters import Counts
from fedcd.federation.plan import Plan
from fedcd.study.arrays import Floats, Ints
from fedcd.sums.tables.batch import Family
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.smoothing import shares

_NEARLY_ALL = 0.95
_SIMULATED, _SCALING_STEPS, _SWEEPS = 20_000, 12, 40
_PATIENTS_A_ZERO, _MOST_FROM_NOISE = 0.5, 0.1
"""For each cell that is taken to be 0, the noise has put about the first number of patients in
other cells. The second is the share of a table that they may make up."""
_CLEAR_OF_NOISE, _MODEL_PATIENTS = 6, 4
"""A line with a cell of this many deviations counts, beside a model worth so many patients."""
_LEAST_CHANCE = 1e-4


def repair_tables(
    counts: Counts, asked: CountTables, noise: float, margins: Sequence[Floats], patients: int
) -> Plan[None]:
    """Change `counts`, which answer `asked`. `margins` are each variable's counts by level.

    It takes a round only if noise fills a table. If a site then declines, that table is removed.
    """
    drowned = [
        family
        for family, table in counts.tables.items()
        if table.ndim > 2
        and _PATIENTS_A_ZERO * noise * (table == 0).sum() > _MOST_FROM_NOISE * table.sum()
    ]
    pairs = Counts()
    if wanted := [pair for family in drowned for pair in _pairs(family)]:
        request = CountTables.of_families(
            asked.variables, wanted, study=asked.study, correction=asked.correction
        )
        pairs = Counts.of(request, (yield request).sums)
    if declined := [family for family in drowned if not pairs.holds(_pairs(family))]:
        counts.rules |= pairs.rules
        counts.tables = {f: table for f, table in counts.tables.items() if f not in declined}
        return
    uneven = [
        family
        for family, table in counts.tables.items()
        if (observed := margins[family[-1]].sum()) >= _NEARLY_ALL * patients
        and 0 < table.sum() < _NEARLY_ALL * observed
    ]

    by_child = {family[-1]: family for family in counts.tables}
    order = TopologicalSorter({child: family[:-1] for child, family in by_child.items()})
    rng, drawn = np.random.default_rng(0), dict[int, Ints]()
    for child in order.static_order() if uneven or drowned else ():
        family = by_child[child]
        lines = tuple(drawn[parent] for parent in family[:-1])
        if family in drowned:
            _refit(counts, family, [pairs.tables[pair] for pair in _pairs(family)], lines, noise)
        elif family in uneven and lines:
            _match_shares(counts, family, margins[child], lines)
        up_to = counts.probabilities(family)[lines].cumsum(axis=-1)[..., :-1]
        drawn[child] = (rng.random((_SIMULATED, 1)) > up_to).sum(axis=1)


def _pairs(family: Family) -> list[Family]:
    return [(parent, family[-1]) for parent in family[:-1]]


def _match_shares(counts: Counts, family: Family, margin: Floats, lines: tuple[Ints, ...]) -> None:
    """Multiply the odds in every line by the same factors, unless chance explains the gap."""
    table, pooled = counts.tables[family], shares(margin)
    implied = counts.probabilities(family)[lines].mean(axis=0)
    deviations = np.sqrt(pooled * (1 - pooled) * (1 / table.sum() - 1 / margin.sum()))
    if (np.abs(implied - pooled) <= np.maximum(3 * deviations, 0.01)).all():
        return
    for _ in range(_SCALING_STEPS):
        scaled = table * pooled / implied
        totals = np.maximum(scaled.sum(axis=-1, keepdims=True), 1e-12)
        counts.tables[family] = table = scaled * table.sum(axis=-1, keepdims=True) / totals
        implied = counts.probabilities(family)[lines].mean(axis=0)


def _refit(
    counts: Counts, family: Family, pairs: Sequence[Floats], lines: tuple[Ints, ...], noise: float
) -> None:
    """Iterative scaling of a factor for each parent, until the drawn patients give its table."""
    table = counts.tables[family]
    levels = table.shape[-1]
    targets = [shares(pair + 1 / levels) for pair in pairs]
    factors, chances = [np.ones_like(pair) for pair in pairs], np.ones((_SIMULATED, levels))
    cells = [(codes[:, None] * levels + np.arange(levels)).ravel() for codes in lines]
    for _ in range(_SWEEPS):
        for target, factor, at in zip(targets, factors, cells, strict=True):
            chances = shares(chances)
            expected = np.bincount(at, chances.ravel(), target.size).reshape(target.shape)
            factor *= (change := target / shares(expected + target))
            chances *= change.ravel()[at].reshape(chances.shape)
    model = np.ones(levels)
    for factor in factors:
        model = shares(model[..., None, :] * factor)
    is_full = table.max(axis=-1, keepdims=True) >= _CLEAR_OF_NOISE * noise
    fitted = shares(table * is_full + _MODEL_PATIENTS * (model + _LEAST_CHANCE))
    counts.tables[family] = fitted * min(pair.sum() for pair in pairs) / fitted.sum()
    counts.modelled.add(family)
