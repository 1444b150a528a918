"""Agree on the columns of the additive model: dummies for levels, and normal scores for numbers.

A normal score is the Gaussian quantile of a value's rank over all sites. So neither a unit, nor a
logarithm, nor an outlier changes what the model finds.
"""

import math
from itertools import islice
from statistics import NormalDist

import numpy as np

from fedcd.federation.agreement.quantiles import QuantileSearch
from fedcd.federation.plan import Plan
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.sums.gaussian.requests import Ranks
from fedcd.sums.terms import LARGEST_NORMAL_SCORE, Term, is_measurement

MOST_DUMMIES = 39
"""Of a variable with more levels, the rarest share the reference."""
_STRETCHES = 20
"""A normal score is a broken line with about this many pieces."""


def agree_scales(schema: Schema, study: Study) -> Plan[tuple[Term, ...]]:
    """Where a policy keeps a measurement's ranks back, its bins serve as levels, if it has any."""
    scales = [Term(levels=tuple(range(1, len(v.levels)))[:MOST_DUMMIES]) for v in schema]
    searches = {
        v: QuantileSearch(_STRETCHES) for v in range(len(schema)) if is_measurement(schema[v])
    }
    cuts = {
        place: tuple(map(float, range(len(variable.levels))))
        for place, variable in enumerate(schema)
        if len(variable.levels) > MOST_DUMMIES + 1 and place not in searches
    }
    while cuts := cuts | {v: own.questions for v, own in searches.items() if own.questions}:
        sums = iter((yield Ranks(study=study, variables=schema, cuts=cuts)).sums.tolist())
        for place, asked in cuts.items():
            *running, declined = islice(sums, len(asked) + 1)
            if declined:
                searches.pop(place, None)
            elif place in searches:
                searches[place].learn(running)
            else:
                commonest = np.argsort(-np.diff(running, prepend=0), kind="stable")
                scales[place] = Term(levels=tuple(commonest[:MOST_DUMMIES].tolist()))
        cuts = {}
    for place, search in searches.items():
        scales[place] = _normal_scores(search.shares())
    return tuple(scales)


def _normal_scores(shares: dict[float, float]) -> Term:
    """`shares` holds the share of the values that lie up to each of some rising cuts."""
    knots, scores = list(shares), [NormalDist().inv_cdf(share) for share in shares.values()]
    if len(knots) < 2:  # Nearly all values are the same. A step tells the others from them.
        above = [math.nextafter(knot, math.inf) for knot in knots]
        return Term(
            basis="normal scores",
            bends=True,
            knots=(*knots, *above),
            scores=(-1.0, 1.0) * len(knots),
        )
    scores = np.clip(scores, 0.1 - LARGEST_NORMAL_SCORE, LARGEST_NORMAL_SCORE - 0.1).tolist()

    def carried_on(end: int, inner: int, score: float) -> float:
        """Where the line through two knots reaches `score`."""
        slope = (knots[end] - knots[inner]) / ((scores[end] - scores[inner]) or score)
        return float(knots[end] + (score - scores[end]) * abs(slope))

    reach = min(2, len(knots) - 1)
    low, high = (
        carried_on(0, reach, -LARGEST_NORMAL_SCORE),
        carried_on(-1, -1 - reach, LARGEST_NORMAL_SCORE),
    )
    line = dict(
        zip(
            (low, *knots, high), (-LARGEST_NORMAL_SCORE, *scores, LARGEST_NORMAL_SCORE), strict=True
        )
    )
    return Term(basis="normal scores", bends=True, knots=tuple(line), scores=tuple(line.values()))
