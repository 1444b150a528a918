"""Say where in the graph a site's policy kept it from giving evidence."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.registry import method
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.outcome import Graph
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import counted, listing
from fedcd.sums.tables.abstentions import Participation
from fedcd.sums.tables.analysis import SiteFacts

_MOST_NAMED = 20


def abstention_notices(
    agreement: Agreement,
    study: Study,
    settings: Settings,
    graph: Graph,
    facts: Mapping[str, SiteFacts],
) -> Plan[list[str]]:
    """One more round, unless no site has a policy under which it can abstain."""
    names = agreement.names
    if len(names) < 2 or all(
        own.min_rows == own.min_count == 1 and "tables" in own.release for own in facts.values()
    ):
        return []
    place = {name: number for number, name in enumerate(names)}
    parents: dict[str, list[int]] = {}
    for edge in graph.edges:
        parents.setdefault(edge.target, []).append(place[edge.source])
    request = Participation(
        study=study,
        variables=agreement.schema,
        families=tuple((*sorted(own), place[child]) for child, own in parents.items()),
        tables=not method(settings.strategy).mixes or MIXTURES[settings.mixture].needs_tables,
    )
    holding, taking_part = (yield request).sums.reshape(2, -1)
    first, second = np.triu_indices(len(names), 1)
    of_pairs, of_families = np.split(holding - taking_part, [len(first)])
    absent = dict(zip(parents, of_families.tolist(), strict=True))

    notices = []
    if touched := [edge for edge in graph.edges if absent[edge.target] > 0]:
        edges = [f"{e.source} -> {e.target} ({counted(absent[e.target], 'site')})" for e in touched]
        notices.append(
            "Some sites abstained on these edges, as too few of their rows hold the child with all "
            f"its parents, or by another rule of their policy: {listing(edges, _MOST_NAMED)}."
        )
    linked = {frozenset((edge.source, edge.target)) for edge in graph.edges}
    pairs = [(names[first[at]], names[second[at]]) for at in np.flatnonzero(of_pairs > 0)]
    if unlinked := [pair for pair in pairs if frozenset(pair) not in linked]:
        name, times = Counter(name for pair in unlinked for name in pair).most_common(1)[0]
        named = listing((f"{a} and {b}" for a, b in unlinked), _MOST_NAMED)
        notices.append(
            f"Some sites abstained on {counted(len(unlinked), 'pair')} with no edge ({times} with "
            f"{name!r}), so an edge there is easier to miss: {named}."
        )
    return notices or ["No site abstained on an edge of the graph, or on any pair of variables."]
