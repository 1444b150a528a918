"""Federated hill climbing with missing data: Algorithm 3 of Zanga et al. (2025).

The paper's four stages are found here:

1. The server starts from the required edges and an empty cache: `Gains`.
2. Each site learns its causes of missingness (Algorithm 1) when it gets its first query. That is
   `learn_causes` in fedcd/sums/tables/missingness.py.
3. The sites evaluate the queries on their own rows, deleted and weighted as `Correction` says, and
   the server aggregates their answers: the `Mixture`.
4. The server takes the best neighbour of the graph until none is better: `hill_climb`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fedcd.discovery.additive.fit import AdditiveFit, assessed, fit_additive
from fedcd.discovery.discrete import discrete_rules, equivalence_edges, unadjusted_notice
from fedcd.discovery.hc.gains import Gains
from fedcd.discovery.hc.hill_climb import hill_climb
from fedcd.discovery.hc.mixtures import MIXTURES, Aggregation, Queries
from fedcd.discovery.method import MISSINGNESS_SETTINGS, Method
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan, relay
from fedcd.model.graph import Graph
from fedcd.study.arrays import Floats
from fedcd.study.limits import MAX_TABLE_CELLS
from fedcd.study.notices import note
from fedcd.study.schema import cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.scores import ScoreGains
from fedcd.sums.tables.weighting import Correction, Weighting


def fed_hc(
    weighting: Weighting,
    agreement: Agreement,
    study: Study,
    settings: Settings,
    mixture: Aggregation | None = None,
) -> Plan[Graph]:
    """Learn a graph by hill climbing. The mixture is that of the settings unless one is given."""
    mixture = mixture or MIXTURES[settings.mixture]
    levels, rows = cardinalities(agreement.schema), agreement.patients
    rules = discrete_rules(agreement, study, settings)
    correction = Correction.of(weighting, settings)
    additive, shifted = None, []
    if settings.site_effects == "on":
        additive = yield from fit_additive(agreement.schema, study, agreement.distributions)
    if isinstance(additive, AdditiveFit):
        # A move may give a variable any parents, so all count that differ without any parent too.
        shifted = sorted(
            {*additive.posterior.shifted, *additive.sampler.shifted([0] * len(levels))}
        )

    def evaluate(groups: list[Group]) -> Plan[Floats]:
        """The gain in score of each query. A batch beyond the limits takes several rounds."""
        gains = []
        for batch in Batch.of(levels, groups).pieces():
            queries = Queries(
                batch,
                study,
                agreement.schema,
                correction,
                settings.score,
                settings.mixture,
                rows,
                tuple(shifted),
            )
            answers = yield mixture.request(queries)
            gains.append(mixture.aggregate(queries, answers.sums))
        return np.concatenate(gains)

    cache = Gains(levels, rules, CRITERIA[settings.score].most_parameters(rows))
    dag = yield from relay(hill_climb(cache, rules, rows), evaluate)

    notices = [
        note(
            "parents-not-tried",
            f"Some parents of {name!r} were not tried, as its table would pass the limit of "
            f"{MAX_TABLE_CELLS:,} cells.",
            name,
        )
        for name in (agreement.names[child] for child in sorted(cache.oversized))
    ]
    graph = Graph(equivalence_edges(dag, agreement.names, rules), tuple(notices))
    if additive is None:
        return graph
    if isinstance(additive, AdditiveFit):
        yield from additive.look_for_interactions(study)
        graph = replace(
            graph, site_effects=tuple(agreement.names[v] for v in additive.posterior.shifted)
        )
    elif MIXTURES[settings.mixture].needs_tables:  # A site's own scores never mix the sites.
        graph = replace(graph, notices=(*notices, *unadjusted_notice(additive, agreement)))
    return assessed(graph, additive, agreement.schema, study)


def _method(name: str, weighting: Weighting, correction: str) -> Method:
    return Method(
        name=name,
        description=f"federated hill climbing (Zanga et al. 2025) with {correction}",
        search=partial(fed_hc, weighting),
        scores=tuple(CRITERIA),
        settings=(
            "mixture",
            "site_effects",
            *(() if weighting == "pairwise" else MISSINGNESS_SETTINGS),
        ),
        requests=(CountTables, ScoreGains),
    )


FED_HC_AIPW = _method(
    "fed-hc-aipw", "aipw", "adaptive inverse probability weighting (Liu and Constantinou 2022)"
)
FED_HC_IPW = _method(
    "fed-hc-ipw", "ipw", "inverse probability weighting (Liu and Constantinou 2022)"
)
FED_HC_PW = _method("fed-hc-pw", "pairwise", "pair-wise deletion")
