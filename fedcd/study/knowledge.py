"""Prior knowledge: tiers and edge rules, checked by name and compiled for a search."""

import graphlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fedcd.study.errors import InputError
from fedcd.study.graph import as_set, from_arcs
from fedcd.study.text import listing, name_key


@dataclass(frozen=True)
class Rules:
    """What a search may do, over the agreed variables."""

    allowed: NDArray[np.bool_]
    """`allowed[parent, child]`."""
    required: tuple[int, ...]
    """The set of required parents of each variable."""
    max_parents: int
    uncaused: int = 0
    """The set of variables that have no cause, recorded or hidden, such as a randomised one."""

    def fixes(self, parent: int, child: int) -> bool:
        """Whether the knowledge alone gives this arc its direction."""
        return not self.allowed[child, parent]


class Knowledge(BaseModel):
    """The `[knowledge]` table of a study file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tiers: tuple[tuple[str, ...], ...] = ()
    forbidden: tuple[tuple[str, str], ...] = ()
    required: tuple[tuple[str, str], ...] = ()

    def names(self) -> list[str]:
        return [name for part in (*self.tiers, *self.forbidden, *self.required) for name in part]

    def contradictions(self) -> list[str]:
        """Every way in which no graph can satisfy the knowledge."""
        problems = []
        tier_of: dict[str, int] = {}
        for number, tier in enumerate(self.tiers, 1):
            for name in tier:
                if (first := tier_of.setdefault(name_key(name), number)) != number:
                    problems.append(f"{name!r} is in tiers {first} and {number}. Keep it in one.")
        forbidden = {(name_key(a), name_key(b)) for a, b in self.forbidden}
        order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for source, target in self.required:
            a, b = name_key(source), name_key(target)
            order.add(b, a)
            if (a, b) in forbidden:
                problems.append(f"{source} -> {target} is required and forbidden. Remove one rule.")
            if a in tier_of and b in tier_of and tier_of[a] > tier_of[b]:
                problems.append(
                    f"{source} -> {target} is required, but runs from tier {tier_of[a]} back to "
                    f"tier {tier_of[b]}. Remove the edge or change the tiers."
                )
        try:
            order.prepare()
        except graphlib.CycleError as error:
            spelling = {name_key(name): name for name in self.names()}
            cycle = " -> ".join(spelling[key] for key in error.args[1])
            problems.append(f"the required edges form a cycle, {cycle}. Remove one of them.")
        return problems

    def check_cap(self, max_parents: int | None) -> None:
        """Refuse a cap on parents that the required edges alone exceed."""
        edges = {(name_key(a), name_key(b)): f"{a} -> {b}" for a, b in self.required}
        for child, count in Counter(b for _, b in edges).items():
            if max_parents is not None and count > max_parents:
                named = listing(text for (_, b), text in edges.items() if b == child)
                raise InputError(
                    f"The required edges {named} exceed max-parents = {max_parents}. "
                    "Raise the cap or require fewer edges."
                )

    def compile(
        self, variables: Sequence[str], max_parents: int | None, uncaused: Sequence[str] = ()
    ) -> Rules:
        """The rules over `variables`, which include every variable that is named here."""
        position = {name_key(name): index for index, name in enumerate(variables)}

        def places(names: Sequence[str]) -> list[int]:
            return [position[name_key(name)] for name in names]

        allowed = ~np.eye(len(variables), dtype=bool)
        for earlier, later in combinations(map(places, self.tiers), 2):
            for parent, child in product(later, earlier):
                allowed[parent, child] = False
        for parent, child in map(places, self.forbidden):
            allowed[parent, child] = False
        roots = places([name for name in uncaused if name_key(name) in position])
        allowed[:, roots] = False
        required = [(parent, child) for parent, child in map(places, self.required)]
        for parent, child in required:
            allowed[child, parent] = False
        cap = len(variables) if max_parents is None else max_parents
        return Rules(allowed, tuple(from_arcs(len(variables), required)), cap, as_set(roots))
