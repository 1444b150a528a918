"""Greedy hill climbing in few rounds (Zanga et al. 2025, Algorithms 2 and 3).

The whole climb runs on the gains known so far, with guesses for the rest. The sites are then
asked about everything that was guessed, and the climb runs again from its first guess. A climb
that guessed nothing is exactly the one that asks before every move.
"""

from collections import deque
from collections.abc import Generator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from fedcd.discovery.hc.gains import TOLERANCE, Gains
from fedcd.study.arrays import Floats
from fedcd.study.graph import Dag, arcs, members
from fedcd.study.knowledge import Rules
from fedcd.sums.tables.batch import Group

_MOST_AHEAD = 192
"""The families to ask about before they are needed. Twice as many save hardly a round."""
_MORE_AHEAD_EACH_ROUND, _ROUNDS_BEFORE_ASKING_AHEAD = 96, 6
_WORK_AHEAD = 250_000_000
"""In queries times rows. On large tables, asking ahead would take longer than the rounds saved."""


class _Move(NamedTuple):
    """Add or delete the arc parent -> child, or reverse it. Ties go to the first in this order."""

    parent: int
    child: int
    of_parent: int
    """For a reversal, the parent's parents when the move was scored. Otherwise -1."""
    of_child: int
    """The child's parents when the move was scored."""


def hill_climb(gains: Gains, rules: Rules, rows: int) -> Generator[list[Group], Floats, Dag]:
    """Yield batches of queries, receive their gains, and return the final graph."""
    certain = [rules.required]
    most_ahead = min(_MOST_AHEAD, _WORK_AHEAD // max(rows * len(rules.required), 1))
    for rounds in count(1):
        dag = _Climb(gains, certain).run()
        if not gains.guessed:
            break
        # Late rounds follow a few variables one move at a time, so asking ahead is cheap there.
        ahead = _MORE_AHEAD_EACH_ROUND * max(rounds - _ROUNDS_BEFORE_ASKING_AHEAD, 0)
        gains.look_ahead(dag, min(ahead, most_ahead))
        questions = gains.questions()
        gains.learn((yield questions) if questions else np.zeros(0))
    return dag


class _Climb:
    def __init__(self, gains: Gains, certain: list[tuple[int, ...]]) -> None:
        """Go on from the last of the `certain` graphs, and add those reached without a guess."""
        self.gains, self.certain = gains, certain
        # Each move is scored on its own rows, so a series of gains can lead back to its start.
        self.visited = set(certain)
        size = len(certain[-1])
        self.dag, self.children, self.ancestors = [0] * size, [0] * size, [0] * size
        for parent, child in arcs(certain[-1]):
            self._toggle(parent, child)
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
        for a, b in incoming + [
            (child, grandchild) for grandchild in members(self.children[child])
        ]:
            gain = self.gains.reversal(a, b, dag[a], dag[b])
            if gain > TOLERANCE:
                heappush(self.heap, (-gain, _Move(a, b, dag[a], dag[b])))

    def _after(self, move: _Move) -> tuple[int, ...]:
        dag = self.dag.copy()
        dag[move.child] ^= 1 << move.parent
        if move.of_parent >= 0:
            dag[move.parent] |= 1 << move.child
        return tuple(dag)

    def _is_current(self, move: _Move) -> bool:
        return move.of_child == self.dag[move.child] and move.of_parent in (
            -1,
            self.dag[move.parent],
        )

    def _makes_cycle(self, move: _Move) -> bool:
        if move.of_parent >= 0:
            return any(self.ancestors[other] >> move.parent & 1 for other in members(move.of_child))
        return bool(self.ancestors[move.parent] >> move.child & 1)

    def _best(self) -> _Move | None:
        tied: list[tuple[float, _Move]] = []
        returning = []
        while self.heap and (not tied or self.heap[0][0] < tied[0][0] + TOLERANCE):
            _, move = entry = heappop(self.heap)
            if not self._is_current(move):
                continue
            if self._makes_cycle(move):
                self.cyclic.append(entry)
            elif self._after(move) in self.visited:
                returning.append(entry)
            else:
                tied.append(entry)
        for entry in tied + returning:
            heappush(self.heap, entry)
        return min((move for _, move in tied), default=None)

    def _take(self, move: _Move) -> None:
        self._toggle(move.parent, move.child)
        if move.of_parent >= 0:
            self._toggle(move.child, move.parent)
        self.visited.add(reached := tuple(self.dag))
        if not self.gains.guessed:
            self.certain.append(reached)
        if move.of_child >> move.parent & 1:  # With an arc gone, some cycles may be gone too.
            blocked, self.cyclic = self.cyclic, []
            for entry in blocked:
                if self._is_current(entry[1]):
                    heappush(self.cyclic if self._makes_cycle(entry[1]) else self.heap, entry)
        if move.of_parent >= 0:
            self._offer(move.parent)
        self._offer(move.child)

    def _toggle(self, parent: int, child: int) -> None:
        """Add or delete an arc, and pass the change in ancestors down as far as it reaches."""
        self.dag[child] ^= 1 << parent
        self.children[parent] ^= 1 << child
        pending = deque([child])
        while pending:
            variable = pending.popleft()
            ancestors = self.dag[variable]
            for other in members(ancestors):
                ancestors |= self.ancestors[other]
            if ancestors != self.ancestors[variable]:
                self.ancestors[variable] = ancestors
                pending += members(self.children[variable])
