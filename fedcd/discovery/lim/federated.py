"""The linear mixed model across sites, in few rounds and with missing values.

The search fits each noise's shape. Its graph stands unless the residuals show that straight lines
miss much. The additive model, which lets effects bend, then gives the graph.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fedcd.discovery.additive.best_graph import best_graph
from fedcd.discovery.additive.fit import AdditiveFit, assessed, fit_additive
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
from fedcd.model.graph import Graph
from fedcd.study.arrays import Floats2
from fedcd.study.graph import Arc, Dag, arcs, as_set, from_arcs, leads_to, members
from fedcd.study.notices import Notice, note, ranked, routine
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import quoted
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.lim.residuals import Residuals
from fedcd.sums.regression.linear import MAX_PARAMETERS

ROUNDS = 26
"""The most rounds of learning. With the set-up and the exchange of keys, a run has at most 30."""
MAX_PARENTS = 11
"""Unless the settings say otherwise."""
_PATIENTS_A_PARAMETER, _ALWAYS_TRIED = 4, 6
"""An equation with more parameters than the second is tried only if the study has the first number
of patients for each. A site's policy asks for 3, and would otherwise stop the run."""

_ADDITIVE_ROUNDS = 11
"""The most that the additive model takes. The search on imputed rows shares them."""
_EQUATION_ROUNDS = 5
_SEARCH_ROUNDS = ROUNDS - _EQUATION_ROUNDS - 1
"""One round lies between the search and the equations, and checks the residuals."""
_IMPUTED_ROUNDS = 9
"""The rounds of the search on imputed rows. The rest are for observed values."""
_LEAST_REFINING_ROUNDS = 4
_TOLERATED_MISFIT = 0.002
"""The misfit that the linear model may have, as a share of the likelihood that its edges gain."""
_MOST_LOG_ODDS = 5.0
"""The most that the noise adds to the log-odds of a direction. A wrong model can give any lead."""

_BENT = routine(
    "linear-model-rejected",
    "The residuals contradict the linear model: effects bend, or the noise changes with the "
    "parents. So the graph comes from the additive model, which allows for bends and scales, and "
    "has a score of its own. The shape of the noise directed no edge.",
)


