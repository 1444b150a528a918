"""Run every site in this process. Messages still pass through the wire encoding and the gate."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from fedcd.deployment.engines.jobs import job_of, prepare_kernels, privacy_cost, protected
from fedcd.federation.checkpoint import Checkpoint
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan, T
from fedcd.federation.session import Progress, Session
from fedcd.model.small_counts import without_small_counts
from fedcd.site.gate import Site
from fedcd.site.policy import LEAST_MASKED_SITES, OPEN, Policy
from fedcd.site.sources import Source
from fedcd.study.errors import RoundFailed
from fedcd.study.machine import cores
from fedcd.study.settings import Declared
from fedcd.study.study_file import Study
from fedcd.sums.request import Reply
from fedcd.sums.wire import Packet, decode, packet_size


def run_local(
    sources: Mapping[str, Source],
    study: Study,
    settings: Declared,
    progress: Progress,
    policy: Policy | None = None,
) -> Any:
    """Run a job on these sources. With a policy, every site acts as it would in a deployment."""
    sites = [Site(name, source, policy=policy or OPEN) for name, source in sources.items()]
    deployed = policy is not None
    # Only under masks can the sites share the noise of a private run.
    masked = (deployed or bool(privacy_cost(settings))) and len(sites) >= LEAST_MASKED_SITES
    return run_job(sites, study, settings, progress, deployed=deployed, masked=masked)


def run_job(
    sites: Sequence[Site],
    study: Study,
    settings: Declared,
    progress: Progress = lambda _line: None,
    *,
    deployed: bool = False,
    masked: bool = False,
    checkpoint: Checkpoint | None = None,
) -> Any:
    """Run the job that the settings belong to, and return its kind of result."""
    job, cost = job_of(settings), Cost()
    settings = job.check(settings, study)
    prepare_kernels(settings, progress)
    plan = protected(
        job.plan(study, settings, cost),
        study,
        settings,
        cost,
        progress,
        deployed=deployed,
        masked=masked,
        checkpoint=checkpoint,
    )
    result = run_plan(plan, sites, cost, progress).with_settings(engine="local", masked=masked)
    return without_small_counts(result) if deployed else result


def run_plan(plan: Plan[T], sites: Sequence[Site], cost: Cost, progress: Progress) -> T:
    with closing(plan), ThreadPoolExecutor(cores()) as pool:
        session = Session(plan, cost, progress)
        while session.request is not None:
            try:
                session.receive(_replies(pool, 2 * cores(), sites, session.request))
            except RoundFailed as failure:
                session.retry(failure)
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
