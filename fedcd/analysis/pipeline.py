"""A whole run, as one plan that every engine drives."""

from fedcd.analysis.overview import overview
from fedcd.core.cost import Cost
from fedcd.core.outcome import Outcome
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.plans.agreement import agree
from fedcd.plans.plan import Plan
from fedcd.plans.registry import method


def pipeline(study: Study, settings: Settings, cost: Cost) -> Plan[Outcome]:
    chosen = method(settings.strategy)
    agreement = yield from agree(study, chosen.discrete)
    graph = yield from chosen.search(agreement, study, settings)
    cost.end_learning()
    found = yield from overview(agreement, study, settings, graph)
    return Outcome(
        schema=agreement.schema,
        graph=graph,
        tiers=agreement.tiers,
        sites=agreement.sites,
        notices=(*agreement.notices, *graph.notices, *found.notices),
        tables=found.tables,
        missingness=found.missingness,
        shifts=found.shifts,
    )
