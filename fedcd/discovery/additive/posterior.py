"""The posterior over graphs with hidden common causes, by Gibbs sampling.

Several chains each cool from an empty graph, and then run at the true temperature. Their draws do
not depend on the run's seed, so that no confidence does.
"""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fedcd.discovery.additive import kernel
from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.moments import Unavailable
from fedcd.discovery.additive.scores import (
    AS_PARENT,
    COUNT,
    FIRST,
    KEY,
    MOST_COLUMNS,
    MOST_PARENTS,
    PARTNERS,
    SHIFTED,
    Arrays,
)
from fedcd.discovery.orders import MANY_VARIABLES
from fedcd.study.arrays import Floats, Floats2, Ints2
from fedcd.study.graph import Arc, Dag, arcs, as_set, members
from fedcd.study.knowledge import Rules
from fedcd.study.machine import cores

# The prior.
EDGES_A_VARIABLE, LEAST_VARIABLES = 2.0, 20
"""An arc's prior odds are the first over the number of variables, or over the second if more."""
MARGIN, ODDS = 2.5, 1.5
"""Bends and site effects must beat chance by this many standard deviations, and these log-odds."""
HIDDEN_SHARES = {0.07: 0.5, 0.22: 0.5}
"""The share of links that are hidden causes is small or large, each with this prior probability."""

# The effort.
CHAINS = 4
TEMPERATURES = (20.0, 11.0, 6.0, 3.3, 1.8, 1.0)
MOVES = 50
"""At each temperature, for each variable."""
TALLIED = 4
"""The tallies come from this many times as many moves."""
CHAIN_TEMPERATURE = 4.0
"""A chain whose mean log posterior is this much below the best one's counts for 1/e of it."""

_CANDIDATES, _CLEAR_STATISTIC = 12, 30.0
"""Most moves pair a variable with this many others, above all where χ² beats chance by this."""
_UNLIKELY = 0.002
_GREEDY = 50.0
_SLOTS = 2**18


@dataclass(frozen=True)
class Posterior:
    arcs: Floats2
    """`arcs[parent, child]` is the probability of that direct cause."""
    hidden: Floats2
    """For each pair, the probability that a hidden common cause links it, and no edge."""
    best: list[int]
    """The parents of each variable in the likeliest graph."""
    partners: list[Arc]
    """The pairs that share a hidden cause in that graph."""
    shifted: list[int]
    """The variables that have their own intercept at each site in that graph."""

    @property
    def links(self) -> Floats2:
        return self.arcs + self.arcs.T + self.hidden


def sample_posterior(
    model: AdditiveModel, rules: Rules, arc_log_odds: Floats2 | None = None
) -> Posterior:
    """`arc_log_odds[parent, child]` is evidence for that arc which the moments do not hold."""
    sampler = Sampler(model, rules, arc_log_odds)
    # The chains of one thread share a cache of scores. What is in it changes no draw.
    chains = CHAINS // sampler.effort_divisor
    threads = min(cores(), chains)
    run = functools.partial(sampler.run, sampler.proposal_weights())
    with ThreadPoolExecutor(threads) as pool:
        shares = pool.map(run, [range(first, chains, threads) for first in range(threads)])
    done = sorted((chain for share in shares for chain in share), key=lambda chain: chain.number)
    means = np.array([chain.mean for chain in done])
    weights = np.exp((means - means.max()) / CHAIN_TEMPERATURE)
    directed, hidden = np.average([chain.chances for chain in done], axis=0, weights=weights)
    winner = max(done, key=lambda chain: round(chain.value, 3))
    best = [as_set(row[FIRST : FIRST + row[COUNT]]) for row in winner.graph.tolist()]
    return Posterior(
        arcs=np.maximum(directed, sampler.required),
        hidden=hidden,
        best=best,
        partners=[(a, b) for a, b in np.argwhere(winner.closed >= kernel.PAIRED).tolist() if a < b],
        shifted=sampler.shifted(best),
    )


