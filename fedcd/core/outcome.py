"""What a strategy found, and what finding it cost."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedcd.core.edge import Edge
from fedcd.core.schema import Variable


@dataclass(frozen=True)
class Outcome:
    schema: tuple[Variable, ...]
    edges: tuple[Edge, ...]
    tiers: tuple[tuple[str, ...], ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    notices: tuple[str, ...]


@dataclass
class Cost:
    rounds: int = 0
    seconds: float = 0.0
    """From the end of the first round, in which the sites start and read their files."""
    bytes_to_sites: int = 0
    bytes_from_sites: int = 0
