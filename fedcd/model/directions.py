"""Where an intervention can reach, and which unsure directions its effect hangs on."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from fedcd.model.edge import Edge


def descendants(edges: Iterable[Edge], names: Iterable[str]) -> set[str]:
    """The variables, and all to which a path along the edges' directions leads from them."""
    children, found = defaultdict(list), set(names)
    for edge in edges:
        children[edge.source].append(edge.target)
    pending = list(found)
    while pending:
        new = set(children[pending.pop()]) - found
        found |= new
        pending += new
    return found


def deciding_edges(
    edges: Iterable[Edge], held: Collection[str], asked: Collection[str]
) -> list[Edge]:
    """The edges that are no arrows, and whose direction could change the effect."""
    edges = list(edges)
    if all(edge.arrow is None for edge in edges):
        return _deciding_among_equivalents(edges, held, asked)
    # An unsure edge may point either way, even to make a collider. So any on a path counts.
    turned = [Edge(edge.target, edge.source) for edge in edges if not edge.directed]
    steps = [e for e in (*edges, *turned) if e.target not in held and e.source not in asked]

    def on_a_path(a: str, b: str) -> bool:
        if b in held or a in asked:
            return False
        reached = a in descendants((e for e in steps if e.target != b), held)
        return reached and not descendants((e for e in steps if e.target != a), [b]).isdisjoint(
            asked
        )

    near = descendants(steps, held)
    unsure = [edge for edge in edges if not edge.directed and {edge.source, edge.target} & near]
    return [e for e in unsure if on_a_path(e.source, e.target) or on_a_path(e.target, e.source)]


def _deciding_among_equivalents(
    edges: list[Edge], held: Collection[str], asked: Collection[str]
) -> list[Edge]:
    """The unsettled edges at a held variable that could start a causal path to an asked one.

    Without any, all equivalent graphs give the same effect (Perković 2020). A result of the first
    release knows of no other doubt.
    """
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
