"""Score a family from its table of whole counts.

The score "bayes" is a marginal likelihood that does not fix how sharp a table is. It averages over
Dirichlet priors from nearly deterministic to nearly the child's own distribution, and over a model
in which the parents act independently. BDeu instead ties the sharpness to the size of the table.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from fedcd.discovery.tables.odds import additive_scores
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.study.machine import cores
from fedcd.sums.compiler.kernel import Kernel

SCORES = ("bayes", "bdeu", "bic")
_BAYES, _BDEU, _BIC = range(3)

FLAT = (0.01, 0.06, 0.3, 1.0)
"""The pseudocount of each cell, under the priors that treat all levels alike."""
CENTRED = (0.5, 2.0, 8.0, 32.0)
"""Their mean, under the priors that are centred on the child's own distribution."""
_LOOKUP = 256
_CELLS_FOR_THREADS = 200_000


class Scored(NamedTuple):
    values: Floats
    priors: Ints
    """The prior that suits each table best."""
    rows: Ints


class Scorer:
    def __init__(self, name: str, marginals: list[Ints]) -> None:
        """`marginals` holds each variable's observed counts."""
        self._kind = SCORES.index(name)
        self._levels = np.array([*map(len, marginals), 1])
        blocks = []
        for counts in marginals:
            centred = np.outer((counts + 1) / (counts + 1).mean(), CENTRED)
            block = np.hstack((np.tile(FLAT, (len(counts), 1)), centred))
            blocks += [block, block.sum(axis=0)]
        # A line for each level of a variable and one for their sum, and a column for each prior.
        self._priors = priors = np.vstack(blocks)
        self._firsts = np.cumsum(self._levels + 1) - (self._levels + 1)
        self._bases = gammaln(priors)
        rising = np.zeros((len(priors), _LOOKUP, priors.shape[1]))
        rising[:, 1:] = np.log(priors[:, None] + np.arange(_LOOKUP - 1)[:, None]).cumsum(axis=1)
        self._rising = rising.reshape(-1, priors.shape[1])

    def score(self, families: Ints2, tables: Ints) -> Scored:
        """`tables` holds the families' tables end to end, with the child varying fastest."""
        cells = self._levels[families].prod(axis=1)
        if len(tables) != cells.sum() or tables.min(initial=0) < 0:
            raise ValueError("the tables do not fit the families")
        if len(tables) < _CELLS_FOR_THREADS:
            return self._score(families, tables)
        starts = np.cumsum(cells) - cells
        cuts = np.searchsorted(starts, np.linspace(0, len(tables), cores() + 1)[1:-1], "right") - 1
        with ThreadPoolExecutor(cores()) as pool:
            parts = pool.map(self._score, np.split(families, cuts), np.split(tables, starts[cuts]))
        return Scored(*map(np.concatenate, zip(*parts, strict=True)))

    def _score(self, families: Ints2, tables: Ints) -> Scored:
        size, shapes = len(families), self._levels[families]
        scored = Scored(np.zeros(size), np.zeros(size, np.int64), np.zeros(size, np.int64))
        score_kernel(
            tables,
            shapes,
            self._firsts[families[:, 0]],
            self._priors,
            self._bases,
            self._rising,
            len(FLAT),
            self._kind,
            np.empty((2, self._priors.shape[1])),
            *scored,
        )
        if self._kind == _BAYES:
            additive = additive_scores(shapes, tables)
            both = ~np.isnan(additive)
            scored.values[both] = np.logaddexp(scored.values[both], additive[both]) - math.log(2)
        return scored

    def posterior(self, child: int, table: Ints, prior: int) -> Floats2:
        """The Dirichlet parameters of the child, for each configuration of its parents."""
        first, levels = self._firsts[child], self._levels[child]
        return np.asarray(table.reshape(-1, levels) + self._priors[first : first + levels, prior])


def _add_rising(
    sign: float,
    line: int,
    count: int,
    priors: Floats2,
    bases: Floats2,
    rising: Floats2,
    sums: Floats,
) -> None:
    """Add log Γ(a + count) - log Γ(a) for each prior's a."""
    if count < _LOOKUP:
        at = np.uint64(line * _LOOKUP + count)
        for prior in range(len(sums)):
            sums[prior] += sign * rising[at, prior]
        return
    for prior in range(len(sums)):
        x = priors[line, prior] + count
        stirling = (x - 0.5) * math.log(x) - x + 0.9189385332046727 + 1 / (12 * x)
        sums[prior] += sign * (stirling - bases[line, prior])


def _bdeu_or_likelihood(kind: int, counts: Ints, size: int, cells: int) -> float:
    """One configuration's part in BDeu (equivalent sample size 1), or in the log-likelihood."""
    total, prior = 0.0, 1 / cells
    for level in range(len(counts)):
        count = counts[level]
        if count and kind == _BDEU:
            total += math.lgamma(prior + count) - math.lgamma(prior)
        elif count:
            total += count * math.log(count / size)
    if kind == _BDEU:
        total += math.lgamma(prior * len(counts)) - math.lgamma(prior * len(counts) + size)
    return total


@Kernel
def score_kernel(
    tables: Ints,
    shapes: Ints2,
    firsts: Ints,
    priors: Floats2,
    bases: Floats2,
    rising: Floats2,
    flat: int,
    kind: int,
    scratch: Floats2,
    values: Floats,
    best: Ints,
    rows: Ints,
) -> None:
    sums, prior_influence = scratch[0], scratch[1]
    start = 0
    for family in range(len(shapes)):
        first, levels, configurations = firsts[family], shapes[family, 0], 1
        for column in range(1, shapes.shape[1]):
            configurations *= shapes[family, column]
        for prior in range(len(sums)):
            sums[prior] = prior_influence[prior] = 0.0
        total, classic = 0, 0.0
        for _ in range(configurations):
            counts, size = tables[start : start + levels], 0
            start += levels
            for level in range(levels):
                size += counts[level]
            total += size
            if size and kind != _BAYES:
                classic += _bdeu_or_likelihood(kind, counts, size, configurations * levels)
            elif size:
                for level in range(levels):
                    if counts[level]:
                        _add_rising(1.0, first + level, counts[level], priors, bases, rising, sums)
                _add_rising(-1.0, first + levels, size, priors, bases, rising, sums)
                for prior in range(flat, len(sums)):
                    weight = priors[first + levels, prior]
                    prior_influence[prior] += size * (weight + 1) / (size + weight)
        rows[family] = total
        if kind != _BAYES:
            penalty = math.log(max(total, 2)) / 2 * configurations * (levels - 1)
            values[family], best[family] = classic - (kind == _BIC) * penalty, 1
            continue
        top = 0
        for prior in range(len(sums)):
            # The centre was estimated from these rows, and is penalised by its influence.
            if prior >= flat:
                sums[prior] -= (levels - 1) / 2 * math.log(1 + prior_influence[prior] / levels)
            if sums[prior] > sums[top]:
                top = prior
        mass = 0.0
        for prior in range(len(sums)):
            if sums[prior] > sums[top] - 25:
                mass += math.exp(sums[prior] - sums[top])
        values[family], best[family] = sums[top] + math.log(mass / len(sums)), top
