"""Find the best graph when every family is scored on the same rows.

Each round searches the orders over the families scored so far. It then asks about the families
that would matter if one variable moved elsewhere in the best order.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from graphlib import TopologicalSorter
from itertools import accumulate

import numpy as np

from fedcd.discovery.lim.fits import Fit, Fits, Regression, Steps
from fedcd.discovery.orders import search_orders
from fedcd.federation.newton import PRECISE, ROUGH
from fedcd.study.arrays import Floats2
from fedcd.study.graph import Dag, as_set, members
from fedcd.study.knowledge import Rules
from fedcd.sums.regression.linear import MAX_PARAMETERS

Table = list[dict[int, float]]

_ALL_SUBSETS = 5
"""A variable with this many possible parents, or fewer, has all its families fitted."""
_CANDIDATES = 24
"""The most additions that are tried for one family."""
_LEAST_SHARE_OF_PENALTY = 0.25
"""A parent is tried only if the surrogate expects it to gain this share of its penalty."""
_OPTIMISM = 2.0
"""An unfinished fit may yet gain this many times what its next Newton step should."""
_RESOLUTION = 1e-3
"""Scores are rounded to this, so that rounding errors break no tie."""
_PATIENCE = 4
"""The search ends after this many rounds with the same graph."""
_SURROGATE_PASSES = 12
"""The most searches on the surrogate alone, before the sites are asked to fit anything."""
_MOST_SURCHARGE = 10
"""An edge between variables that few rows hold together costs at most this many times more."""
_LAST_RESORT = -1e11
"""The score of the required parents alone, where the rows are too few even for them."""


class Space:
    """The families that the knowledge and the limits allow."""

    def __init__(self, fits: Fits, rules: Rules, max_parameters: int = MAX_PARAMETERS) -> None:
        self.layout, self.rules, self.max_parameters = fits.layout, rules, max_parameters
        self.size = len(rules.required)
        self.optional = [
            as_set(np.flatnonzero(rules.allowed[:, child]).tolist()) & ~rules.required[child]
            for child in range(self.size)
        ]
        self.oversized: set[int] = set()
        """The variables for which some family had too many parameters to be tried."""

    def admits(self, child: int, parents: int) -> bool:
        required = self.rules.required[child]
        return parents & ~self.optional[child] == required and self.fits_limits(child, parents)

    def fits_limits(self, child: int, parents: int) -> bool:
        if parents == self.rules.required[child]:
            return True
        if parents.bit_count() > self.rules.max_parents:
            return False
        if self.layout.parameters(child, members(parents)) > self.max_parameters:
            self.oversized.add(child)
            return False
        return True


class Explorer:
    def __init__(self, fits: Fits, space: Space, pairs: Floats2, seed: int, start: Dag) -> None:
        """`pairs` counts the rows that really hold each pair of variables."""
        self.fits, self.space, self.surrogate = fits, space, fits.surrogate
        self.required = space.rules.required
        self.rng = np.random.default_rng(seed)
        graph = {child: members(parents) for child, parents in enumerate(start)}
        self.order = list(TopologicalSorter(graph).static_order())
        self.start, self.dag = start, list(start)
        self.varied = [child for child in range(space.size) if fits.layout.widths[child]]
        self._enumerated = [v for v in self.varied if space.optional[v].bit_count() <= _ALL_SUBSETS]
        self.candidates = cache(self._candidates)
        self._guess = cache(self._guessed_score)
        # Imputed values repeat the chance patterns of the observed ones, so their edges cost more.
        rows, widths = self.surrogate.rows, fits.layout.widths
        imputed = np.minimum(rows / np.maximum(pairs, 1) - 1, _MOST_SURCHARGE)
        penalties = min(fits.penalty(rows, 1), rows) * np.outer(widths, widths)
        self._surcharges = (penalties * imputed).tolist()
        self._edge_penalties = penalties * (1 + imputed)
        self._shrunk = cache(self._shrink)

    def run(self, rounds: int) -> Steps[None]:
        """Make `dag` the best graph that at most `rounds` rounds find."""
        exhaustive = self._enumerated == self.varied
        for child, parents in self._subsets() if exhaustive else self._first_families():
            self.fits.get(Regression(child, parents))
        chosen: list[Fit] = []
        outscored: set[Regression] = set()
        same = 0
        for left in reversed(range(rounds)):
            waiting = [fit for fit in chosen if fit.remaining > PRECISE]
            waiting += [
                fit
                for fit in self.fits.known.values()
                if fit.remaining > ROUGH and fit.family not in outscored
            ]
            if not waiting:
                break
            yield from self.fits.step(waiting)
            before, table = self.dag, self._table()
            ranked = self._search(table)
            outscored = set(self._outscored(table, ranked))
            same = same + 1 if self.dag == before else 0
            if same >= _PATIENCE or not left:
                break
            chosen = [self.fits.get(Regression(c, parents)) for c, parents in self._rivals()]
            for child, parents, near in () if exhaustive else self._proposals(ranked):
                self.fits.get(
                    Regression(child, parents), self.fits.known.get(Regression(child, near))
                )

    def _first_families(self) -> list[tuple[int, int]]:
        """Search on the surrogate alone, and return the families around its best graph."""
        table: Table = [{parents: 0.0} for parents in self.required]
        for child in self.varied:
            table[child][self.required[child]] = self._guess(child, self.required[child])
        ranked = self._search(table)
        for _ in range(_SURROGATE_PASSES):
            new = {(c, f) for c, f, _ in self._proposals(ranked, False) if f not in table[c]}
            for child, parents in new:
                if math.isfinite(score := self._guess(child, parents)):
                    table[child][parents] = score
            if not new:
                break
            ranked = self._search(table)
        first = [(c, dag[c]) for dag in (self.required, self.start) for c in self.varied]
        first += [(child, parents) for child, parents, _ in self._proposals(ranked)]
        return first + self._subsets()

    def _subsets(self) -> list[tuple[int, int]]:
        """All the families of the variables that have few."""
        families = []
        for child in self._enumerated:
            subsets = [self.required[child]]
            for parent in members(self.space.optional[child]):
                subsets += [parents | 1 << parent for parents in subsets]
            families += [
                (child, parents) for parents in subsets if self.space.admits(child, parents)
            ]
        return families

    def _table(self) -> Table:
        table: Table = [{parents: _LAST_RESORT} for parents in self.required]
        for (child, parents, _), fit in self.fits.known.items():
            if fit.steps and (score := self.fits.score(fit)) > _LAST_RESORT:
                table[child][parents] = score - self._surcharge(child, parents)
        return table

    def _outscored(self, table: Table, ranked: list[list[int]]) -> Iterator[Regression]:
        """The families that further Newton steps would leave below a subset of their parents."""
        for family, fit in self.fits.known.items():
            scores = table[family.child]
            if fit.remaining > ROUGH and family.parents in scores:
                best = scores[_best_within(ranked[family.child], family.parents)]
                if scores[family.parents] + _OPTIMISM * fit.remaining < best:
                    yield family

    def _surcharge(self, child: int, parents: int) -> float:
        return float(sum(self._surcharges[child][parent] for parent in members(parents)))

    def _search(self, table: Table) -> list[list[int]]:
        """Update the order and the graph. Returns each variable's families, best first."""
        ranked = [ranking(scores) for scores in table]
        offered = [(child, parents) for child, sets in enumerate(ranked) for parents in sets]
        size, width = self.space.size, max(parents.bit_count() for _, parents in offered)
        families = np.full((len(offered), 2 + width), size)
        for row, (child, parents) in zip(families, offered, strict=True):
            row[: 1 + parents.bit_count()] = child, *members(parents)
        scores = np.array([table[child][parents] for child, parents in offered]).round(3)
        best = search_orders(families, scores, np.array(self.order), self.rng, slack=0.0)
        self.order = best.order.tolist()
        self.dag = self.dag.copy()
        for child, earlier in zip(self.order, self._prefixes(), strict=False):
            self.dag[child] = _best_within(ranked[child], earlier)
        return ranked

    def _prefixes(self) -> list[int]:
        return list(accumulate((1 << variable for variable in self.order), initial=0))

    def _situations(self) -> Iterator[tuple[int, int]]:
        """Each variable, with each set of predecessors that one move in the order can give it."""
        prefixes = self._prefixes()
        for child, earlier in zip(self.order, prefixes, strict=False):
            if not self.fits.layout.widths[child]:
                continue
            required, parents = self.required[child], self.dag[child]
            options = [earlier, *(earlier ^ 1 << parent for parent in members(parents))]
            options += [
                earlier | 1 << other for other in self.candidates(child, parents)[:_CANDIDATES]
            ]
            options += prefixes[:: 1 + len(prefixes) // 64]
            possible = self.space.optional[child] | required
            for allowed in dict.fromkeys(option & possible for option in options):
                if not required & ~allowed:
                    yield child, allowed

    def _rivals(self) -> list[tuple[int, int]]:
        """The families in the graph, and those that reversing one of its edges would use."""
        families = [(child, self.dag[child]) for child in self.varied]
        for child in self.varied:
            for parent in members(self.dag[child]):
                families += [
                    (child, self.dag[child] ^ 1 << parent),
                    (parent, self.dag[parent] | 1 << child),
                ]
        return [
            (child, parents) for child, parents in families if self.space.admits(child, parents)
        ]

    def _proposals(
        self, ranked: list[list[int]], thorough: bool = True
    ) -> Iterator[tuple[int, int, int]]:
        """Families to score next, each with a known one near it.

        A `thorough` list also has those which the surrogate expects to gain nothing.
        """
        seen = set()
        for child, allowed in self._situations():
            best = _best_within(ranked[child], allowed)
            families = [best, self._grow(child, best, allowed)]
            families.append(self._grow(child, self.dag[child] & allowed, allowed))
            if thorough:
                added = [v for v in self.candidates(child, best) if allowed >> v & 1]
                families += [
                    best | 1 << v for v in added[: _CANDIDATES if best == self.dag[child] else 1]
                ]
                families += [best ^ 1 << parent for parent in members(best)]
            for parents in families:
                if (child, parents) not in seen and self.space.admits(child, parents):
                    yield child, parents, best
                seen.add((child, parents))

    def _guessed_score(self, child: int, parents: int) -> float:
        if not self.space.admits(child, parents):
            return -math.inf
        size = self.fits.layout.parameters(child, members(parents))
        penalty = self.fits.penalty(self.surrogate.rows, size)
        if parents == self.required[child] and math.isinf(penalty):
            return _LAST_RESORT
        return round(
            -self.surrogate.loss(child, parents) - penalty - self._surcharge(child, parents), 3
        )

    def _candidates(self, child: int, parents: int) -> list[int]:
        """The parents that could be added, the most promising first."""
        gains = self.surrogate.additions(child, parents).round(3).tolist()
        least = (_LEAST_SHARE_OF_PENALTY * self._edge_penalties[child]).tolist()
        options = members(self.space.optional[child] & ~parents)
        return sorted((v for v in options if gains[v] >= least[v]), key=lambda v: -gains[v])

    def _grow(self, child: int, parents: int, allowed: int) -> int:
        """Add parents while the surrogate gains, then remove those that no longer help."""
        while True:
            best = next((v for v in self.candidates(child, parents) if allowed >> v & 1), None)
            if best is None or self._guess(child, parents | 1 << best) <= self._guess(
                child, parents
            ):
                return self._shrunk(child, parents)
            parents |= 1 << best

    def _shrink(self, child: int, parents: int) -> int:
        options = [parents, *(parents ^ 1 << parent for parent in members(parents))]
        best = max(options, key=lambda option: self._guess(child, option))
        return best if best == parents else self._shrunk(child, best)


def _best_within(ranked: list[int], allowed: int) -> int:
    return next(parents for parents in ranked if not parents & ~allowed)


def ranking(scores: Mapping[int, float]) -> list[int]:
    """The sets of parents, best first, without those that are no better with a parent fewer."""
    rounded = {parents: round(score / _RESOLUTION) for parents, score in scores.items()}
    useful = [
        parents
        for parents, score in rounded.items()
        if all(rounded.get(parents ^ 1 << one, -math.inf) < score for one in members(parents))
    ]
    return sorted(useful, key=lambda parents: (-rounded[parents], parents.bit_count(), parents))
