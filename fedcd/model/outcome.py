"""What a run found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fedcd.model.edge import Edge
from fedcd.model.privacy import Privacy
from fedcd.model.sections import (
    Bootstrap,
    ConditionalTable,
    CrossValidation,
    HiddenCause,
    Missingness,
    Shift,
)
from fedcd.study.notices import Notice
from fedcd.study.schema import Variable


@dataclass(frozen=True)
class Graph:
    """What one search found."""

    edges: tuple[Edge, ...]
    notices: tuple[Notice | str, ...] = ()
    equations: dict[str, Any] | None = None
    """From the linear strategies, each variable's `Equation`, or a mapping with the same keys."""
    site_effects: tuple[str, ...] = ()
    """The variables that were given their own intercept at each site."""
    hidden_causes: tuple[HiddenCause, ...] = ()
    sparsity: float | None = None
    """The probability that the pairs without an edge are truly independent."""
    assessed: bool = False
    """Whether the search has already seen to the edges' confidence."""
    model: Literal["tables", "additive", "linear"] = "tables"
    """The kind of model by which the search compared graphs."""


@dataclass(frozen=True)
class Outcome:
    schema: tuple[Variable, ...]
    graph: Graph
    tiers: tuple[tuple[str, ...], ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    notices: tuple[Notice | str, ...]
    # The rest are sections of result.json. None stands for one that was left out.
    tables: dict[str, ConditionalTable] | None = None
    missingness: Missingness | None = None
    shifts: tuple[Shift, ...] | None = None
    bootstrap: Bootstrap | None = None
    validation: CrossValidation | None = None
    privacy: Privacy | None = None
