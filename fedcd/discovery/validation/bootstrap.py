"""How often each edge comes back when every site resamples its rows (Friedman et al. 1999)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fedcd.discovery.method import Search
from fedcd.discovery.validation.resampling import search, side_by_side
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.edge import Edge
from fedcd.model.graph import Graph
from fedcd.model.sections import Bootstrap, Candidate
from fedcd.study.graph import arcs, leads_to
from fedcd.study.knowledge import Rules
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.sample import Sample

THRESHOLD = 0.5
"""The averaged graph takes the edges whose strength is above this."""


def bootstrap(
    agreement: Agreement, study: Study, settings: Settings, learner: Search
) -> Plan[tuple[Graph, Bootstrap]]:
    """The graph of all rows, with strengths, and the `bootstrap` of result.json."""
    resamples = [
        Sample(kind="bootstrap", seed=settings.seed, index=index)
        for index in range(settings.bootstrap)
    ]
    graph, *replicates = yield from side_by_side(
        [search(agreement, study, settings, sample, learner) for sample in (Sample(), *resamples)],
        len(agreement.schema),
    )
    votes, names = Votes(replicates), agreement.names
    averaged = votes.averaged(names, study.rules(names, settings.max_parents))
    section = Bootstrap(
        replicates=settings.bootstrap,
        threshold=THRESHOLD,
        averaged=averaged,
        candidates=[Candidate(**votes.rated(Edge(*pair)).to_dict()) for pair in votes.pairs()],
    )
    return replace(graph, edges=tuple(map(votes.rated, graph.edges))), section


class Votes:
    """The edges of the replicates."""

    def __init__(self, replicates: Sequence[Graph]) -> None:
        edges = [edge for graph in replicates for edge in graph.edges]
        self._replicates = len(replicates)
        self._drawn = Counter((edge.source, edge.target) for edge in edges)
        self._settled = Counter((edge.source, edge.target) for edge in edges if edge.settled)

    def _linked(self, a: str, b: str) -> int:
        return self._drawn[a, b] + self._drawn[b, a]

    def _lead(self, a: str, b: str) -> int:
        """How many more replicates settle the edge from `a` to `b` than the other way."""
        return self._settled[a, b] - self._settled[b, a]

    def rated(self, edge: Edge) -> Edge:
        """A replicate that leaves the direction unsettled counts half for each."""
        a, b = edge.source, edge.target
        linked = self._linked(a, b)
        direction = (linked + self._lead(a, b)) / (2 * linked) if linked else 0.5
        return replace(edge, strength=linked / self._replicates, direction=direction)

    def pairs(self) -> list[tuple[str, str]]:
        """Each pair that was ever linked, in its likelier direction, the strongest first."""
        likelier = {
            max((a, b), (b, a), key=lambda p: (self._lead(*p), self._drawn[p], p[0] < p[1]))
            for a, b in self._drawn
        }
        return sorted(likelier, key=lambda p: (-self._linked(*p), -self._lead(*p), p))

    def averaged(self, names: Sequence[str], rules: Rules) -> list[Edge]:
        """The strong edges, turned or left out where they would close a cycle or break a rule."""
        place = {name: number for number, name in enumerate(names)}
        dag = list(rules.required)
        for a, b in self._strong():
            if dag[place[a]] >> place[b] & 1 or dag[place[b]] >> place[a] & 1:
                continue
            for parent, child in ((place[a], place[b]), (place[b], place[a])):
                if (
                    rules.allowed[parent, child]
                    and self._linked(a, b) > self._settled[names[child], names[parent]]
                    and dag[child].bit_count() < rules.max_parents
                    and not leads_to(dag, child, 1 << parent)
                ):
                    dag[child] |= 1 << parent
                    break
        edges = [(names[parent], names[child]) for parent, child in arcs(dag)]
        return sorted(
            self.rated(Edge(a, b, 2 * self._settled[a, b] > self._linked(a, b))) for a, b in edges
        )

    def _strong(self) -> Iterator[tuple[str, str]]:
        return (p for p in self.pairs() if self._linked(*p) > THRESHOLD * self._replicates)
