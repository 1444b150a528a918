"""fed-em: fill each site's holes from the current model, and search with that model's scores.

It has two models. The additive one takes measurements unbinned and gives each site its own
intercepts. Tables can hold any interaction between parents, but do neither. With site effects on,
the data choose between them.
"""

from dataclasses import replace

from fedcd.discovery.additive.best_graph import best_graph
from fedcd.discovery.additive.fit import AdditiveFit, assessed, fit_additive
from fedcd.discovery.additive.interactions import link_and_site_gains
from fedcd.discovery.additive.moments import Unavailable
from fedcd.discovery.discrete import discrete_rules, unadjusted_notice
from fedcd.discovery.method import MISSINGNESS_SETTINGS, Method
from fedcd.discovery.orders import order_kernel
from fedcd.discovery.tables.family_scores import SCORES, score_kernel
from fedcd.discovery.tables.odds import additive_kernel
from fedcd.discovery.tables.tables import search_tables
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.study.notices import note, routine
from fedcd.study.schema import cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.gaussian.moments import Moments
from fedcd.sums.tables.completed import CompletedTables
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.terms import is_measurement

_LOST_TO_BINS = 0.05
"""About the least share of the likelihood's gain that tables lose by binning measurements."""
_ROWS_A_CELL = 4
_APPARENT_SHIFT = 0.003
"""Each site's own holes can fake site effects that gain up to this share of what the edges do."""


def fed_em(agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
    if not FED_EM.adjusts_for_sites(settings):
        return (yield from search_tables(agreement, study, settings))
    rules = discrete_rules(agreement, study, settings)
    additive_fit = yield from fit_additive(agreement.schema, study, agreement.distributions)
    if isinstance(additive_fit, AdditiveFit) and (
        yield from _additive_is_better(additive_fit, agreement, study, settings)
    ):
        graph = best_graph(additive_fit, rules.max_parents)
        notices = []
        if settings.score != SCORES[0]:
            text = (
                f"The score {settings.score} was not used, as it scores tables and the sites "
                "differ. With site-effects off it would be."
            )
            notices.append(note("score-not-used", text))
    else:
        graph = yield from search_tables(agreement, study, settings)
        notices = [
            routine(
                "tables-chosen",
                "fed-em scored tables, which suit these data better than its additive model. So no "
                "variable has site effects.",
            )
        ]
        if isinstance(additive_fit, Unavailable):
            notices = list(unadjusted_notice(additive_fit, agreement))
    graph = replace(graph, notices=(*graph.notices, *notices))
    return assessed(graph, additive_fit, agreement.schema, study)


def _additive_is_better(
    additive_fit: AdditiveFit, agreement: Agreement, study: Study, settings: Settings
) -> Plan[bool]:
    """Whether site effects and unbinned measurements gain more than interactions would."""
    levels = cardinalities(agreement.schema).astype(float)
    for variable, sources in additive_fit.determined.computed.items():
        # The table of a total is too large for the rows, so tables would link its items instead.
        if levels[[variable, *sources]].prod() * _ROWS_A_CELL > agreement.patients:
            return True
    links, sites = link_and_site_gains(additive_fit.model, additive_fit.posterior)
    additive = sites - _APPARENT_SHIFT * links
    if settings.score == SCORES[0] and any(map(is_measurement, agreement.schema)):
        additive += 1 + _LOST_TO_BINS * links
    return additive > (yield from additive_fit.look_for_interactions(study))


FED_EM = Method(
    name="fed-em",
    description="federated expectation-maximisation, in which each site filled its holes from the "
    "current model",
    imputes=True,
    search=fed_em,
    scores=SCORES,
    settings=(*MISSINGNESS_SETTINGS, "site_effects"),
    site_effects=True,
    requests=(Moments, CountTables, CompletedTables),
    kernels=(additive_kernel, score_kernel, order_kernel),
)
