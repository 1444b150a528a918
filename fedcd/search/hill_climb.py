"""Greedy hill climbing in few rounds (Zanga et al. 2025, Algorithms 2 and 3).

The whole climb runs on the gains known so far, with guesses for the rest. The sites are then
asked about everything that was guessed, and the climb runs again. A climb that guessed nothing
is exactly the one that asks before every move.
"""

from collections.abc import Generator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from fedcd.core.graph import Dag, leads_to, members
from fedcd.core.knowledge import Rules
from fedcd.core.native import Floats
from fedcd.protocol.batch import Group
from fedcd.search.gains import TOLERANCE, Gains


class _Move(NamedTuple):
    """Add or delete the arc parent -> child, or reverse it. Ties go to the first in this order."""

    parent: int
    child: int
    above: int
    """For a reversal, the parent's parents when the move was scored. Otherwise -1."""
    beside: int
    """The child's parents when the move was scored."""


def hill_climb(gains: Gains, rules: Rules) -> Generator[list[Group], Floats, Dag]:
    """Yield batches of queries, receive their gains, and return the final graph."""
    rounds = 0
    while True:
        dag = _Climb(gains, rules).run()
        if not gains.guessed:
            return dag
        # Late rounds follow a few variables one move at a time, so asking ahead is cheap there.
        rounds += 1
        gains.look_ahead(dag, 32 * min(max(rounds - 7, 0), 6))
        questions = gains.questions()
        gains.learn((yield questions) if questions else np.zeros(0))


class _Climb:
    def __init__(self, gains: Gains, rules: Rules) -> None:
        self.gains = gains
        self.dag = list(rules.required)
        self.children = [0] * len(self.dag)
        # Each move is scored on its own rows, so a series of gains can lead back to its start.
        self.visited = {tuple(self.dag)}
        self.heap: list[tuple[float, _Move]] = []
        self.cyclic: list[tuple[float, _Move]] = []

    def run(self) -> Dag:
        for child in range(len(self.dag)):
            self._offer(child)
        while (move := self._best()) is not None:
            self._take(move)
        return self.dag

    def _offer(self, child: int) -> None:
        """Queue the moves whose gain depends on this variable's parents."""
        dag = self.dag
        for gain, parent in self.gains.toggles(child, dag[child]):
            heappush(self.heap, (-gain, _Move(parent, child, -1, dag[child])))
        incoming = [(parent, child) for parent in members(dag[child])]
        for a, b in incoming + [(child, below) for below in members(self.children[child])]:
            gain = self.gains.reversal(a, b, dag[a], dag[b])
            if gain > TOLERANCE:
                heappush(self.heap, (-gain, _Move(a, b, dag[a], dag[b])))

    def _after(self, move: _Move) -> list[int]:
        dag = self.dag.copy()
        dag[move.child] ^= 1 << move.parent
        if move.above >= 0:
            dag[move.parent] |= 1 << move.child
        return dag

    def _makes_cycle(self, move: _Move) -> bool:
        arc = 1 << move.parent
        if move.above >= 0:
            return leads_to(self.dag, move.parent, move.beside ^ arc)
        return not move.beside & arc and leads_to(self.dag, move.child, arc)

    def _best(self) -> _Move | None:
        tied: list[tuple[float, _Move]] = []
        returning = []
        while self.heap and (not tied or self.heap[0][0] < tied[0][0] + TOLERANCE):
            _, move = entry = heappop(self.heap)
            if move.beside != self.dag[move.child] or move.above not in (-1, self.dag[move.parent]):
                continue
            if self._makes_cycle(move):
                self.cyclic.append(entry)
            elif tuple(self._after(move)) in self.visited:
                returning.append(entry)
            else:
                tied.append(entry)
        for entry in tied + returning:
            heappush(self.heap, entry)
        return min((move for _, move in tied), default=None)

    def _take(self, move: _Move) -> None:
        self.dag = self._after(move)
        self.visited.add(tuple(self.dag))
        self.children[move.parent] ^= 1 << move.child
        if move.beside >> move.parent & 1:  # With an arc gone, some cycles are gone too.
            while self.cyclic:
                heappush(self.heap, self.cyclic.pop())
        if move.above >= 0:
            self.children[move.child] |= 1 << move.parent
            self._offer(move.parent)
        self._offer(move.child)
