"""Agree on the columns of the Gaussian model: dummies for levels, and normal scores for numbers.

A normal score is the Gaussian quantile of a value's rank over all sites. So neither a unit, nor a
logarithm, nor an outlier changes what the model finds.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from fedcd.federation.agreement.quantiles import (
    NORMAL_SCORE_BINS,
    Distribution,
    QuantileSearch,
    search_quantiles,
)
from fedcd.federation.plan import Plan
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.sums.quantiles import Quantiles
from fedcd.sums.terms import LARGEST_NORMAL_SCORE, Term, is_measurement

MOST_DUMMIES = 39
"""Of a variable with more levels, the rarest share the reference."""


def agree_terms(
    schema: Schema,
    study: Study,
    distributions: Mapping[str, Distribution | None] | None = None,
    bends: bool = True,
) -> Plan[tuple[Term, ...]]:
    """A term for each variable. Where a policy keeps quantiles back, any bins serve as levels.

    `distributions` are those that the agreement already holds. The others are searched for.
    """
    distributions = dict(distributions or {})
    searches = {
        place: [QuantileSearch(NORMAL_SCORE_BINS)]
        for place, variable in enumerate(schema)
        if is_measurement(variable) and variable.name not in distributions
    }
    declined = yield from search_quantiles(study, schema, searches)
    for place, (search,) in searches.items():
        distributions[schema[place].name] = None if place in declined else search.distribution()
    terms = yield from _dummies(schema, study)
    for place, variable in enumerate(schema):
        if (distribution := distributions.get(variable.name)) is not None:
            terms[place] = normal_scores(distribution, bends)
    return tuple(terms)


def _dummies(schema: Schema, study: Study) -> Plan[list[Term]]:
    terms = [Term(levels=tuple(range(1, len(v.levels)))[:MOST_DUMMIES]) for v in schema]
    cuts = {
        place: tuple(map(float, range(len(variable.levels))))
        for place, variable in enumerate(schema)
        if len(variable.levels) > MOST_DUMMIES + 1 and not is_measurement(variable)
    }
    if cuts:
        answers = yield Quantiles(study=study, variables=schema, cuts=cuts)
        for place in cuts:
            if not answers[f"declined {place}"]:
                counts = np.diff(answers[f"counts {place}"], prepend=0)
                commonest = np.argsort(-counts, kind="stable")[:MOST_DUMMIES]
                terms[place] = Term(levels=tuple(commonest.tolist()))
    return terms


def normal_scores(distribution: Distribution, bends: bool) -> Term:
    """The term that maps a measurement to its normal score. A constant one gets no columns."""
    knots, largest = list(distribution), LARGEST_NORMAL_SCORE
    if not knots:
        return Term()
    if len(knots) == 1:  # Nearly all values are the same. A step tells the others from them.
        line = {knots[0]: -1.0, math.nextafter(knots[0], math.inf): 1.0}
    else:
        quantiles = [NormalDist().inv_cdf(share) for share in distribution.values()]
        scores = np.clip(quantiles, 0.1 - largest, largest - 0.1).tolist()

        def extrapolated(end: int, inner: int, score: float) -> float:
            """The value at which the line through two knots reaches `score`."""
            slope = (knots[end] - knots[inner]) / ((scores[end] - scores[inner]) or score)
            return float(knots[end] + (score - scores[end]) * abs(slope))

        reach = min(2, len(knots) - 1)
        low, high = extrapolated(0, reach, -largest), extrapolated(-1, -1 - reach, largest)
        line = dict(zip((low, *knots, high), (-largest, *scores, largest), strict=True))
    return Term(basis="normal scores", knots=tuple(line), scores=tuple(line.values()), bends=bends)
