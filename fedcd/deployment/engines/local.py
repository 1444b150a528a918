"""Run every site in this process. Messages still pass through the wire encoding and the gate."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from fedcd.deployment.engines.kernels import load_kernels
from fedcd.discovery.pipeline import pipeline
from fedcd.discovery.private.plan import run_cost
from fedcd.discovery.registry import method
from fedcd.estimation.plan import effect_plan
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan, T
from fedcd.federation.resilience import Resilience
from fedcd.federation.session import Progress, Session
from fedcd.report.effect_result import EffectResult, effect_result
from fedcd.report.result import Result, make_result
from fedcd.site.gate import Site
from fedcd.site.policy import LEAST_MASKED_SITES
from fedcd.site.sources import Source
from fedcd.study.machine import cores
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.request import Reply
from fedcd.sums.wire import Packet, decode, packet_size


def run_local(
    sources: Mapping[str, Source], study: Study, settings: Settings, progress: Progress
) -> Result | EffectResult:
    cost = Cost()
    sites = [Site(name, source) for name, source in sources.items()]
    if settings.treatment:
        record = run_plan(effect_plan(study, settings, cost), sites, cost, progress)
        return effect_result(record, "local")
    load_kernels(method(settings.strategy), progress)
    plan = pipeline(study, settings, cost)
    if rho := run_cost(settings):  # Only under masks can the sites share the noise.
        masked = len(sites) >= LEAST_MASKED_SITES
        plan = Resilience(study, masked, None, cost, progress, rho).wrap(plan)
    outcome = run_plan(plan, sites, cost, progress)
    return make_result(outcome, cost, study, settings, "local")


def run_plan(plan: Plan[T], sites: Sequence[Site], cost: Cost, progress: Progress) -> T:
    session = Session(plan, cost, progress)
    with ThreadPoolExecutor(cores()) as pool:
        while session.request is not None:
            session.receive(_replies(pool, 2 * cores(), sites, session.request))
    return session.outcome


def ask(site: Site, request: Packet) -> tuple[Reply, int]:
    packet = site.handle(request)
    return decode(packet, Reply), packet_size(packet)


def _replies(
    pool: Executor, ahead: int, sites: Sequence[Site], request: Packet
) -> Iterator[tuple[Reply, int]]:
    """The sites' replies. Only a few exist at a time, so memory does not grow with the sites."""
    pending: deque[Future[tuple[Reply, int]]] = deque()
    for site in sites:
        pending.append(pool.submit(ask, site, request))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
