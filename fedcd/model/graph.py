"""What a search returns. The pipeline makes a Result of it."""

from dataclasses import dataclass
from typing import Any, Literal

from fedcd.model.edge import Edge
from fedcd.model.sections import HiddenCause
from fedcd.study.notices import Notice

ModelKind = Literal["tables", "additive", "linear"]


@dataclass(frozen=True)
class Graph:
    """What one search found."""

    edges: tuple[Edge, ...]
    notices: tuple[Notice, ...] = ()
    equations: dict[str, Any] | None = None
    """From the linear strategies, each variable's `Equation`, or a mapping with the same keys."""
    site_effects: tuple[str, ...] = ()
    """The variables that were given their own intercept at each site."""
    hidden_causes: tuple[HiddenCause, ...] = ()
    sparsity: float | None = None
    """The probability that the pairs without an edge are truly independent."""
    assessed: bool = False
    """Whether the search has already seen to the edges' confidence."""
    model: ModelKind = "tables"
    """The kind of model by which the search compared graphs."""
