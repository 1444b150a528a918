"""One arrow of a learned graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, order=True)
class Edge:
    source: str
    target: str
    settled: bool = True
    """False when the data and the prior knowledge fit the opposite direction equally well."""
    strength: float | None = None
    """After a bootstrap, the share of replicates that link the two variables, either way."""
    direction: float | None = None
    """Of those, the share that point this way. One that leaves it unsettled counts half."""

    def to_dict(self) -> dict[str, Any]:
        """The edge as result.json holds it."""
        stored = {"from": self.source, "to": self.target, "settled": self.settled}
        if self.strength is None:
            return stored
        return {**stored, "strength": self.strength, "direction": self.direction}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        rating = stored.get("strength"), stored.get("direction")
        return cls(stored["from"], stored["to"], stored["settled"], *rating)
