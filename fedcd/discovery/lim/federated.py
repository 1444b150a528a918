"""The linear mixed model across sites, in few rounds and with missing values.

The search fits each noise's shape. Its graph stands unless the residuals show that straight lines
miss much. The additive model, which lets effects bend, then gives the graph.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fedcd.discovery.additive.best_graph import best_graph
from fedcd.discovery.additive.findings import Findings, assessed, find
from fedcd.discovery.additive.interactions import link_and_site_gains
from fedcd.discovery.additive.moments import Unavailable
from fedcd.discovery.lim.checks import Check, bend_notices, check_equations
from fedcd.discovery.lim.design import Design, agree_design
from fedcd.discovery.lim.explore import Explorer, Space
from fedcd.discovery.lim.fits import Fit, Fits, Regression
from fedcd.discovery.lim.outcome import graph
from fedcd.discovery.lim.refine import Refiner
from fedcd.discovery.lim.surrogate import LAPLACE_SCALE
from fedcd.discovery.method import MISSINGNESS_SETTINGS, Method
from fedcd.discovery.orders import order_kernel
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.newton import PRECISE
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.model.outcome import Graph
from fedcd.study.arrays import Floats2
from fedcd.study.graph import Arc, Dag, arcs, as_set, from_arcs, leads_to, members
from fedcd.study.notices import Routine
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.lim.residuals import Residuals

ROUNDS = 26
"""Of 30, which leaves four for the set-up and the exchange of keys."""
MAX_PARENTS = 11
"""Unless the settings say otherwise. It is the most that a site's default policy allows."""

_ADDITIVE_ROUNDS = 11
"""The most that the additive model takes. The search on filled rows shares them."""
_EQUATION_ROUNDS = 5
_SEARCH_ROUNDS = ROUNDS - _EQUATION_ROUNDS - 1
"""One round lies between the search and the equations, and checks the residuals."""
_FILLED_ROUNDS = 9
"""Of the search on rows with drawn values. The rest are for observed values."""
_LEAST_REFINING_ROUNDS = 4
_TOLERATED_MISFIT = 0.002
"""As a share of the likelihood that the edges gain."""
_MOST_LEANING = 5.0
"""In log-odds. A wrong model can give any lead, so the noise alone never makes an arrow certain."""

_BENT = Routine(
    "The residuals contradict the linear model: effects bend, or the noise changes with the "
    "parents. So the graph comes from the additive model, which allows for bends and scales, and "
    "has a score of its own. The shape of the noise directed no edge."
)


