"""Where an intervention can reach, and which unsure directions its effect hangs on."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from fedcd.model.edge import Edge
from fedcd.study.graph import reachable


def descendants(edges: Iterable[Edge], names: Iterable[str]) -> set[str]:
    """The variables, and all to which a path along the edges' directions leads from them."""
    children = defaultdict(list)
    for edge in edges:
        children[edge.source].append(edge.target)
    return reachable(names, children.__getitem__)


def deciding_edges(
    edges: Iterable[Edge], held: Collection[str], asked: Collection[str]
) -> list[Edge]:
    """The edges whose direction is open, and could change the effect."""
    edges = list(edges)
    # An unsure edge may point either way, even to make a collider. So any on a path counts.
    turned = [Edge(edge.target, edge.source) for edge in edges if not edge.oriented]
    steps = [e for e in (*edges, *turned) if e.target not in held and e.source not in asked]

    def on_a_path(a: str, b: str) -> bool:
        if b in held or a in asked:
            return False
        reached = a in descendants((e for e in steps if e.target != b), held)
        return reached and not descendants((e for e in steps if e.target != a), [b]).isdisjoint(
            asked
        )

    near = descendants(steps, held)
    unsure = [edge for edge in edges if not edge.oriented and {edge.source, edge.target} & near]
    return [e for e in unsure if on_a_path(e.source, e.target) or on_a_path(e.target, e.source)]
