"""The additive model's likeliest graph, as a result that tables can be fitted to."""

import math

from fedcd.discovery.additive.fit import AdditiveFit
from fedcd.model.edge import Edge
from fedcd.model.graph import Graph
from fedcd.study.graph import arcs, leads_to, members, settled_arcs
from fedcd.study.limits import MAX_TABLE_CELLS
from fedcd.study.notices import note
from fedcd.study.schema import cardinalities
from fedcd.study.text import listing


def best_graph(fit: AdditiveFit, max_parents: int) -> Graph:
    """A pair that shares a hidden cause gets an unsettled edge, as tables need its dependence."""
    posterior, rules, size = fit.posterior, fit.rules, len(fit.schema)
    names = [variable.name for variable in fit.schema]
    # As one more parent, the site settles directions like any other variable.
    with_site = [ps | (v in posterior.shifted) << size for v, ps in enumerate(posterior.best)]
    settled = settled_arcs([*with_site, 0], lambda a, b: a == size or rules.fixes(a, b))

    dag = list(posterior.best)
    for pair in posterior.partners:
        for parent, child in sorted((pair, pair[::-1]), key=lambda arc: -posterior.arcs[arc]):
            if rules.allowed[parent, child] and not leads_to(dag, child, 1 << parent):
                dag[child] |= 1 << parent
                settled |= {(parent, child)} if rules.fixes(parent, child) else set()
                break

    levels, trimmed = cardinalities(fit.schema).tolist(), []
    for child, name in enumerate(names):
        while (parents := members(dag[child])) and (
            len(parents) > max_parents
            or math.prod(levels[v] for v in (child, *parents)) > MAX_TABLE_CELLS
        ):
            sizes = {
                v: fit.sign_and_size(v, child, members(dag[child] ^ 1 << v))[1]
                for v in members(dag[child] & ~rules.required[child])
            }
            dag[child] ^= 1 << (weakest := min(sizes, key=sizes.__getitem__))
            trimmed.append(f"{names[weakest]} -> {name}")
    notice = (
        f"These edges were left out, to keep within max-parents and a table's limit of "
        f"{MAX_TABLE_CELLS:,} cells: {listing(trimmed)}."
    )
    return Graph(
        edges=tuple(sorted(Edge(names[a], names[b], (a, b) in settled) for a, b in arcs(dag))),
        notices=(note("edges-left-out", notice),) if trimmed else (),
        site_effects=tuple(names[v] for v in posterior.shifted),
        model="additive",
    )
