"""Turn a noisy release into the additive model's second moments, and count what the noise cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedcd.discovery.additive.moments import SecondMoments, floor_eigenvalues
from fedcd.discovery.private.scores import has_trend, normal_scores
from fedcd.model.privacy import Release
from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.schema import Schema
from fedcd.sums.terms import Term, column_owners

MOST_ROWS = 8_000
"""The search counts no more rows than this. Binning and uncorrected holes leave a bias that does
not shrink with the rows, and would otherwise show as false edges in a large study."""
UNBINNED_SHARE = 0.7
"""Given a binned measurement, its causes and effects stay linked through the variation within its
bins. The model removes this share of that variance. With straight effects, 1 would be exact."""
_MOST_HIDDEN = 0.25
"""The variance within bins is taken to be at most this share, however coarse the bins are."""
CLEARLY_HELD = 4.0
"""In standard deviations of the noise. A noisy count below this may truly be 0."""
NOISE_IN_FAMILIES = 4.0
"""Given other variables, a correlation's sampling error stays the same, while its noise grows. So
the search counts the noise's variance this many times. With less, noisy data gave wrong arrows."""
LEAST_EIGENVALUE = 1.0
"""As a share of the spread that noise gives to the eigenvalues of a correlation matrix."""
_EIGENVALUE_FLOORS = 0.02, 0.5
_LEAST_VARIANCE = 0.25
"""As a share of what the margins predict. Noise alone could make a variance negative."""


@dataclass(frozen=True)
class NoisyCovariances:
    schema: Schema
    release: Release

    @cached_property
    def shares(self) -> list[Floats]:
        return [np.array(shares) for shares in self.release.shares]

    @cached_property
    def _raw_scores(self) -> list[Floats2]:
        both = zip(self.release.scores, self.shares, strict=True)
        return [np.reshape(scores, (len(scores), len(shares))) for scores, shares in both]

    @cached_property
    def _weights(self) -> list[Floats]:
        return [np.sqrt(s**2 @ p) for s, p in zip(self._raw_scores, self.shares, strict=True)]

    @cached_property
    def scores(self) -> list[Floats2]:
        """Each with variance 1."""
        return [s / w[:, None] for s, w in zip(self._raw_scores, self._weights, strict=True)]

    @cached_property
    def owners(self) -> Ints:
        """The variable of each score."""
        return np.repeat(np.arange(len(self.schema)), [len(scores) for scores in self.scores])

    @cached_property
    def pairs(self) -> Floats2:
        pairs = np.minimum(self.release.pairs, sum(self.release.sites.values()))
        return np.asarray(pairs * (pairs > CLEARLY_HELD * self.release.count_noise))

    @cached_property
    def _score_pairs(self) -> Floats2:
        """The rows that hold each pair of scores."""
        return np.asarray(self.pairs[np.ix_(self.owners, self.owners)])

    @cached_property
    def _covariances(self) -> tuple[Floats2, Floats2, Floats2]:
        """The covariances within and between sites, and the deviation of the noise in the first.

        All three are scaled so that each score has a total variance of 1.
        """
        held, release = np.maximum(self._score_pairs, 1), self.release
        within = np.array(release.within) / held * (self._score_pairs > 0)
        between = (
            np.array(release.between)
            / max(sum(release.sites.values()), 1)
            * (self._score_pairs > 0)
        )
        expected = np.concatenate(self._weights) ** 2
        np.fill_diagonal(within, np.maximum(within.diagonal(), _LEAST_VARIANCE * expected))
        np.fill_diagonal(between, np.maximum(between.diagonal(), -within.diagonal() / 10))
        units = np.outer(*[np.sqrt((within + between).diagonal())] * 2)
        return within / units, between / units, release.noise / held / units

    @cached_property
    def _errors(self) -> Floats2:
        """The variance of each correlation, from sampling and from noise."""
        return np.asarray(1 / np.maximum(self._score_pairs, 1) + self._covariances[2] ** 2)

    @cached_property
    def effective_rows(self) -> Floats2:
        """For each pair, the rows without noise that would measure its best correlation as well."""
        return self._rows(self._errors)

    def _rows(self, errors: Floats2) -> Floats2:
        rows = np.zeros_like(self.pairs)
        np.maximum.at(rows, np.ix_(self.owners, self.owners), 1 / errors)
        return np.asarray(rows * (self.pairs > 0))

    @cached_property
    def correlations(self) -> Floats2:
        """Of the scores over all sites."""
        within, between, _ = self._covariances
        return self._repaired(self._evened(within) + between)

    def _repaired(self, correlations: Floats2) -> Floats2:
        """Noise can make some variables seem to predict another perfectly. So no eigenvalue is
        left smaller than the noise could have made it."""
        noise = self._covariances[2][self._score_pairs > 0]
        spread = float(np.median(noise)) * len(correlations) ** 0.5 if len(noise) else 0
        least = np.clip(LEAST_EIGENVALUE * spread, *_EIGENVALUE_FLOORS)
        return floor_eigenvalues(correlations, least)

    def _evened(self, within: Floats2) -> Floats2:
        """The model takes all correlations of a pair to be equally sure. So the noisier ones are
        scaled down until chance makes them no larger than the best."""
        rows = np.maximum(self.effective_rows[np.ix_(self.owners, self.owners)], 1e-9)
        evened = within / np.sqrt(np.maximum(self._errors * rows, 1))
        np.fill_diagonal(evened, within.diagonal())
        return np.asarray(evened)

    def second_moments(self, site_effects: bool) -> SecondMoments:
        within, between, _ = self._covariances
        within = self._evened(within)
        for v, variable in enumerate(self.schema):
            if variable.cuts is not None:
                trend = np.searchsorted(self.owners, v)
                hidden = 1 - float(normal_scores(self.shares[v]) ** 2 @ self.shares[v])
                within[trend, trend] *= 1 - UNBINNED_SHARE * min(hidden, _MOST_HIDDEN)
        total = self._repaired(within + between)
        within = self._repaired(within) if site_effects else total
        judged = self._rows(self._errors + (NOISE_IN_FAMILIES - 1) * self._covariances[2] ** 2)

        terms, means, blocks = zip(*map(self._columns, range(len(self.schema))), strict=True)
        columns = column_owners(terms)
        slopes = np.zeros((len(columns), len(self.owners)))
        for v, block in enumerate(blocks):
            slopes[np.ix_(columns == v, self.owners == v)] = block
        return SecondMoments(
            terms=terms,
            means=np.concatenate(means),
            within=slopes @ within @ slopes.T,
            between=slopes @ (total - within) @ slopes.T,
            pairs=judged / (1 + judged / MOST_ROWS),
            rows=sum(self.release.sites.values()),
            sites=len(self.release.sites) if site_effects else 1,
        )

    def _columns(self, v: int) -> tuple[Term, Floats, Floats2]:
        """A variable's columns in the model, their means, and their slopes on its scores."""
        scores, shares = self.scores[v], self.shares[v]
        if has_trend(self.schema[v]):  # The model takes it as a measurement, with its trend first.
            term = Term(basis="normal scores", bends=True, knots=(-1, 0, 1), scores=(-1, 0, 1))
            return term, np.zeros(term.width), np.eye(term.width, len(scores))
        return Term(levels=tuple(range(1, len(shares)))), shares[1:], (scores * shares).T[1:]
