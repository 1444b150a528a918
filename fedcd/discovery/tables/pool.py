"""Choose the families whose tables are counted in the next round.

A search over orders needs the scores of many families at once, and rounds are slow. So each round
counts a pool: the families that nearly entered the graph, and their neighbours.
"""

from functools import cached_property

import numpy as np

from fedcd.discovery.orders import MANY_VARIABLES
from fedcd.discovery.tables.families import SMALL_TABLE, FamilySpace, Mask
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2

MOST_UNDOMINATED = 24
"""For each child, the most families to keep that score better than all their subsets."""
MOST_DOMINATED = 6
"""For each child, the most families to keep that one of their subsets beats."""
DOMINATED_REGRET = 12
"""Such a family is kept only if using it would lower the graph's score by less than this."""
BASES = 3
"""For each child, the number of kept families that are tried with one more parent. Among many
variables it is one."""
NEAR = 10
"""The number of parents that are tried with each of those families."""
PERIOD = 3
"""In this many rounds, a family of the graph is tried with each of its child's candidates."""
LONG_PERIOD = 17
"""In this many it is tried with every other variable, as a parent may show only beside another."""
CANDIDATES = 48
"""A child's candidates are this many variables that score best as its only new parent."""
TWO_STEPS_AWAY, IN_A_KEPT_FAMILY, ANY_VARIABLE = 0.4, 0.3, 0.02
"""The weights with which a variable is drawn as a new parent. A neighbour's weight is 1."""


class Pool:
    """The families of one round, once the search has been through them."""

    def __init__(
        self, space: FamilySpace, families: Ints2, scores: Floats, regrets: Floats, graph: Ints2
    ) -> None:
        self._space, self._graph, self.scores = space, graph, scores
        best_subset = np.append(scores, -np.inf)[space.subsets(families)].max(axis=1)
        undominated = scores > best_subset
        dominated = ~undominated & (regrets < DOMINATED_REGRET)
        self._undominated = _lowest(families[undominated], regrets[undominated], MOST_UNDOMINATED)
        self._dominated = _lowest(families[dominated], regrets[dominated], MOST_DOMINATED)

    def core(self) -> Ints2:
        """The graph, what is one removal or reversal from it, and the families that are kept."""
        space, graph = self._space, self._graph
        nearby = space.shrunk(graph), reversals(space, graph)
        return space.distinct(
            graph, space.required_graph, *nearby, self._undominated, self._dominated
        )

    def additions(self, step: int, candidates: Mask, rng: np.random.Generator) -> Ints2:
        """Families of the graph with one more parent: near ones, and the others in turn."""
        turns = np.arange(self._space.size) + step
        wanted = candidates & ((turns % PERIOD == 0) | (step < 2))[:, None]
        wanted |= self._near(self._graph, rng) | (~candidates & (turns % LONG_PERIOD == 0))
        return self._space.grown(self._graph, wanted)

    def neighbours(self, rng: np.random.Generator) -> Ints2:
        """Neighbours of some kept families, and exchanges of a parent in the graph."""
        space, ranks = self._space, _ranks(self._undominated)
        fewer, count = space.shrunk(self._graph), 1 if space.size > MANY_VARIABLES else BASES
        bases = np.concatenate(
            (
                _lowest(self._undominated, (ranks + 2) * rng.exponential(size=len(ranks)), count),
                _lowest(fewer, rng.random(len(fewer)), 1),
            )
        )
        grown = space.grown(bases, self._near(bases, rng))
        # Large tables take most of the time, and are tried only where the graph has them.
        room = np.maximum(2 * space.cells(self._graph), SMALL_TABLE)
        grown = grown[space.cells(grown) <= room[grown[:, 0]]]
        return np.concatenate(
            (grown, space.shrunk(self._undominated[ranks < MOST_UNDOMINATED // 2]))
        )

    def _near(self, bases: Ints2, rng: np.random.Generator) -> Mask:
        """For each base, a draw of `NEAR` variables that favours those close to its child."""
        size = self._space.size
        draws = self._closeness[bases[:, 0]] * rng.random((len(bases), size))
        return np.asarray(draws >= np.sort(draws, axis=1)[:, -min(NEAR, size), None])

    @cached_property
    def _closeness(self) -> Floats2:
        space = self._space
        arcs, kept = space.arcs(self._graph)[:, :-1], space.arcs(self._undominated)[:, :-1]
        links = arcs | arcs.T
        two_steps = np.array([links[linked].any(axis=0) for linked in links])
        weights = links + TWO_STEPS_AWAY * two_steps + IN_A_KEPT_FAMILY * (kept | kept.T)
        return np.asarray((weights + ANY_VARIABLE) * space.allowed)


def screened(space: FamilySpace, additions: Ints2, scores: Floats) -> Mask:
    """`candidates[child, parent]`, from the scores of families that each have one new parent."""
    return space.arcs(_lowest(additions, -scores, CANDIDATES))[:, :-1]


def reversals(space: FamilySpace, graph: Ints2) -> Ints2:
    """For each arc, its ends' families with the arc turned round, and each other's parents."""
    candidates = []
    parents, allowed = space.parent_lists(graph), space.allowed
    for child, of_child in enumerate(parents):
        for parent in (parent for parent in of_child if allowed[parent, child]):
            rest, of_parent = [v for v in of_child if v != parent], parents[parent]
            for base, offered in (([parent, *of_parent, child], rest), ([child, *rest], of_parent)):
                more = [v for v in offered if v not in base and allowed[base[0], v]]
                candidates += [base, base + more, *([*base, v] for v in more)]
    families = space.of([family for family in candidates if len(family) <= 1 + space.most_parents])
    cells: Floats = space.levels[families].prod(axis=1, dtype=float)
    return families[cells <= space.most_cells]


def _ranks(families: Ints2) -> Ints:
    """Each family's place among those of its child, if they are sorted by child."""
    return np.asarray(np.arange(len(families)) - np.searchsorted(families[:, 0], families[:, 0]))


def _lowest(families: Ints2, losses: Floats, most: int) -> Ints2:
    ranked = families[np.lexsort((losses, families[:, 0]))]
    return ranked[_ranks(ranked) < most]
