"""What a run found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedcd.core.schema import Variable
from fedcd.model.edge import Edge
from fedcd.model.sections import Bootstrap, ConditionalTable, CrossValidation, Missingness, Shift


@dataclass(frozen=True)
class Graph:
    """What one search found."""

    edges: tuple[Edge, ...]
    notices: tuple[str, ...] = ()
    equations: dict[str, Any] | None = None
    """From the linear strategies, each variable's `Equation`, or a mapping with the same keys."""


@dataclass(frozen=True)
class Outcome:
    schema: tuple[Variable, ...]
    graph: Graph
    tiers: tuple[tuple[str, ...], ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    notices: tuple[str, ...]
    # The rest are sections of result.json. None stands for one that was left out.
    tables: dict[str, ConditionalTable] | None = None
    missingness: Missingness | None = None
    shifts: tuple[Shift, ...] | None = None
    bootstrap: Bootstrap | None = None
    validation: CrossValidation | None = None
