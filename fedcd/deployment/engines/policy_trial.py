"""Run in this process as a deployment would under a site's policy, and say what that changes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from fedcd.deployment.engines.local import run_local, run_plan
from fedcd.discovery.pipeline import pipeline
from fedcd.discovery.private.plan import run_cost
from fedcd.federation.cost import Cost
from fedcd.federation.resilience import Resilience
from fedcd.federation.session import Progress
from fedcd.report.result import Result, make_result
from fedcd.site.config import SITE_FORMAT
from fedcd.site.gate import Site
from fedcd.site.policy import LEAST_MASKED_SITES, Policy
from fedcd.site.sources import Source
from fedcd.study.errors import InputError
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing
from fedcd.study.toml_files import load_toml

_MOST_NAMED = 30


class _PolicyFile(BaseModel):
    """A site file, or any file with its `[policy]` table. The rest is not read."""

    format_version: int = SITE_FORMAT
    policy: Policy | None = None


def load_policy(path: Path) -> Policy:
    if (policy := load_toml(_PolicyFile, path, SITE_FORMAT).policy) is None:
        raise InputError(
            f"{path} has no [policy] table. Put the rules under that heading, as in a site file. "
            "An empty table stands for the default policy."
        )
    return policy


def run_under_policy(
    policy: Policy,
    sources: Mapping[str, Source],
    study: Study,
    settings: Settings,
    progress: Progress,
) -> Result:
    """The result that a deployment gives if every site has this policy."""
    cost, masked = Cost(), len(sources) >= LEAST_MASKED_SITES
    sites = [Site(name, source, policy=policy) for name, source in sources.items()]
    resilience = Resilience(study, masked, None, cost, progress, run_cost(settings))
    plan = resilience.wrap(pipeline(study, settings, cost))
    result = make_result(run_plan(plan, sites, cost, progress), cost, study, settings, "local")
    if result.privacy:  # A second run would differ by its noise, whatever the policy.
        return result
    progress("Learning again with no policy, to compare")
    free = run_local(sources, study, settings, lambda _line: None)
    assert isinstance(free, Result)
    changes = list(_changes(free, result)) or ["The policy changes no edge of the graph."]
    return replace(result, notices=(*result.notices, *changes))


def _changes(free: Result, bound: Result) -> Iterator[str]:
    before, after = _arrows(free), _arrows(bound)
    found = {
        "leaves out the variables": [repr(v) for v in free.variables if v not in bound.variables],
        "removes": [before[pair] for pair in before if pair not in after],
        "adds": [after[pair] for pair in after if pair not in before],
        "changes the direction of": [
            f"{before[pair]} (now {after[pair]})"
            for pair in before
            if after.get(pair, before[pair]) != before[pair]
        ],
    }
    for verb, items in found.items():
        if items:
            yield f"The policy {verb} {listing(items, _MOST_NAMED)}."


def _arrows(result: Result) -> dict[frozenset[str], str]:
    return {
        frozenset((edge.source, edge.target)): f"{edge.source} -> {edge.target}"
        if edge.directed
        else " -- ".join(sorted((edge.source, edge.target)))
        for edge in result.edges
    }
