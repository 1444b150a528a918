"""The linear mixed model of Zeng et al. (2022), Algorithm 1."""

from dataclasses import replace

import numpy as np

from fedcd.discovery.lim.checks import laplace_notices
from fedcd.discovery.lim.design import Design, agree_design
from fedcd.discovery.lim.explore import Explorer, Space
from fedcd.discovery.lim.fits import LIKELIHOOD, Fits
from fedcd.discovery.lim.outcome import graph
from fedcd.discovery.lim.refine import Refiner
from fedcd.discovery.method import Method
from fedcd.discovery.orders import order_kernel
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.study.errors import InputError
from fedcd.study.graph import arcs, members
from fedcd.study.limits import MAX_BATCH_CELLS
from fedcd.study.notices import Notice, note
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.regression.layout import answer_size
from fedcd.sums.regression.linear import MAX_PARAMETERS

_ROUNDS = 60


def lim(agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
    design = yield from agree_design(agreement, study, settings, complete_rows=True)
    notices = _rows_left_out(design)
    rules = design.rules(settings.max_parents)
    fits = Fits(design.surrogate(), settings.score)
    space = Space(fits, rules)
    dag = yield from _phase_one(design, fits, space)

    skeleton = np.zeros_like(rules.allowed)
    for a, b in arcs(dag):
        skeleton[a, b] = skeleton[b, a] = True
    within = Space(fits, replace(rules, allowed=rules.allowed & skeleton))
    explorer = Explorer(fits, within, design.pairs, settings.seed, dag)
    if settings.lim_phases == 2:
        yield from design.ask(explorer.run(_ROUNDS), "complete")
    refiner = Refiner(explorer, fits, incomplete=0)
    yield from design.ask(refiner.run(_ROUNDS, move=False), "complete")
    shapes = Fits(fits.surrogate.for_noise(least_squares=True), settings.score)
    notices += yield from laplace_notices(replace(design, least_squares=True), shapes, refiner.dag)
    return graph(design, refiner.dag, refiner.settled(), refiner.equations(), space, notices)


def _phase_one(design: Design, fits: Fits, space: Space) -> Plan[list[int]]:
    # Imported here, so that fed-lim does not pay for SciPy's optimiser.
    from fedcd.discovery.lim.phase_one import PhaseOne

    if not any(space.optional):
        return list(space.rules.required)
    search = PhaseOne(fits, space, design.settings.lim_l1)
    sizes = [design.layout.parameters(child, members(ps)) for child, ps, _ in search.families]
    if max(sizes) > MAX_PARAMETERS or sum(map(answer_size, sizes)) > MAX_BATCH_CELLS:
        name = design.agreement.names[search.families[sizes.index(max(sizes))].child]
        raise InputError(
            f"Phase I fits each variable on all others, which takes {max(sizes):,} parameters for "
            f"{name!r} and is too large. Use the strategy fed-lim, exclude variables, or merge "
            "levels."
        )
    yield from design.ask(search.run(design.settings.lim_tolerance), "complete")
    return search.graph(design.settings.lim_threshold)


def _rows_left_out(design: Design) -> list[Notice]:
    rows, complete = design.agreement.patients, int(design.pairs.max())
    if complete == rows:
        return []
    text = (
        f"The strategy lim uses only the rows without a missing value, which are {complete:,} of "
        f"{rows:,}. The strategy fed-lim uses all rows, and corrects for the missing values."
    )
    if complete < len(design.terms) + 2:
        raise InputError(f"{text} Use that, or exclude the variables with the most holes.")
    return [note("complete-rows-only", text)]


LIM = Method(
    name="lim",
    description="the linear mixed (LiM) model of Zeng et al. (2022)",
    search=lim,
    scores=(*CRITERIA, LIKELIHOOD),
    settings=("lim_l1", "lim_threshold", "lim_tolerance", "lim_phases"),
    requests=(Derivatives,),
    kernels=(order_kernel,),
    discrete=False,
    local_only=True,
)
