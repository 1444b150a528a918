"""Federated hill climbing with missing data (Zanga et al. 2025, Algorithm 3)."""

import math
from functools import partial

import numpy as np

from fedcd.agreement.variables import Agreement
from fedcd.core.criteria import CRITERIA
from fedcd.core.errors import InputError
from fedcd.core.graph import Dag, arcs, members, settled_arcs
from fedcd.core.knowledge import Rules
from fedcd.core.limits import MAX_TABLE_CELLS
from fedcd.core.native import Floats
from fedcd.core.schema import cardinalities
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.core.text import listing
from fedcd.methods.hc.gains import Gains
from fedcd.methods.hc.hill_climb import hill_climb
from fedcd.methods.hc.mixtures import MIXTURES
from fedcd.methods.method import Method
from fedcd.model.edge import Edge
from fedcd.model.outcome import Graph
from fedcd.protocol.batch import Batch, Group
from fedcd.protocol.families import Correction, Weighting
from fedcd.rounds.plan import Plan


def fed_hc(
    weighting: Weighting, agreement: Agreement, study: Study, settings: Settings
) -> Plan[Graph]:
    rules = discrete_rules(agreement, study, settings)
    correction = Correction(
        weighting=weighting, alpha=settings.alpha, max_conditioning=settings.max_conditioning
    )
    rows = sum(agreement.sites.values())
    gains = Gains(cardinalities(agreement.schema), rules, CRITERIA[settings.score].affordable(rows))
    climb = hill_climb(gains, rules, rows)
    try:
        groups = next(climb)
        while True:
            groups = climb.send((yield from _ask(groups, agreement, study, settings, correction)))
    except StopIteration as finished:
        dag: Dag = finished.value

    names = agreement.names
    notices = [
        f"Some parents of {names[child]!r} were not tried, as its table would pass the limit of "
        f"{MAX_TABLE_CELLS:,} cells."
        for child in sorted(gains.oversized)
    ]
    return Graph(equivalence_edges(dag, names, rules), tuple(notices))


def equivalence_edges(dag: Dag, names: list[str], rules: Rules) -> tuple[Edge, ...]:
    """The edges of a graph that the data identify only up to Markov equivalence."""
    settled = settled_arcs(dag, rules.fixes)
    return tuple(sorted(Edge(names[a], names[b], (a, b) in settled) for a, b in arcs(dag)))


def discrete_rules(agreement: Agreement, study: Study, settings: Settings) -> Rules:
    """The study's knowledge over the agreed variables, if its tables are within the limit."""
    names = agreement.names
    levels = cardinalities(agreement.schema).tolist()
    rules = study.knowledge.compile(names, settings.max_parents)
    for child, parents in enumerate(map(members, rules.required)):
        if (cells := math.prod(levels[v] for v in (child, *parents))) > MAX_TABLE_CELLS:
            raise InputError(
                f"The required parents of {names[child]!r} ({listing(names[v] for v in parents)}) "
                f"give it a table of {cells:,} cells, and the limit is {MAX_TABLE_CELLS:,}. "
                "Require fewer edges, or merge levels."
            )
    return rules


def _ask(
    groups: list[Group],
    agreement: Agreement,
    study: Study,
    settings: Settings,
    correction: Correction,
) -> Plan[Floats]:
    """The mixed gain of each query. A batch beyond the limits takes several rounds."""
    mixture, rows = MIXTURES[settings.mixture], sum(agreement.sites.values())
    gains = []
    for batch in Batch.of(cardinalities(agreement.schema), groups).pieces():
        answers = yield mixture.request(
            settings.score,
            rows,
            study=study,
            variables=agreement.schema,
            correction=correction,
            groups=batch.groups.ravel(),
            members=batch.variables,
        )
        gains.append(mixture.gains(batch, answers.sums, settings.score, rows))
    return np.concatenate(gains)


MODULES = (
    "fedcd.core.likelihood",
    "fedcd.site.counting_kernel",
    "fedcd.site.missingness",
    "fedcd.site.answers.families",
)
_SCORES = ("bic", *sorted(CRITERIA.keys() - {"bic"}))

METHODS = {
    "fed-hc-aipw": Method(partial(fed_hc, "aipw"), _SCORES, MODULES),
    "fed-hc-ipw": Method(partial(fed_hc, "ipw"), _SCORES, MODULES),
    "fed-hc-pw": Method(partial(fed_hc, "pairwise"), _SCORES, MODULES),
}
