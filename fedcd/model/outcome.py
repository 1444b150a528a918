"""What a run found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedcd.core.schema import Variable
from fedcd.model.edge import Edge


@dataclass(frozen=True)
class Graph:
    """What one search found."""

    edges: tuple[Edge, ...]
    notices: tuple[str, ...] = ()
    equations: Mapping[str, Any] | None = None
    """From the linear strategies, each variable's fitted equation, ready for JSON."""


@dataclass(frozen=True)
class Outcome:
    schema: tuple[Variable, ...]
    graph: Graph
    tiers: tuple[tuple[str, ...], ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    notices: tuple[str, ...]
    # The rest are sections of result.json, ready for JSON. None stands for one that was left out.
    tables: Mapping[str, Any] | None = None
    missingness: Mapping[str, Any] | None = None
    shifts: tuple[Mapping[str, Any], ...] | None = None
    bootstrap: Mapping[str, Any] | None = None
    validation: Mapping[str, Any] | None = None
