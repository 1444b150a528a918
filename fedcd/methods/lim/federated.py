"""The linear mixed model across sites, in few rounds and with missing values."""

import numpy as np

from fedcd.agreement.variables import Agreement
from fedcd.core.criteria import CRITERIA
from fedcd.core.graph import as_set
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.core.text import listing
from fedcd.methods.lim.design import agree_design
from fedcd.methods.lim.explore import Explorer, Space
from fedcd.methods.lim.outcome import graph
from fedcd.methods.lim.refine import Refiner
from fedcd.methods.method import MISSINGNESS_SETTINGS, Method
from fedcd.methods.orders import order_kernel
from fedcd.model.outcome import Graph
from fedcd.protocol.lim import Derivatives, Products
from fedcd.regression.fits import Fits
from fedcd.rounds.plan import Plan

ROUNDS = 26
"""Of 30, which leaves four for the set-up and the exchange of keys."""
MAX_PARENTS = 11
"""Unless the settings say otherwise. It is the most that a site's default policy allows."""


def fed_lim(agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
    design = yield from agree_design(agreement, study, settings, complete_rows=False)
    rules = design.rules(MAX_PARENTS if settings.max_parents is None else settings.max_parents)
    surrogate = yield from design.surrogate("filled")
    holes = (design.pairs.diagonal() < surrogate.rows) & (np.array(design.layout.widths) > 0)
    partial = as_set(np.flatnonzero(holes).tolist())

    filled = Fits(surrogate, settings.score)
    explorer = Explorer(filled, Space(filled, rules), design.pairs, settings.seed, rules.required)
    left = ROUNDS - design.rounds
    yield from design.ask(explorer.run(left * 2 // 5 if partial else left - 5), "filled")

    refiner = Refiner(explorer, Fits(surrogate, settings.score) if partial else filled, partial)
    yield from design.ask(refiner.run(ROUNDS - design.rounds), "observed")
    notices = []
    if not refiner.finished:
        notices.append("The search used all its rounds while some moves still raised the score.")
    full = [
        agreement.names[v] for v, own in enumerate(refiner.dag) if own.bit_count() >= MAX_PARENTS
    ]
    if full and settings.max_parents is None:
        notices.append(
            f"{listing(map(repr, full))} reached the default cap of {MAX_PARENTS} parents. Set "
            "max-parents to allow more."
        )
    fits, oversized = refiner.equations(), explorer.space.oversized
    return graph(design, refiner.dag, refiner.settled(), fits, oversized, notices)


FED_LIM = Method(
    name="fed-lim",
    description="a federated search under the linear mixed (LiM) model of Zeng et al. (2022)",
    search=fed_lim,
    scores=tuple(CRITERIA),
    settings=MISSINGNESS_SETTINGS,
    requests=(Products, Derivatives),
    kernels=(order_kernel,),
    discrete=False,
)
