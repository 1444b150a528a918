"""Take closely determined measurements in their own units, if those fit better than normal scores.

A sum of measurements is no sum of their normal scores, and the difference links all such sums.
"""

from collections.abc import Collection
from statistics import NormalDist

import numpy as np

from fedcd.discovery.additive.determined import COPY, merged
from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.moments import SecondMoments, gather_moments
from fedcd.federation.plan import Plan
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.sums.terms import Term

_RELATED = 0.3
"""Measurements that correlate by this much with a determined one change their scale with it."""
_CLEARLY_BETTER = 0.1
"""In log-likelihood for each row. The units must gain this much, as they cost the bends."""


def on_the_better_scale(
    moments: SecondMoments, close: Collection[int], schema: Schema, study: Study
) -> Plan[SecondMoments]:
    """Each cluster of measurements around those that are `close` chooses for itself."""
    model, terms = AdditiveModel.of(moments), moments.terms
    numeric = [v for v, term in enumerate(terms) if len(term.knots) > 2 and model.widths[v]]
    related = model.squared_correlations > _RELATED**2
    clusters = merged({v for v in numeric if related[one, v]} for one in close if one in numeric)
    if not clusters:
        return moments

    def gather(chosen: list[set[int]]) -> Plan[SecondMoments]:
        changed = set[int]().union(*chosen)
        mixed = (_in_units(term) if v in changed else term for v, term in enumerate(terms))
        return gather_moments(schema, tuple(mixed), study)

    trial = yield from gather(clusters)
    better = [
        cluster
        for cluster in clusters
        if _log_likelihood(trial, cluster) > _log_likelihood(moments, cluster) + _CLEARLY_BETTER
    ]
    if 0 < len(better) < len(clusters):
        return (yield from gather(better))
    return trial if better else moments


def _in_units(term: Term) -> Term:
    """A straight line over the same range, beyond which values are cut off as before.

    It has no bends. Those of a sum are no sum of bends, and so would link all such sums again.
    """
    (low, *_, high), (least, *_, most) = term.knots, term.scores
    return Term(basis="normal scores", knots=(low, high), scores=(least, most))


def _log_likelihood(moments: SecondMoments, variables: set[int]) -> float:
    """Of one row's measurements in their own units, if their first columns are jointly Gaussian."""
    first = moments.starts[sorted(variables)]
    covariance = moments.within[np.ix_(first, first)]
    total = -np.linalg.slogdet(covariance + COPY * np.diag(covariance.diagonal()))[1] / 2
    for term in (moments.terms[variable] for variable in variables):
        shares = np.diff([NormalDist().cdf(score) for score in term.scores])
        slopes = np.maximum(np.diff(term.scores), 1e-9) / np.diff(term.knots)
        total += np.average(np.log(slopes), weights=shares)
    return float(total)
