"""The learners that are compared. Each sees the same rows of a federation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from fedcd.deployment.engines.kernels import load_kernels
from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.registry import method, resolve
from fedcd.discovery.tables.tables import Options, search_tables
from fedcd.federation.agreement.variables import Agreement, agree
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.site.gate import Site
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from simulations.bnlearn import run_bnlearn
from simulations.em.greedy import Greedy
from simulations.federation import Federation, SyntheticSource, site_name

SITES = 5
BNLEARN_SECONDS = 600
"""After this, a run of bnlearn is stopped."""


class Learned(NamedTuple):
    edges: list[tuple[str, str]]
    rounds: int
    seconds: float


Learner = Callable[[Federation], Learned]


def _federated(
    federation: Federation,
    strategy: str,
    score: str = "",
    search: Callable[[Agreement, Study, Settings], Plan[Graph]] | None = None,
) -> Learned:
    study, cost, chosen = Study(), Cost(), method(strategy)
    settings = resolve(Settings(strategy=strategy, score=score, seed=federation.seed), study)
    load_kernels(chosen)

    def plan() -> Plan[Graph]:
        graph = yield from (search or chosen.search)((yield from agree(study)), study, settings)
        cost.end_learning()
        return graph

    sites = [Site(site_name(site), SyntheticSource(federation, site)) for site in range(SITES)]
    graph = run_plan(plan(), sites, cost, lambda _line: None)
    return Learned([(edge.source, edge.target) for edge in graph.edges], cost.rounds, cost.seconds)


def _fed_em(federation: Federation, score: str = "", **options: Any) -> Learned:
    return _federated(
        federation, "fed-em", score, partial(search_tables, options=Options(**options))
    )


def _bnlearn(call: str, federation: Federation) -> Learned:
    pooled = pd.concat(federation.frames(SITES))
    edges, seconds = run_bnlearn(pooled, call, BNLEARN_SECONDS)
    return Learned(edges, 0, seconds)


def _on_complete_rows(learner: Learner) -> Learner:
    return lambda federation: learner(replace(federation, mechanism="none"))


RIVALS: dict[str, Learner] = {
    "fed-hc-aipw": partial(_federated, strategy="fed-hc-aipw"),
    "structural.em": partial(_bnlearn, "structural.em(data)"),
    "structural.em-parents": partial(_bnlearn, 'structural.em(data, impute = "parents")'),
    "hc-complete": _on_complete_rows(partial(_bnlearn, 'hc(data, score = "bic")')),
    "tabu-complete": _on_complete_rows(partial(_bnlearn, 'tabu(data, score = "bde", iss = 1)')),
}
ABLATIONS: dict[str, Learner] = {
    "no-missingness-model": partial(_fed_em, missingness_model=False),
    "no-imputation": partial(_fed_em, imputation=False),
    "no-observed-check": partial(_fed_em, observed_check=False),
    "greedy-search": lambda federation: _fed_em(federation, search=Greedy()),
    "bdeu": partial(_fed_em, score="bdeu"),
    "fed-em-complete": _on_complete_rows(_fed_em),
}
LEARNERS: dict[str, Learner] = {
    "fed-em": partial(_federated, strategy="fed-em"),
    "fed-em-off": _fed_em,
    **RIVALS,
    **ABLATIONS,
    "bic": partial(_fed_em, score="bic"),
}
