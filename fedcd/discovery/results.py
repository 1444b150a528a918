"""Make the Result of a run from its graph."""

import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any

from fedcd.federation.cost import Cost
from fedcd.model.graph import Graph
from fedcd.model.result import Result
from fedcd.model.sections import Bins
from fedcd.study.notices import Notice, ranked
from fedcd.study.schema import Schema
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.version import VERSION

_PACKAGES = ("flwr", "ray", "numpy", "scipy", "pandas", "numba")


def installed_versions() -> dict[str, str]:
    versions = {"fedcd": VERSION, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # Ray has no release for some systems.
            versions[package] = metadata.version(package)
    return versions


def graph_result(
    graph: Graph,
    schema: Schema,
    study: Study,
    settings: Settings,
    cost: Cost,
    *,
    site_effects: bool,
    sites: Mapping[str, int],
    notices: Iterable[Notice],
    **sections: Any,
) -> Result:
    """`site_effects` says whether the search allowed them. `sections` are further fields."""
    return Result(
        variables=tuple(variable.name for variable in schema),
        levels={variable.name: variable.levels for variable in schema},
        bins={
            variable.name: Bins(cuts=list(variable.cuts), closed=variable.closed)
            for variable in schema
            if variable.cuts is not None
        },
        edges=graph.edges,
        model=graph.model,
        equations=graph.equations,
        site_effects=graph.site_effects,
        hidden_causes=graph.hidden_causes,
        sparsity=graph.sparsity,
        sites=dict(sites),
        settings=settings.model_dump() | {"site_effects": "on" if site_effects else "off"},
        study=study.model_dump(mode="json", exclude_defaults=True),
        versions=installed_versions(),
        notice_details=ranked(notices),
        **asdict(cost),
        **sections,
    )
