"""What the additive model explains, beside the interactions that it leaves to tables."""

import math

import numpy as np

from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.posterior import Posterior
from fedcd.federation.plan import Plan
from fedcd.study.arrays import Floats
from fedcd.study.graph import members
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.study_file import Study
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.smoothing import main_effects

_MOST_PARENTS, _MOST_CELLS = 3, 2_000
"""Interactions are looked for among this many of a variable's strongest parents."""
_PSEUDOCOUNT, _SWEEPS = 1e-6, 30
"""Near enough to maximum likelihood that a poor fit does not pass for an interaction."""


def link_and_site_gains(model: AdditiveModel, posterior: Posterior) -> tuple[float, float]:
    """What the best graph's edges gain, and what its site effects gain beyond chance."""
    links = sites = 0.0
    for child, parents in enumerate(map(members, posterior.best)):
        columns, rows = model.columns([child]), model.pairs[child, child]
        alone, within, pooled = (
            rows / 2 * np.linalg.slogdet(model.residual(columns, given, pooled))[1]
            for given, pooled in (([], False), (parents, False), (parents, True))
        )
        links += alone - within
        if child in posterior.shifted:
            sites += max(pooled - within - (model.sites - 1) * len(columns), 0)
    return links, sites


def interaction_gain(
    model: AdditiveModel, posterior: Posterior, schema: Schema, study: Study
) -> Plan[float]:
    """The log-likelihood that full tables gain over main effects, less Akaike's penalty."""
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


def interactions(table: Floats) -> float:
    """That gain for one table, whose last axis is the child's."""
    if not (occupied := table > 0).any():
        return 0.0
    fitted = table.sum(axis=-1, keepdims=True) * main_effects(table, _PSEUDOCOUNT, _SWEEPS)
    gain = float(table[occupied] @ np.log(table[occupied] / fitted[occupied]))
    *parents, child = table.shape
    terms = math.prod(parents) - 1 - sum(levels - 1 for levels in parents)
    return max(gain - terms * (child - 1), 0)
