"""How much likelihood each of fed-em's two models can explain that the other cannot."""

import math

import numpy as np
from numpy.typing import NDArray

from fedcd.additive.findings import Findings
from fedcd.core.graph import members
from fedcd.core.schema import cardinalities
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.protocol.batch import Batch, Group
from fedcd.protocol.families import Correction, CountTables
from fedcd.protocol.wire import from_fixed
from fedcd.rounds.plan import Plan

_MOST_PARENTS, _MOST_CELLS = 3, 2_000
"""Interactions are looked for among this many of a variable's strongest parents."""
_SWEEPS = 30


def link_and_site_gains(found: Findings) -> tuple[float, float]:
    """What the best graph's edges gain, and what its site effects gain beyond chance."""
    model, posterior = found.model, found.posterior
    links = sites = 0.0
    for child, parents in enumerate(map(members, posterior.best)):
        own, rows = model.columns([child]), model.pairs[child, child]
        alone, within, pooled = (
            rows / 2 * np.linalg.slogdet(model.residual(own, given, pooled))[1]
            for given, pooled in (([], False), (parents, False), (parents, True))
        )
        links += alone - within
        if child in posterior.shifted:
            sites += max(pooled - within - (model.sites - 1) * len(own), 0)
    return links, sites


def interaction_gain(found: Findings, study: Study, settings: Settings) -> Plan[float]:
    """What free tables gain over logits in which the parents' effects add, by Akaike's measure."""
    levels, groups = cardinalities(found.schema), []
    for child, parents in enumerate(map(members, found.posterior.best)):
        parents.sort(key=lambda parent: -found.sign_and_size(parent, child, [])[1])
        del parents[_MOST_PARENTS:]
        while parents and levels[[child, *parents]].prod() > _MOST_CELLS:
            parents.pop()
        if len(parents) > 1:
            groups.append(Group(child, parents[1:], parents[:1]))
    if not groups:
        return 0.0
    batch = Batch.of(levels, groups)
    answers = yield CountTables(
        study=study,
        variables=found.schema,
        correction=Correction(
            weighting="pairwise", alpha=settings.alpha, max_conditioning=settings.max_conditioning
        ),
        groups=batch.groups.ravel(),
        members=batch.variables,
    )
    tables = np.split(from_fixed(answers.sums[len(batch) :]), np.cumsum(batch.cells)[:-1])
    shapes = (
        levels[[*group.candidates, *reversed(group.parents), group.child]] for group in groups
    )
    return sum(map(interactions, map(np.reshape, tables, shapes)))


def interactions(table: NDArray[np.float64]) -> float:
    """The gain of one table, whose last axis is the child's. Iterative scaling fits the logits."""
    parents, fitted = range(table.ndim - 1), np.ones_like(table)
    margins = [(table.ndim - 1,), *(tuple(v for v in parents if v != kept) for kept in parents)]
    for summed in margins * _SWEEPS:
        fitted *= table.sum(summed, keepdims=True) / (fitted.sum(summed, keepdims=True) + 1e-300)
    seen = table > 0
    gain = float(table[seen] @ np.log(table[seen] / fitted[seen]))
    rows = math.prod(table.shape[:-1]) - 1 - sum(levels - 1 for levels in table.shape[:-1])
    return max(gain - rows * (table.shape[-1] - 1), 0)
