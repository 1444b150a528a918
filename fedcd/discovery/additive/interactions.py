"""What the additive model explains, beside the interactions that it leaves to tables."""

import math

import numpy as np
from numpy.typing import NDArray

from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.posterior import Posterior
from fedcd.federation.plan import Plan
from fedcd.study.graph import members
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.study_file import Study
from fedcd.sums.tables.families import CountTables

_MOST_PARENTS, _MOST_CELLS = 3, 2_000
"""Interactions are looked for among this many of a variable's strongest parents."""
_SWEEPS = 30


def link_and_site_gains(model: AdditiveModel, posterior: Posterior) -> tuple[float, float]:
    """What the best graph's edges gain, and what its site effects gain beyond chance."""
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


def interaction_gain(
    model: AdditiveModel, posterior: Posterior, schema: Schema, study: Study
) -> Plan[float]:
    """What free tables gain over logits in which the parents' effects add, by Akaike's measure."""
    levels, families, shared = cardinalities(schema), [], model.sum_by_pair(model.within**2)
    for child, parents in enumerate(map(members, posterior.best)):
        parents.sort(key=lambda parent: -round(shared[parent, child], 6))
        del parents[_MOST_PARENTS:]
        while parents and levels[[child, *parents]].prod() > _MOST_CELLS:
            parents.pop()
        if len(parents) > 1:
            families.append((parents[0], *parents[:0:-1], child))
    if not families or any(variable.continuous for variable in schema):
        return 0.0
    request = CountTables.of_families(schema, families, study=study)
    # A table that a site declines still holds the counts of the other sites.
    return sum(map(interactions, request.tables((yield request)["tables"])))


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
