"""Judge a graph's edges on observed values, each move on the rows that hold all its variables."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fedcd.discovery.lim.explore import Explorer
from fedcd.discovery.lim.fits import Fit, Fits, Regression, Steps
from fedcd.federation.newton import PRECISE, ROUGH
from fedcd.study.graph import Arc, arcs, as_set, leads_to, members, settled_arcs

_CANDIDATES = 12
_LEAST_GAIN = 5e-3
_CLOSING_ROUNDS = 2
"""The last rounds make no move, so that the final graph's equations can converge."""
_CLEAR_LEAD = 3.0
"""In log-likelihood: a Bayes factor of 20."""
_CHANCE_LEAD = (0.0, 0.25, 0.75)
"""The lead that Gaussian noise can give by chance, as a multiple of the square root of the rows,
for an edge with 0, 1 or 2 continuous ends."""
_CHANCE_LEAD_OF_SHAPES = (0.0, 0.25, 0.25)
"""The same where each noise has a fitted shape, so that a Gaussian one is taken for what it is."""


class Change(NamedTuple):
    child: int
    before: int
    after: int


Move = tuple[Change, ...]


class Refiner:
    def __init__(self, explorer: Explorer, fits: Fits, incomplete: int) -> None:
        """`incomplete` is the set of variables with holes. If empty, `fits` are the explorer's."""
        self.explorer, self.fits, self.incomplete = explorer, fits, incomplete
        self.space, self.dag = explorer.space, list(explorer.dag)
        self.finished = False
        self._visited = {tuple(self.dag)}

    def run(self, rounds: int, move: bool = True) -> Steps[None]:
        """Climb while a move gains. Without `move`, only fit the graph and its rivals."""
        for left in reversed(range(rounds)):
            waiting = [fit for fit in self.equations().values() if fit.remaining > PRECISE]
            for candidate in (*self._moves(), *self._contrasts().values()):
                gain, uncertainty = self._gain(candidate)
                if uncertainty > max(abs(gain) / 10, PRECISE) or (gain > 0 and uncertainty > ROUGH):
                    waiting += [fit for pair in self._sides(candidate) for fit in pair]
            waiting = [fit for fit in waiting if fit.remaining > PRECISE / 4]
            yield from self.fits.step(waiting)
            if not (move and left >= _CLOSING_ROUNDS and self._advance()) and not waiting:
                break
        self.finished = not self._improvements()

    def equations(self) -> dict[int, Fit]:
        return {child: self._fit(child, self.dag[child], 0) for child in self.explorer.varied}

    def _fit(self, child: int, parents: int, among: int) -> Fit:
        family = Regression(child, parents, among & self.incomplete & ~parents & ~(1 << child))
        if fit := self.fits.known.get(family):
            return fit
        near = (
            fits.known.get(Regression(child, current))
            for current in (parents, self.dag[child])
            for fits in (self.fits, self.explorer.fits)
        )
        return self.fits.get(family, next((f for f in near if f and f.remaining < 5), None))

    def _sides(self, move: Move) -> list[tuple[Fit, Fit]]:
        among = 0
        for child, before, after in move:
            among |= 1 << child | before | after
        return [(self._fit(c, old, among), self._fit(c, new, among)) for c, old, new in move]

    def _gain(self, move: Move) -> tuple[float, float]:
        """The gain in score so far, and how far unfinished fits may still move it."""
        sides = self._sides(move)
        uncertainty = sum(old.remaining + new.remaining for old, new in sides)
        if not all(old.steps and new.steps for old, new in sides):
            return 0.0, math.inf
        before, after = (sum(map(self.fits.score, side)) for side in zip(*sides, strict=True))
        if math.isinf(before):  # Too few rows hold the family, so it has to lose a parent.
            (_, old, new), *others = move
            return (_LEAST_GAIN * 2 if new < old and not others else -math.inf), 0.0
        return after - before, uncertainty

    def _reversal(self, parent: int, child: int) -> Move:
        dag = self.dag
        return (
            Change(child, dag[child], dag[child] ^ 1 << parent),
            Change(parent, dag[parent], dag[parent] | 1 << child),
        )

    def _moves(self) -> Iterator[Move]:
        dag = self.dag
        for child in self.explorer.varied:
            current = dag[child]
            added = self.explorer.candidates(child, current)[: 2 * _CANDIDATES]
            added = [v for v in added if not leads_to(dag, child, 1 << v)][:_CANDIDATES]
            moves: list[Move] = [
                (Change(child, current, current ^ 1 << v),) for v in members(current) + added
            ]
            for parent in members(current):
                moves.append(self._reversal(parent, child))
            yield from filter(self._after, moves)

    def _after(self, move: Move) -> list[int] | None:
        """The graph after a move, if the move can be made."""
        dag = self.dag.copy()
        for child, before, after in move:
            if dag[child] != before or not self.space.admits(child, after):
                return None
            dag[child] = after
        cyclic = any(leads_to(dag, child, after & ~before) for child, before, after in move)
        return None if cyclic else dag

    def _improvements(self) -> list[Move]:
        gains = {move: self._gain(move) for move in self._moves()}
        good = [
            move
            for move, (gain, uncertainty) in gains.items()
            if gain > _LEAST_GAIN + uncertainty / 2
            and tuple(self._after(move) or ()) not in self._visited
        ]
        return sorted(good, key=lambda move: -round(gains[move][0], 3))

    def _advance(self) -> bool:
        """Make the best moves that do not touch each other's families."""
        before = self.dag
        for move in self._improvements():
            # Each move has its current rows, so a series of gains can lead back to its start.
            if (dag := self._after(move)) and tuple(dag) not in self._visited:
                self.dag = dag
                self._visited.add(tuple(dag))
        return self.dag != before

    def _contrasts(self) -> dict[Arc, Move]:
        """For each edge that independences leave open, both directions given the other parents."""
        settled = settled_arcs(self.dag, self.space.rules.fixes)
        contrasts: dict[Arc, Move] = {}
        for parent, child in arcs(self.dag):
            rest = self.dag[child] ^ 1 << parent
            if (parent, child) not in settled and self.space.fits_limits(parent, rest | 1 << child):
                contrasts[parent, child] = (
                    Change(child, self.dag[child], rest),
                    Change(parent, rest, rest | 1 << child),
                )
        return contrasts

    def _lead(self, move: Move, chance: float) -> float:
        """By how much the graph leads the one after a move, beyond what chance could give it."""
        gain, uncertainty = self._gain(move)
        return -gain - uncertainty - chance * math.sqrt(self._sides(move)[0][0].rows)

    def leads(self, doubted: int = 0) -> dict[Arc, float]:
        """The edges that the noise directs clearly, each with its lead in log-likelihood.

        The noise of a variable in `doubted` is not to be trusted, and directs none of its edges.
        """
        chances = _CHANCE_LEAD_OF_SHAPES if self.fits.surrogate.least_squares else _CHANCE_LEAD
        leads = {
            arc: self._lead(move, chances[sum(self.fits.layout.continuous[v] for v in arc)])
            for arc, move in self._contrasts().items()
            if not as_set(arc) & doubted
        }
        return {arc: lead for arc, lead in leads.items() if lead > _CLEAR_LEAD}

    def settled(self, doubted: int = 0) -> set[Arc]:
        """The edges whose direction the knowledge, the noise or the independences decide."""
        leads, fixes = self.leads(doubted), self.space.rules.fixes
        return {
            arc
            for arc in settled_arcs(self.dag, lambda a, b: fixes(a, b) or (a, b) in leads)
            if not self._after(self._reversal(*arc))
            or self._lead(self._reversal(*arc), 0) > _CLEAR_LEAD
        }
