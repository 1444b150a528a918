"""Where an intervention can reach, and which unsettled directions its effect hangs on."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from fedcd.model.edge import Edge


def descendants(edges: Iterable[Edge], names: Iterable[str]) -> set[str]:
    """The variables, and all to which a path along the edges' directions leads from them."""
    edges, found = list(edges), set(names)
    while more := {edge.target for edge in edges if edge.source in found} - found:
        found |= more
    return found


def deciding_edges(
    edges: Iterable[Edge], held: Collection[str], asked: Collection[str]
) -> list[Edge]:
    """The unsettled edges at a held variable that could start a causal path to an asked one.

    Without any, all equivalent graphs give the same effect (Perković 2020).
    """
    edges = list(edges)
    onward: dict[str, set[str]] = defaultdict(set)
    for edge in edges:
        onward[edge.source].add(edge.target)
        if not edge.settled:
            onward[edge.target].add(edge.source)

    def leads_on(start: str, first: str) -> bool:
        # A path that can be causal stays so without its detours, so those are not followed.
        pending, seen = [(start, first)], {(start, first)}
        while pending:
            last, here = pending.pop()
            if here in asked:
                return True
            for there in onward[here] - {last, *held}:
                causes_start = start in onward[there] and there not in onward[start]
                detour = last != start and (there in onward[last] or last in onward[there])
                if not causes_start and not detour and (here, there) not in seen:
                    seen.add((here, there))
                    pending.append((here, there))
        return False

    return [
        edge
        for edge in edges
        if not edge.settled
        and any(
            start in held and first not in held and leads_on(start, first)
            for start, first in ((edge.source, edge.target), (edge.target, edge.source))
        )
    ]
