"""Directed acyclic graphs over variables 0..n-1. A set of variables is an int, one bit each."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import TypeVar

Dag = Sequence[int]
"""The set of parents of each variable."""

Arc = tuple[int, int]
Node = TypeVar("Node")


def members(variables: int) -> list[int]:
    """The variables of a set, in order."""
    listed = []
    while variables:
        lowest = variables & -variables
        listed.append(lowest.bit_length() - 1)
        variables ^= lowest
    return listed


def as_set(variables: Iterable[int]) -> int:
    return sum(1 << variable for variable in set(variables))


def arcs(dag: Dag) -> list[Arc]:
    return sorted(
        (parent, child) for child, parents in enumerate(dag) for parent in members(parents)
    )


def from_arcs(size: int, pairs: Iterable[Arc]) -> list[int]:
    dag = [0] * size
    for parent, child in pairs:
        dag[child] |= 1 << parent
    return dag


def leads_to(dag: Dag, source: int, targets: int) -> bool:
    """Whether `source` is one of the set `targets`, or an ancestor of one."""
    goal, seen, pending = 1 << source, targets, targets
    while pending and not seen & goal:
        lowest = pending & -pending
        new = dag[lowest.bit_length() - 1] & ~seen
        seen |= new
        pending ^= lowest | new
    return bool(seen & goal)


def reachable(start: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The nodes in `start`, and all that any number of steps leads to from them."""
    reached, pending = set(), list(start)
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += step(node)
    return reached


def settled_arcs(dag: Dag, known: Callable[[int, int], bool] = lambda _p, _c: False) -> set[Arc]:
    """The arcs that point the same way in every equivalent DAG that respects what is `known`.

    These are the arcs of v-structures and the known ones, closed under the rules of Meek (1995).
    """
    neighbours = [set(members(parents)) for parents in dag]
    for parent, child in arcs(dag):
        neighbours[parent].add(child)
    settled = {
        (a, b)
        for a, b in arcs(dag)
        if known(a, b) or any(c != a and c not in neighbours[a] for c in members(dag[b]))
    }

    def forced(a: int, b: int) -> bool:
        if any((c, a) in settled and c not in neighbours[b] for c in neighbours[a]):
            return True
        shared = neighbours[a] & neighbours[b]
        into_b = [c for c in shared if (c, b) in settled]
        return (
            any((a, c) in settled for c in into_b)
            or any(
                d not in neighbours[c] and not dag[a] >> c & dag[a] >> d & 1
                for c, d in combinations(into_b, 2)
            )
            or any(
                (d, c) in settled and d not in neighbours[b] for c in into_b for d in neighbours[a]
            )
        )

    while new := {arc for arc in arcs(dag) if arc not in settled and forced(*arc)}:
        settled |= new
    return settled