class Sampler:
    """What all chains share: the model, the prior, and how often each pair is proposed."""

    def __init__(
        self, model: AdditiveModel, rules: Rules, arc_log_odds: Floats2 | None = None
    ) -> None:
        self.model, self.rules = model, rules
        self.size = size = len(model.widths)
        self.effort_divisor = 2 if size > MANY_VARIABLES else 1
        """Of the number of chains, and of their moves."""
        self.required = np.zeros((size, size), np.int64)
        for parent, child in arcs(rules.required):
            self.required[parent, child] = 1
        varied = model.widths > 0
        known = np.outer(varied, varied) & (model.pairs > 0) & ~np.eye(size, dtype=bool)
        # Where knowledge rules out one direction, the other gets the prior of both.
        self.edge_odds = math.log(EDGES_A_VARIABLE / max(size, LEAST_VARIABLES))
        prior = self.edge_odds + math.log(2) * ~rules.allowed.T
        self.arc_log_odds = np.ascontiguousarray(
            prior + (0 if arc_log_odds is None else arc_log_odds)
        )
        self.closed = self.required | ~(rules.allowed & known)
        open_pairs = known & (self.required + self.required.T == 0)
        # Where misfit can fake a whole edge, it can fake the signs of a hidden cause too.
        self.may_hide = (open_pairs & (model.misfit_factors < 1)).astype(np.int64)
        self.may_hide[members(rules.uncaused)] = self.may_hide[:, members(rules.uncaused)] = 0
        self.codes = np.random.default_rng(0).integers(2**62, size=(3, size))
        self.moments = np.vstack((model.total, model.within))
        self.constants = np.array([model.rows, model.sites, model.link_penalty, MARGIN, ODDS])
        self.known = known

    @staticmethod
    def check(model: AdditiveModel, rules: Rules) -> None:
        """The kernel trusts that the required parents are within its limits."""
        for child, parents in enumerate(map(members, rules.required)):
            if len(parents) > MOST_PARENTS or model.widths[[child, *parents]].sum() > MOST_COLUMNS:
                raise Unavailable("a variable has more required parents than the model can take")

    def proposal_weights(self) -> Floats2:
        """A weight for each pair, by how dependent it is alone or given all other variables."""
        model = self.model
        precision = np.linalg.inv(model.within + 1e-3 * np.eye(len(model.within)))
        partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        squares = np.maximum(model.sum_by_pair(partial), model.sum_by_pair(model.within**2) / 4)
        excess = squares * model.rows / model.penalty_factors - np.outer(model.widths, model.widths)
        excess = np.round(excess, 3) * self.known
        among_best = excess >= np.sort(excess, axis=1)[:, -min(_CANDIDATES, self.size), None]
        clear = np.clip(excess / _CLEAR_STATISTIC, 0, 1) * (among_best | among_best.T)
        weights = clear / 2 + 0.3 / self.size
        return np.asarray(np.round(weights, 6) * self.known)

    def run(self, proposal_weights: Floats2, numbers: range) -> list["Chain"]:
        arrays = self.arrays()
        return [Chain(self, arrays, number).run(proposal_weights) for number in numbers]

    def arrays(self) -> Arrays:
        widest = np.sort(self.model.widths)[-MOST_PARENTS - 4 :].sum()
        side = 2 * min(widest, MOST_COLUMNS) + 8
        return Arrays(
            moments=self.moments,
            starts=self.model.starts,
            penalty_factors=self.model.penalty_factors,
            constants=self.constants,
            codes=self.codes,
            graph=self.graph(self.rules.required),
            cache=np.zeros((_SLOTS, 2), np.int64),
            scores=np.zeros(_SLOTS),
            columns=np.zeros(widest + side, np.int64),
            work=np.zeros((side, side)),
            slopes=np.zeros((side, side)),
        )

    def graph(self, dag: Dag) -> Ints2:
        graph = np.zeros((self.size, FIRST + MOST_PARENTS + 2), np.int64)
        for row, parents in zip(graph, map(members, dag), strict=True):
            parents = parents[:MOST_PARENTS]
            row[COUNT], row[FIRST : FIRST + len(parents)] = len(parents), parents
            row[KEY] = np.bitwise_xor.reduce(self.codes[AS_PARENT, parents])
        return graph

    def move(
        self,
        arrays: Arrays,
        closed: Ints2,
        trios: Ints2,
        uniforms: Floats,
        temperature: float = 1.0,
        sharpness: float = 1.0,
    ) -> tuple[Floats2, Floats]:
        """Make some moves. Returns their tallies, and the change that each made."""
        tallies, trace = np.zeros((3 * self.size, self.size)), np.zeros(len(trios))
        kernel.sample_graphs(
            *arrays,
            closed,
            self.arc_log_odds,
            self.may_hide * (temperature == 1),
            self.edge_odds + _hidden_odds(arrays.graph),
            trios,
            uniforms,
            temperature,
            sharpness,
            np.zeros((3, 65)),
            np.zeros(self.size + 8, np.int64),
            tallies,
            trace,
        )
        return tallies.reshape(3, self.size, self.size), trace

    def shifted(self, dag: Dag) -> list[int]:
        """The variables that the site shifts, given their parents in `dag`."""
        arrays = self.arrays()._replace(graph=self.graph(dag))
        trios = np.repeat(np.arange(self.size), 3).reshape(-1, 3)
        self.move(arrays, np.ones_like(self.closed), trios, np.zeros(self.size))
        return list(np.flatnonzero(arrays.graph[:, SHIFTED]).tolist())


