"""What the methods that score tables of counts have in common."""

import math

from fedcd.discovery.additive.moments import Unavailable
from fedcd.federation.agreement.variables import Agreement
from fedcd.model.edge import Edge
from fedcd.study.errors import InputError
from fedcd.study.graph import Dag, arcs, members, settled_arcs
from fedcd.study.knowledge import Rules
from fedcd.study.limits import MAX_TABLE_CELLS
from fedcd.study.notices import Notice, note
from fedcd.study.schema import cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing


def equivalence_edges(dag: Dag, names: list[str], rules: Rules) -> tuple[Edge, ...]:
    """The edges of a graph that the data identify only up to Markov equivalence."""
    settled = settled_arcs(dag, rules.fixes)
    return tuple(sorted(Edge(names[a], names[b], (a, b) in settled) for a, b in arcs(dag)))


def discrete_rules(agreement: Agreement, study: Study, settings: Settings) -> Rules:
    """The study's knowledge over the agreed variables, if its tables are within the limit."""
    names = agreement.names
    levels = cardinalities(agreement.schema).tolist()
    rules = study.rules(names, settings.max_parents)
    for child, parents in enumerate(map(members, rules.required)):
        if (cells := math.prod(levels[v] for v in (child, *parents))) > MAX_TABLE_CELLS:
            raise InputError(
                f"The required parents of {names[child]!r} ({listing(names[v] for v in parents)}) "
                f"give it a table of {cells:,} cells, and the limit is {MAX_TABLE_CELLS:,}. "
                "Require fewer edges, or merge levels."
            )
    return rules


def unadjusted_notice(reason: Unavailable, agreement: Agreement) -> tuple[Notice, ...]:
    """Where site effects were asked for and could not be had."""
    text = (
        f"The graph was learned without site effects, because {reason}. A difference between the "
        "sites can then show as an edge."
    )
    return (note("no-site-effects", text),) if len(agreement.sites) > 1 else ()