def fed_lim(agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
    adjusts = FED_LIM.adjusts_for_sites(settings)
    plans: list[Plan[Any]] = [
        _explore(agreement, study, settings, adjusts),
        _find(agreement, study),
    ]
    (design, refiner), found = yield from together(plans)
    left = _SEARCH_ROUNDS - max(design.rounds, _ADDITIVE_ROUNDS)
    yield from design.ask(refiner.run(left), "observed")
    return (yield from _conclude(design, refiner, found, adjusts))


def _find(agreement: Agreement, study: Study) -> Plan[Findings | Unavailable]:
    found = yield from find(agreement.schema, study)
    if isinstance(found, Findings) and found.confounded:
        yield from found.look_for_interactions(study)
    return found


def _explore(
    agreement: Agreement, study: Study, settings: Settings, adjusts: bool
) -> Plan[tuple[Design, Refiner]]:
    """Search on filled rows. The refiner that is returned goes on from there."""
    design = yield from agree_design(agreement, study, settings, complete_rows=False)
    design.least_squares = True
    rules = design.rules(MAX_PARENTS if settings.max_parents is None else settings.max_parents)
    if adjusts and not study.site_variable:
        design.shifted = design.differing_by_site()
    surrogate = design.surrogate()
    holes = (design.pairs.diagonal() < surrogate.rows) & (np.array(design.layout.widths) > 0)
    partial = as_set(np.flatnonzero(holes).tolist())

    filled = Fits(surrogate, settings.score)
    explorer = Explorer(filled, Space(filled, rules), design.pairs, settings.seed, rules.required)
    rounds = _FILLED_ROUNDS if partial else _SEARCH_ROUNDS - _LEAST_REFINING_ROUNDS - design.rounds
    yield from design.ask(explorer.run(rounds), "imputed")
    observed = Fits(surrogate, settings.score) if partial else filled
    return design, Refiner(explorer, observed, partial)


def _conclude(
    design: Design, refiner: Refiner, found: Findings | Unavailable, adjusts: bool
) -> Plan[Graph]:
    """Check the search's graph, choose between it and the additive model's, and fit equations."""
    names, space = design.agreement.names, refiner.space
    rival = found if isinstance(found, Findings) else None
    if rival and not adjusts and rival.model.sites > 1:
        rival = replace(rival, model=replace(rival.model, within=rival.model.total, sites=1))
    suspects = _suspects(design, refiner.dag, rival.posterior.best) if rival else {}
    checks = yield from check_equations(design, refiner.equations(), suspects)

    if rival and (bent := _misfits(checks, rival)):
        dag, settled, notices = _additive_graph(design, space, rival)
        shifted = rival.posterior.shifted
    else:
        doubted = design.heaped | as_set(child for child, check in checks.items() if check.misfit)
        dag, settled, shifted, bent = refiner.dag, refiner.settled(doubted), design.shifted, False
        notices = []
        if not refiner.finished:
            notices.append(
                "The search used all its rounds while some moves still raised the score."
            )
        if rival:
            shifted = [v for v in rival.sampler.shifted(dag) if v in shifted]
        if isinstance(found, Findings) and (leads := refiner.leads(doubted)):
            found = replace(found, leanings=_leanings(leads, len(names)))

    final = replace(design, least_squares=False, shifted=shifted)
    fits = yield from _equations(final, refiner.fits, dag, _EQUATION_ROUNDS - bent)
    if bent:
        checks = yield from check_equations(final, fits, {})
    notices += bend_notices(design, checks) + _cap_notices(design, dag)
    result = graph(design, dag, settled, fits, space.oversized, notices)
    result = replace(result, model="additive" if bent else "linear")
    result = replace(result, site_effects=tuple(names[v] for v in shifted))
    return assessed(result, found, design.agreement.schema, design.study)


def _suspects(design: Design, dag: Dag, rival: Dag) -> dict[int, int]:
    """The measurements that only the rival graph links to each child, and that could cause it.

    A straight line can miss an effect altogether, as it does one in the shape of a U.
    """
    layout = design.layout
    found = dict.fromkeys(range(len(dag)), 0)
    for arc in arcs(rival):
        for cause, child in (arc, arc[::-1]):
            fresh = not dag[child] >> cause & 1 and not leads_to(dag, child, 1 << cause)
            room = (dag[child] | found[child]).bit_count() < MAX_PARENTS
            if fresh and room and layout.continuous[cause] and layout.widths[cause]:
                found[child] |= 1 << cause
    return found


def _misfits(checks: dict[int, Check], rival: Findings) -> bool:
    links, _ = link_and_site_gains(rival.model, rival.posterior)
    return sum(check.misfit for check in checks.values()) > _TOLERATED_MISFIT * max(links, 0)


def _additive_graph(
    design: Design, space: Space, rival: Findings
) -> tuple[list[int], set[Arc], list[str]]:
    """The additive model's graph within the limits of an equation, and its settled edges."""
    place = {name: number for number, name in enumerate(design.agreement.names)}
    best = best_graph(
        rival, max(space.rules.max_parents, *map(int.bit_count, space.rules.required))
    )
    edges = {(place[edge.source], place[edge.target]): edge.settled for edge in best.edges}
    dag = list(from_arcs(len(place), edges))
    for child, required in enumerate(space.rules.required):
        dag[child] = dag[child] & space.optional[child] | required
        while dag[child] != required and not space.admits(child, dag[child]):
            optional = members(dag[child] & ~required)
            dag[child] ^= 1 << max(optional, key=design.layout.widths.__getitem__)
    return dag, {arc for arc, settled in edges.items() if settled}, [_BENT, *map(str, best.notices)]


def _leanings(leads: dict[Arc, float], size: int) -> Floats2:
    """Log-odds against the opposite of each edge. They say nothing for the link itself."""
    leanings = np.zeros((size, size))
    for (parent, child), lead in leads.items():
        leanings[child, parent] = -min(lead, _MOST_LEANING)
    return leanings


def _equations(design: Design, searched: Fits, dag: Dag, rounds: int) -> Plan[dict[int, Fit]]:
    """The reported equations, in which a measurement has a median regression."""
    fits, equations = Fits(searched.surrogate.for_noise(least_squares=False), "bic"), {}
    for child in np.flatnonzero(design.layout.widths).tolist():
        family, continuous = Regression(child, dag[child]), design.layout.continuous[child]
        start = searched.get(family).estimate / (LAPLACE_SCALE if continuous else 1)
        equations[child] = Fit(start, continuous, family=family)
    for _ in range(rounds):
        waiting = [fit for fit in equations.values() if fit.remaining > PRECISE]
        yield from design.ask(fits.step(waiting), "observed")
    return equations


def _cap_notices(design: Design, dag: Dag) -> list[str]:
    names = design.agreement.names
    full = [repr(names[v]) for v, own in enumerate(dag) if own.bit_count() >= MAX_PARENTS]
    text = (
        f"{listing(full)} reached the default cap of {MAX_PARENTS} parents. Set max-parents to "
        "allow more."
    )
    return [text] if full and design.settings.max_parents is None else []


FED_LIM = Method(
    name="fed-lim",
    description="a federated search under the linear mixed (LiM) model of Zeng et al. (2022)",
    search=fed_lim,
    scores=tuple(CRITERIA),
    settings=(*MISSINGNESS_SETTINGS, "site_effects"),
    site_effects=True,
    requests=(Derivatives, Residuals),
    kernels=(order_kernel,),
    discrete=False,
)
