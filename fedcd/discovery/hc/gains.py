"""The coordinator's cache: the gain of every move that the sites have been asked about."""

import math
from collections.abc import Iterator
from itertools import islice

from fedcd.discovery.hc.forecast import likely_parents
from fedcd.study.arrays import Floats, Ints
from fedcd.study.graph import Dag, leads_to, members
from fedcd.study.knowledge import Rules
from fedcd.study.limits import MAX_BATCH_CELLS, MAX_TABLE_CELLS
from fedcd.sums.tables.batch import Group

TOLERANCE = 1e-6
"""Gains that differ by less are tied, and a move must gain more."""

ParentSet = tuple[int, int]
"""A child and its set of parents."""
Reversal = tuple[int, int, int, int]
"""An arc's parent and child, and the sets of parents of both."""


class Gains:
    """Gives the gains that are known, guesses the others, and remembers which it guessed."""

    def __init__(self, levels: Ints, rules: Rules, most_parameters: float) -> None:
        """`most_parameters` is the most whose penalty a gain of one nat a row could outweigh."""
        self._levels: list[int] = levels.tolist()
        self._rules, self._most_parameters = rules, most_parameters
        self._allowed = [column.nonzero()[0].tolist() for column in rules.allowed.T]
        self._addition_gains: dict[ParentSet, dict[int, float]] = {}
        self._toggles: dict[ParentSet, list[tuple[float, int]]] = {}
        self._reversals: dict[Reversal, float] = {}
        self._last_known: dict[int, int] = {}
        self._past_parents = [0] * len(levels)
        """Every parent that each variable has had in some climb."""
        self._guessed_families: dict[ParentSet, int | None] = {}
        """Each maps to the child's latest set of parents whose gains were known."""
        self._guessed_reversals: dict[Reversal, None] = {}
        self._asked: dict[ParentSet, list[int]] = {}
        self.oversized: set[int] = set()
        """The variables that were denied a parent only because the table would be too large."""

    def toggles(self, child: int, parents: int) -> list[tuple[float, int]]:
        """The gain of each variable whose addition or deletion would raise the score."""
        known = self._toggles.get((child, parents))
        if known is None:
            self._guessed_families.setdefault((child, parents), self._last_known.get(child))
        else:
            self._last_known[child] = parents
        return known or []

    def reversal(self, parent: int, child: int, of_parent: int, of_child: int) -> float:
        """The gain of reversing an arc, given the sets of parents of its two ends."""
        key = parent, child, of_parent, of_child
        known = self._reversals.get(key)
        if known is not None:
            return known
        if not (
            self._rules.allowed[child, parent] and self._possible(parent, of_parent | 1 << child)
        ):
            self._reversals[key] = math.nan
            return math.nan
        self._guessed_reversals[key] = None
        gained = self._addition_gains.get((parent, of_parent), {}).get(child, math.nan)
        return gained - self._addition_gains.get((child, of_child ^ 1 << parent), {}).get(
            parent, math.nan
        )

    @property
    def guessed(self) -> bool:
        return bool(self._guessed_families or self._guessed_reversals)

    def look_ahead(self, dag: Dag, families: int) -> None:
        """Add up to this many families to the guesses: those that the climb may reach next."""
        frontier = list(self._guessed_families.items())
        for (child, parents), _ in frontier:
            self._past_parents[child] |= parents
        for (child, parents), known in frontier:
            if known is None or families < len(frontier):
                continue
            # A batch that had to be split would cost the round that this is meant to save.
            room = MAX_BATCH_CELLS // (2 * len(frontier) * sum(self._levels))
            likely = self._likely(dag, child, parents, known)
            for ahead in islice(likely, families // len(frontier)):
                if (child, ahead) in self._toggles or not self._possible(child, ahead):
                    continue
                if (room := room - self._cells(child, ahead)) < 0:
                    break
                self._guessed_families.setdefault((child, ahead), None)
                for parent in members(ahead):
                    self.reversal(parent, child, dag[parent], ahead)
                for grandchild, its_parents in enumerate(dag):
                    if its_parents >> child & 1:
                        self.reversal(child, grandchild, ahead, its_parents)

    def _likely(self, dag: Dag, child: int, parents: int, known: int) -> Iterator[int]:
        ranked = [v for _, v in sorted(self._moves(child, known), reverse=True)]
        additions = [v for v in ranked if not (parents >> v & 1 or leads_to(dag, child, 1 << v))]
        optional = ~self._rules.required[child]
        deletions = [v for v in ranked if (parents & known) >> v & 1]
        return likely_parents(parents, additions, deletions, self._past_parents[child] & optional)

    def questions(self) -> list[Group]:
        """The queries that would replace every guess so far."""
        wanted: dict[ParentSet, set[int]] = {}
        for child, parents in self._guessed_families:
            wanted.setdefault((child, parents), set()).update(self._additions(child, parents))
            for parent in self._deletions(child, parents):
                wanted.setdefault((child, parents ^ 1 << parent), set()).add(parent)
        self._asked = {
            family: sorted(unknown)
            for family, candidates in wanted.items()
            if (unknown := candidates.difference(self._addition_gains.get(family, ())))
        }
        groups = [Group(child, members(ps), new) for (child, ps), new in self._asked.items()]
        return groups + [side for key in self._guessed_reversals for side in self._sides(*key)]

    def learn(self, answers: Floats) -> None:
        """Take the gains of the last `questions`, in order."""
        gains = iter(answers.tolist())
        for family, candidates in self._asked.items():
            self._addition_gains.setdefault(family, {}).update(zip(candidates, gains, strict=False))
        for key in self._guessed_reversals:
            self._reversals[key] = next(gains) - next(gains)
        for child, parents in self._guessed_families:
            moves = self._moves(child, parents)
            self._toggles[child, parents] = [move for move in moves if move[0] > TOLERANCE]
        self._guessed_families, self._guessed_reversals = {}, {}

    def _moves(self, child: int, parents: int) -> list[tuple[float, int]]:
        """The gain of each addition and deletion on which some site answered."""
        moves = [(gain, v) for v, gain in self._addition_gains.get((child, parents), {}).items()]
        moves += [
            (-self._addition_gains[child, parents ^ 1 << parent][parent], parent)
            for parent in self._deletions(child, parents)
        ]
        return [move for move in moves if not math.isnan(move[0])]

    def _possible(self, child: int, parents: int) -> bool:
        fits = self._cells(child, parents) <= MAX_TABLE_CELLS
        return fits and parents.bit_count() <= self._rules.max_parents

    def _cells(self, child: int, parents: int) -> int:
        return self._levels[child] * math.prod([self._levels[v] for v in members(parents)])

    def _parameters(self, child: int, parents: int) -> int:
        return self._cells(child, parents) // self._levels[child] * (self._levels[child] - 1)

    def _deletions(self, child: int, parents: int) -> list[int]:
        return members(parents & ~self._rules.required[child])

    def _additions(self, child: int, parents: int) -> list[int]:
        """The allowed parents, less those that could not outweigh their penalty on any data."""
        if parents.bit_count() >= self._rules.max_parents:
            return []
        levels = self._levels
        cells, parameters = self._cells(child, parents), self._parameters(child, parents)
        usable_sizes = set()
        for size in set(levels):
            # A row gains at most the entropy of the child, or of the new parent.
            if parameters * (size - 1) < self._most_parameters * math.log(min(size, levels[child])):
                if cells * size <= MAX_TABLE_CELLS:
                    usable_sizes.add(size)
                else:
                    self.oversized.add(child)
        return [
            v for v in self._allowed[child] if levels[v] in usable_sizes and not parents >> v & 1
        ]

    def _sides(self, parent: int, child: int, of_parent: int, of_child: int) -> Iterator[Group]:
        """The arc that a reversal adds, then the one that it deletes, on their joint rows."""
        rest = of_child ^ 1 << parent
        gaining, losing = (
            self._parameters(parent, of_parent | 1 << child),
            self._parameters(child, of_child),
        )
        yield Group(parent, members(of_parent), (child,), members(rest & ~of_parent), losing)
        yield Group(child, members(rest), (parent,), members(of_parent & ~rest), gaining)
