"""Run in this process as a deployment would under a site's policy, and say what that changes."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from fedcd.deployment.engines.local import run_local
from fedcd.federation.session import Progress
from fedcd.model.result import Result
from fedcd.model.stored import StoredResult
from fedcd.site.config import SITE_FORMAT
from fedcd.site.policy import Policy
from fedcd.site.sources import Source
from fedcd.study.errors import InputError
from fedcd.study.notices import note, ranked
from fedcd.study.settings import Declared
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
    settings: Declared,
    progress: Progress,
) -> StoredResult:
    """The result that a deployment gives if every site has this policy."""
    result: StoredResult = run_local(sources, study, settings, progress, policy)
    # A second private run would differ by its noise, whatever the policy.
    if not isinstance(result, Result) or result.privacy:
        return result
    progress("Learning again with no policy, to compare")
    free = run_local(sources, study, settings, lambda _line: None)
    changes = list(_changes(free, result)) or ["The policy changes no edge of the graph."]
    # They come first, as they are what the run was for and a terminal shows only a few notes.
    notices = [*(note("policy-changes", text) for text in changes), *result.notice_details]
    return result.model_copy(update={"notice_details": ranked(notices)})


def _changes(free: Result, bound: Result) -> Iterator[str]:
    before, after = _arrows(free), _arrows(bound)
    changes = {
        "leaves out the variables": [repr(v) for v in free.variables if v not in bound.variables],
        "removes": [before[pair] for pair in before if pair not in after],
        "adds": [after[pair] for pair in after if pair not in before],
        "changes the direction of": [
            f"{before[pair]} (now {after[pair]})"
            for pair in before
            if after.get(pair, before[pair]) != before[pair]
        ],
    }
    for verb, items in changes.items():
        if items:
            yield f"The policy {verb} {listing(items, _MOST_NAMED)}."


def _arrows(result: Result) -> dict[frozenset[str], str]:
    return {
        frozenset((edge.source, edge.target)): f"{edge.source} -> {edge.target}"
        if edge.oriented
        else " -- ".join(sorted((edge.source, edge.target)))
        for edge in result.edges
    }
