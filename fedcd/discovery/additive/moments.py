"""Gather the second moments of all sites, and correct them for missing values by EM."""

from dataclasses import dataclass, replace

import numpy as np

from fedcd.discovery.additive.scales import agree_scales
from fedcd.federation.plan import Plan
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.sums.fields import square
from fedcd.sums.gaussian.requests import MAX_COLUMNS, Moments
from fedcd.sums.terms import Term, column_starts
from fedcd.sums.wire import from_fixed, to_fixed

MOST_ROWS = 20_000
"""No number of rows counts for more than this. The model is only ever nearly right, and with more
rows its misfit would show as edges (the coarsened posterior of Miller and Dunson 2019)."""

MOST_STEPS = 5
_SETTLED = 0.5
"""EM stops when no correlation moves by more than this many standard errors."""
_MOST_WORK = 2e9
"""Rows times the cube of their missing columns. Beyond it, EM would take minutes."""
_LEAST_EIGENVALUE = 0.02


def worth(rows: Floats2) -> Floats2:
    """The number of rows that some rows count for."""
    return rows / (1 + rows / MOST_ROWS)


class Unavailable(Exception):
    """The moments cannot be had. The text says why, in words that follow "because"."""


@dataclass(frozen=True)
class SecondMoments:
    """All that the additive model knows of the data."""

    terms: tuple[Term, ...]
    means: Floats
    within: Floats2
    """The covariance of the columns around each site's own means."""
    between: Floats2
    """The covariance of those means, each weighted by its site's rows."""
    pairs: Floats2
    """The rows that hold each pair of variables."""
    sites: int
    notices: tuple[str, ...] = ()

    @property
    def starts(self) -> Ints:
        return column_starts(self.terms)


def gather_moments(schema: Schema, study: Study, steps: int = MOST_STEPS) -> Plan[SecondMoments]:
    """One round on complete data, a few more with holes, and up to five to scale measurements.

    Raises:
        Unavailable: A policy does not allow the moments, or there would be too many.
    """
    terms = yield from agree_scales(schema, study)
    widths = np.array([term.width for term in terms])
    if not (size := int(widths.sum())):
        raise Unavailable("no variable varies, or a site's policy does not allow their ranks")
    if size > MAX_COLUMNS:
        raise Unavailable(f"the variables make {size:,} columns, and the limit is {MAX_COLUMNS:,}")
    owners = np.repeat(np.arange(len(schema)), widths)

    def ask(means: Floats, covariance: Floats2 | None) -> Plan[tuple[SecondMoments, Floats, float]]:
        lower = np.zeros(0) if covariance is None else covariance[np.tri(size, dtype=bool)]
        request = Moments(
            study=study,
            variables=schema,
            terms=terms,
            means=to_fixed(means),
            covariance=to_fixed(lower),
        )
        answers = yield request
        sites, declined, pairs, totals, within, between = np.split(
            answers.sums, np.cumsum(request.lengths)[:-1]
        )
        if declined.any():
            raise Unavailable("a site's policy does not allow sums of products in this run")
        pairs = pairs[square(len(schema))]
        held: Ints2 = np.maximum(pairs[np.ix_(owners, owners)], 1)
        rows = max(float(from_fixed(between)[0]), 1)
        around = from_fixed(between)[square(size + 1)] / rows
        # A site keeps back what no other site can add to, and that leaves nothing to go by.
        known = np.outer(*[pairs.diagonal()[owners] > 0] * 2)
        products = from_fixed(within)[square(size)] * known
        found = SecondMoments(
            terms=terms,
            means=means + around[0, 1:],
            within=products / (held if covariance is None else rows),
            between=(around[1:, 1:] - np.outer(around[0, 1:], around[0, 1:])) * known,
            pairs=pairs.astype(float),
            sites=int(sites[0]),
        )
        return found, from_fixed(totals) / held.diagonal(), rows

    moments, means, rows = yield from ask(np.zeros(size), None)
    holes = float(widths @ (1 - moments.pairs.diagonal() / rows))
    if holes < 0.5 / rows:
        return moments
    if not steps or rows * holes**3 > _MOST_WORK:
        moments, *_ = yield from ask(means, None)
        notice = (
            "The rows have too many holes for EM, so each pair of variables was judged on the rows "
            "that hold both. Holes that depend on other values can then give a false edge a high "
            "confidence. Fewer variables would allow EM."
        )
        return replace(moments, within=positive_definite(moments.within), notices=(notice,))

    covariance = positive_definite(moments.within)
    for _ in range(steps):
        moments, *_ = yield from ask(means, covariance)
        deviations = _deviations(moments.within)
        moved = (moments.within - covariance) / np.outer(deviations, deviations)
        means, covariance = moments.means, moments.within
        if np.abs(moved).max() < _SETTLED / np.sqrt(worth(np.array(rows))):
            break
    return moments


def _deviations(covariance: Floats2) -> Floats:
    return np.sqrt(np.maximum(covariance.diagonal(), 1e-8))


def positive_definite(covariance: Floats2) -> Floats2:
    """Where each pair had its own rows, the entries need not be the covariance of any table."""
    units = np.outer(*[_deviations(covariance)] * 2)
    values, vectors = np.linalg.eigh(covariance / units)
    # An eigenvalue is lifted only as far as the most negative one shows the entries to be off.
    least = np.clip(-values[0], 0, _LEAST_EIGENVALUE)
    return np.asarray((vectors * np.maximum(values, least)) @ vectors.T * units)