def _hidden_odds(graph: Ints2) -> Floats:
    """For each number of hidden causes in a graph of this size, the log-odds of one more."""
    shares, priors = np.array(list(HIDDEN_SHARES.items())).T
    links = graph[:, COUNT].sum() + graph[:, PARTNERS].sum() / 2
    counts = np.arange(len(graph) + 2)[:, None]
    logs = np.log(priors) + links * np.log1p(-shares) + counts * np.log(shares / (1 - shares))
    # An edge's prior is shared between its two directions.
    return np.asarray(np.diff(np.logaddexp.reduce(logs, axis=1)) + math.log(2))


class Chain:
    def __init__(self, sampler: Sampler, arrays: Arrays, number: int) -> None:
        self.sampler, self.number, self.rng = sampler, number, np.random.default_rng(number)
        self.graph = sampler.graph(sampler.rules.required)
        self.arrays, self.closed = arrays._replace(graph=self.graph), sampler.closed.copy()
        self.value = self.mean = 0.0
        """The log posterior now, and its mean over the tallied moves, above that of the start."""
        self.chances = np.zeros((2, sampler.size, sampler.size))
        """Of each arc, and of each hidden cause."""

    def run(self, proposal_weights: Floats2) -> "Chain":
        weights = proposal_weights
        for temperature in TEMPERATURES:
            self._advance(self._trios(weights, MOVES), temperature)
            links = self.chances[0] + self.chances[0].T + self.chances[1] + self._links()
            weights = 0.3 * proposal_weights + np.sqrt(np.round(np.minimum(links, 1), 6))
        # Every pair that may be linked is visited, so that none is left without a tally.
        visited = np.argwhere(np.triu(links > _UNLIKELY))[:, [0, 1, 1]]
        trios = np.vstack((self._trios(weights, TALLIED * MOVES), *[visited] * TALLIED))
        self.mean = self._advance(self.rng.permutation(trios), 1.0)
        chances = self.chances
        for sharpness in (2.0, 5.0, _GREEDY):
            self._advance(self._trios(weights, MOVES // 3), 1.0, sharpness)
        self.chances = chances
        return self

    def _links(self) -> Floats2:
        present = self._arcs()
        return present + present.T

    def _arcs(self) -> Floats2:
        listed = np.arange(MOST_PARENTS + 2) < self.graph[:, COUNT, None]
        present = np.zeros((self.sampler.size, self.sampler.size))
        present[self.graph[:, FIRST:][listed], np.nonzero(listed)[0]] = 1
        return present

    def _prior(self) -> float:
        sampler = self.sampler
        chosen = self._arcs() > sampler.required
        return float(sampler.arc_log_odds[chosen].sum())

    def _advance(self, trios: Ints2, temperature: float, sharpness: float = 1.0) -> float:
        """Make some moves, and return the mean log posterior over them."""
        start, prior = self.value, self._prior()
        uniforms = self.rng.random(len(trios))
        tallies, trace = self.sampler.move(
            self.arrays, self.closed, trios, uniforms, temperature, sharpness
        )
        prior = self._prior() - prior  # The temperature divides only the scores.
        self.value += temperature * (trace.sum() - prior) + prior
        directed, hidden, visits = tallies
        self.chances = np.array([directed, hidden + hidden.T]) / np.maximum(visits + visits.T, 1)
        return start + float(trace.cumsum().sum()) / max(len(trace), 1)

    def _trios(self, weights: Floats2, moves: int) -> Ints2:
        """A pair drawn by its weight, and mostly a third variable drawn by its weight with one."""
        size, running = self.sampler.size, np.cumsum(weights)
        if not running[-1]:
            return np.zeros((0, 3), np.int64)
        first, second, kind = self.rng.random((3, moves * size // self.sampler.effort_divisor))
        one, other = np.divmod(np.searchsorted(running, first * running[-1], "right"), size)
        bounds = np.append(0, running[size - 1 :: size])
        third = (
            np.searchsorted(running, bounds[one] + second * np.diff(bounds)[one], "right") % size
        )
        return np.column_stack((one, other, np.where((kind < 0.3) | (third == one), other, third)))
