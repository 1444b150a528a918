"""A whole run, as one plan that every engine drives."""

from dataclasses import replace

from fedcd.discovery.additive.fit import assess
from fedcd.discovery.censoring import check_censoring
from fedcd.discovery.method import Search
from fedcd.discovery.overview import overview
from fedcd.discovery.private.plan import FED_DP, fed_dp
from fedcd.discovery.registry import ignored_setting_notices, method
from fedcd.discovery.results import graph_result
from fedcd.discovery.site_variable import declare_site_variable, site_variable_notices
from fedcd.discovery.validation.bootstrap import bootstrap
from fedcd.discovery.validation.grid import grid
from fedcd.discovery.validation.plan import Validation, find_target
from fedcd.federation.agreement.comparison import compare_sites
from fedcd.federation.agreement.flow import patient_flow
from fedcd.federation.agreement.variables import agree
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.model.result import Result
from fedcd.study.flow import analysed_flow
from fedcd.study.notices import Notice
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.time_order import time_order_notices


def pipeline(
    study: Study, settings: Settings, cost: Cost, search: Search | None = None
) -> Plan[Result]:
    """Agree on the variables, learn the graph, and describe it.

    A Strategy passes its own `search`, which then takes the place of its method's.
    """
    chosen, study = method(settings.strategy), declare_site_variable(study)
    if chosen is FED_DP:  # Every round below is exact, and would void its guarantee.
        result = yield from fed_dp(study, settings, cost)
        return result.with_notices(*ignored_setting_notices(settings, [chosen.name]))
    search = search or chosen.search
    # A wrong grid or target stops the run before any learning is spent on it.
    cells = grid(settings) if settings.validation else [settings]
    flow = yield from patient_flow(study)
    agreement = yield from agree(study, chosen.discrete)
    if flow:
        agreement = replace(agreement, rounded_off=flow[-1].left - agreement.patients)
    find_target(agreement, settings)
    check_censoring(agreement.schema, study)
    compared = yield from compare_sites(study, agreement.schema, len(agreement.sites))

    resampled = validated = None
    if settings.bootstrap:
        graph, resampled = yield from bootstrap(agreement, study, settings, search)
    else:
        graph = yield from search(agreement, study, settings)
    cost.end_learning()
    if not graph.assessed:
        graph = yield from assess(graph, agreement.schema, study, agreement.distributions)

    described = yield from overview(agreement, study, settings, graph)
    strategies = list(dict.fromkeys(cell.strategy for cell in cells))
    arcs = [(edge.source, edge.target) for edge in graph.edges]
    notices: list[Notice] = [*time_order_notices(agreement.names, arcs, study)]
    notices += ignored_setting_notices(settings, strategies)
    notices += [*agreement.notices, *compared, *graph.notices, *site_variable_notices(study, cells)]
    notices += described.notices
    if settings.validation:
        validation = Validation(agreement, study, settings, described.facts, search)
        validated = yield from validation.run(graph)
        notices += validation.notices
    result = graph_result(
        graph,
        agreement.schema,
        study,
        settings,
        cost,
        site_effects=chosen.adjusts_for_sites(settings),
        tiers=agreement.tiers,
        sites=agreement.sites,
        notices=notices,
        tables=described.tables,
        missingness=described.missingness,
        shifts=described.shifts,
        bootstrap=resampled,
        validation=validated,
    )
    return result.model_copy(update={"flow": flow or analysed_flow(result.rows, result.rows)})
