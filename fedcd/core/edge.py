"""One arrow of a learned graph."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Edge:
    source: str
    target: str
    settled: bool = True
    """False when the data and the prior knowledge fit the opposite direction equally well."""
