"""One arrow of a learned graph."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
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
        measures = {key: value for key, value in vars(self).items() if value is not None}
        return {"from": measures.pop("source"), "to": measures.pop("target"), **measures}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        known = {each.name: stored[each.name] for each in fields(cls)[2:] if each.name in stored}
        return cls(stored["from"], stored["to"], **known)