def fed_lim(agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
    adjusts = FED_LIM.adjusts_for_sites(settings)
    plans: list[Plan[Any]] = [
        _explore(agreement, study, settings, adjusts),
        _fit_additive(agreement, study),
    ]
    (design, refiner), additive = yield from together(plans)
    left = _SEARCH_ROUNDS - max(design.rounds, _ADDITIVE_ROUNDS)
    yield from design.ask(refiner.run(left), "observed")
    return (yield from _conclude(design, refiner, additive, adjusts))


def _fit_additive(agreement: Agreement, study: Study) -> Plan[AdditiveFit | Unavailable]:
    additive = yield from fit_additive(agreement.schema, study, agreement.distributions)
    if isinstance(additive, AdditiveFit) and additive.confounded:
        yield from additive.look_for_interactions(study)
    return additive


def _explore(
    agreement: Agreement, study: Study, settings: Settings, adjusts: bool
) -> Plan[tuple[Design, Refiner]]:
    """Search on imputed rows. The refiner that is returned goes on from there."""
    design = yield from agree_design(agreement, study, settings, complete_rows=False)
    design.least_squares = True
    rules = design.rules(MAX_PARENTS if settings.max_parents is None else settings.max_parents)
    if adjusts and not study.site_variable:
        design.shifted = design.differing_by_site()
    surrogate = design.surrogate()
    holes = (design.pairs.diagonal() < surrogate.rows) & (np.array(design.layout.widths) > 0)
    incomplete = as_set(np.flatnonzero(holes).tolist())

    imputed = Fits(surrogate, settings.score)
    largest = min(max(surrogate.rows // _PATIENTS_A_PARAMETER, _ALWAYS_TRIED), MAX_PARAMETERS)
    space = Space(imputed, rules, largest)
    explorer = Explorer(imputed, space, design.pairs, settings.seed, rules.required)
    rounds = (
        _IMPUTED_ROUNDS if incomplete else _SEARCH_ROUNDS - _LEAST_REFINING_ROUNDS - design.rounds
    )
    yield from design.ask(explorer.run(rounds), "imputed")
    observed = Fits(surrogate, settings.score) if incomplete else imputed
    return design, Refiner(explorer, observed, incomplete)


def _conclude(
    design: Design, refiner: Refiner, additive: AdditiveFit | Unavailable, adjusts: bool
) -> Plan[Graph]:
    """Check the search's graph, choose between it and the additive model's, and fit equations."""
    names, space = design.agreement.names, refiner.space
    rival = additive if isinstance(additive, AdditiveFit) else None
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
            text = "The search used all its rounds while some moves still raised the score."
            notices.append(note("search-unfinished", text))
        if rival:
            shifted = [v for v in rival.sampler.shifted(dag) if v in shifted]
        if isinstance(additive, AdditiveFit) and (leads := refiner.leads(doubted)):
            additive = replace(additive, arc_log_odds=_arc_log_odds(leads, len(names)))

    final = replace(design, least_squares=False, shifted=shifted)
    fits = yield from _equations(final, refiner.fits, dag, _EQUATION_ROUNDS - bent)
    if bent:
        checks = yield from check_equations(final, fits, {})
    notices += bend_notices(design, checks) + _cap_notices(design, dag)
    result = graph(design, dag, settled, fits, space, notices)
    result = replace(
        result,
        site_effects=tuple(names[v] for v in shifted),
        model="additive" if bent else "linear",
    )
    return assessed(result, additive, design.agreement.schema, design.study)


def _suspects(design: Design, dag: Dag, rival: Dag) -> dict[int, int]:
    """The measurements that only the rival graph links to each child, and that could cause it.

    A straight line can miss an effect altogether, as it does one in the shape of a U.
    """
    layout = design.layout
    suspects = dict.fromkeys(range(len(dag)), 0)
    for arc in arcs(rival):
        for cause, child in (arc, arc[::-1]):
            fresh = not dag[child] >> cause & 1 and not leads_to(dag, child, 1 << cause)
            room = (dag[child] | suspects[child]).bit_count() < MAX_PARENTS
            if fresh and room and layout.continuous[cause] and layout.widths[cause]:
                suspects[child] |= 1 << cause
    return suspects


def _misfits(checks: dict[int, Check], rival: AdditiveFit) -> bool:
    links, _ = link_and_site_gains(rival.model, rival.posterior)
    return sum(check.misfit for check in checks.values()) > _TOLERATED_MISFIT * max(links, 0)


def _additive_graph(
    design: Design, space: Space, rival: AdditiveFit
) -> tuple[list[int], set[Arc], list[Notice]]:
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
    return dag, {arc for arc, settled in edges.items() if settled}, [_BENT, *ranked(best.notices)]


def _arc_log_odds(leads: dict[Arc, float], size: int) -> Floats2:
    """Log-odds against the opposite of each edge. They say nothing for the link itself."""
    arc_log_odds = np.zeros((size, size))
    for (parent, child), lead in leads.items():
        arc_log_odds[child, parent] = -min(lead, _MOST_LOG_ODDS)
    return arc_log_odds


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


def _cap_notices(design: Design, dag: Dag) -> list[Notice]:
    names = design.agreement.names
    full = [names[v] for v, parents in enumerate(dag) if parents.bit_count() >= MAX_PARENTS]
    text = (
        f"{quoted(full)} reached the default cap of {MAX_PARENTS} parents. Set "
        "max-parents to allow more."
    )
    capped = full and design.settings.max_parents is None
    return [note("parent-cap", text, *full)] if capped else []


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
