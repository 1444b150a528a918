"""The Gaussian model of all sites: second moments, corrected for missing values by EM."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedcd.federation.plan import Plan
from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.sums.fields import lower_half
from fedcd.sums.gaussian.moments import Moments
from fedcd.sums.terms import Term, column_owners, column_starts
from fedcd.sums.wire import to_fixed

MOST_ROWS = 20_000
"""No number of rows counts for more than this. The model is only ever nearly right, and with more
rows its misfit would show as edges (the coarsened posterior of Miller and Dunson 2019)."""

MOST_STEPS = 5
_TOLERANCE = 0.5
"""EM stops when no correlation moves by more than this many standard errors."""
_MOST_WORK = 1e12
"""Rows times the cube of their missing columns. Beyond it, each step of EM would take minutes."""
_LEAST_EIGENVALUE = 0.02
_CLEARLY_NOT_NOISE = 3
"""In standard deviations of the noise."""


def effective_rows(rows: Floats2) -> Floats2:
    """The sample size that the posterior assumes. It levels off at `MOST_ROWS`."""
    return rows / (1 + rows / MOST_ROWS)


class Unavailable(Exception):
    """The moments cannot be had. The text says why, in words that follow "because"."""


@dataclass(frozen=True)
class SecondMoments:
    """The means and covariances of the columns that `terms` make."""

    terms: tuple[Term, ...]
    means: Floats
    within: Floats2
    """The covariance of the columns around each site's own means."""
    between: Floats2
    """The covariance of those means, each weighted by its site's rows."""
    pairs: Floats2
    """The rows that hold each pair of variables."""
    rows: float
    sites: int
    pairwise: bool = False
    """Whether the holes were too many for EM, so that each entry rests on different rows."""
    noisy: bool = False
    """Whether the sites added noise to some entries."""

    @property
    def starts(self) -> Ints:
        return column_starts(self.terms)

    @property
    def total(self) -> Floats2:
        return self.within + self.between


def gather_moments(
    schema: Schema,
    terms: tuple[Term, ...],
    study: Study,
    steps: int = MOST_STEPS,
    request: type[Moments] = Moments,
    complete_rows: bool = False,
) -> Plan[SecondMoments]:
    """One round on complete data, and up to `steps` more with missing values.

    Raises:
        Unavailable: A site declines the request.
    """
    owners = column_owners(terms)

    def ask(means: Floats, covariance: Floats2 | None) -> Plan[tuple[SecondMoments, Floats]]:
        """The moments, and the mean of each column's observed values."""
        asked = request(
            study=study,
            variables=schema,
            terms=terms,
            means=to_fixed(means),
            covariance=to_fixed(np.zeros(0) if covariance is None else lower_half(covariance)),
            complete_rows=complete_rows,
        )
        answers = yield asked
        if answers["declined"] and request.optional:
            raise Unavailable("a site's policy does not allow sums of products in this run")
        pairs, rows = answers["pairs"], max(float(answers["between"][0, 0]), 1)
        observed = np.maximum(pairs[np.ix_(owners, owners)], 1)
        shift, products = answers["between"][0, 1:] / rows, answers["between"][1:, 1:] / rows
        # A site keeps back what no other site can add to, and that leaves nothing to go by.
        known = np.outer(*[pairs.diagonal()[owners] > 0] * 2)
        behind = observed if covariance is None else rows
        within = answers["within"] * known / behind
        if answers.noise and (noisy := asked.noisy()).any():
            within = _denoised(within, behind, noisy, answers.noise)
        moments = SecondMoments(
            terms=terms,
            means=means + shift,
            within=within,
            between=(products - np.outer(shift, shift)) * known,
            pairs=pairs.astype(float),
            rows=rows,
            sites=int(answers["sites"]),
            noisy=bool(answers.noise and asked.noisy().any()),
        )
        return moments, answers["totals"] / observed.diagonal()

    moments, means = yield from ask(np.zeros(len(owners)), None)
    holes_a_row = float((1 - moments.pairs.diagonal()[owners] / moments.rows).sum())
    if holes_a_row < 0.5 / moments.rows:
        return moments
    if not steps or moments.rows * holes_a_row**3 > _MOST_WORK:
        moments, _ = yield from ask(means, None)
        return replace(moments, within=positive_definite(moments.within), pairwise=True)

    covariance = positive_definite(moments.within)
    for _ in range(steps):
        moments, _ = yield from ask(means, covariance)
        deviations = _deviations(moments.within)
        moved = (moments.within - covariance) / np.outer(deviations, deviations)
        means, covariance = moments.means, moments.within
        if np.abs(moved).max() < _TOLERANCE / np.sqrt(effective_rows(np.array(moments.rows))):
            break
    return moments


def _denoised(
    covariance: Floats2, rows: Floats2 | float, noisy: NDArray[np.bool_], deviation: float
) -> Floats2:
    """Keep the noise that the sites added to their sums of products from passing for edges.

    Each noisy entry is shrunk until, between independent columns, it varies as an exact one does.
    One that stands clear of the noise hardly changes. Then no combination of columns is left with
    less variance than the noise alone could take from it.
    """
    variances, noise = np.maximum(covariance.diagonal(), 0), noisy * (deviation / rows) ** 2
    by_chance = np.outer(variances, variances) / rows
    signal = np.maximum(by_chance, covariance**2 - _CLEARLY_NOT_NOISE**2 * noise) + 1e-300
    least = deviation * np.sqrt(noisy.sum(axis=1)) / np.broadcast_to(rows, noisy.shape).diagonal()
    units = np.sqrt(np.outer(least, least))
    shrunk = covariance * np.sqrt(signal / (signal + noise))
    return np.asarray(floor_eigenvalues(shrunk / units, 1) * units)


def _deviations(covariance: Floats2) -> Floats:
    return np.sqrt(np.maximum(covariance.diagonal(), 1e-8))


def positive_definite(covariance: Floats2) -> Floats2:
    """Repair a covariance whose entries rest on different rows, and so need not fit together."""
    units = np.outer(*[_deviations(covariance)] * 2)
    correlations = covariance / units
    # An eigenvalue is lifted only as far as the most negative one shows the entries to be off.
    least = np.clip(-np.linalg.eigvalsh(correlations)[0], 0, _LEAST_EIGENVALUE)
    return floor_eigenvalues(correlations, least) * units


def floor_eigenvalues(matrix: Floats2, least: float) -> Floats2:
    """The nearest symmetric matrix with no eigenvalue below `least`."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, least)) @ vectors.T)
