"""One arrow of a learned graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

ARROW_CONFIDENCE = 0.9
"""From this confidence on, the data make an edge an arrow."""
_KEPT_WITHIN_SITES = 0.7
"""A link whose size within sites is below this share of its pooled one has lost half its square."""
Sign = Literal["+", "-"]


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
    # Two edges are equal whatever these hold, so that `Edge("a", "b") in result.edges` works.
    confidence: float | None = field(default=None, compare=False)
    """The probability that the source is a direct cause of the target."""
    arrow: bool | None = field(default=None, compare=False)
    """Whether the confidence or the knowledge directs the edge. None until assessed."""
    sign: Sign | None = field(default=None, compare=False)
    """Whether the target rises or falls with the source. None if it bends, or has no order."""
    size: float | None = field(default=None, compare=False)
    """A correlation from 0 to 1, given the target's other parents and the site."""
    pooled_size: float | None = field(default=None, compare=False)
    """The same if the site is ignored."""

    @property
    def directed(self) -> bool:
        """Whether to treat it as an arrow. An edge that is not assessed goes by `settled`."""
        return self.settled if self.arrow is None else self.arrow

    @property
    def case_mix(self) -> bool:
        """Whether the link is in doubt, and comes mostly from differences between the sites."""
        if self.size is None or self.pooled_size is None:
            return False
        doubted = (self.confidence or 0) < ARROW_CONFIDENCE
        return doubted and self.size < _KEPT_WITHIN_SITES * self.pooled_size

    def to_dict(self) -> dict[str, Any]:
        """The edge as result.json holds it."""
        measures = {key: value for key, value in vars(self).items() if value is not None}
        if self.arrow is not None:
            measures.setdefault("confidence", None)
        return {"from": measures.pop("source"), "to": measures.pop("target"), **measures}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        known = {key.name: stored[key.name] for key in fields(cls)[2:] if key.name in stored}
        return cls(stored["from"], stored["to"], **known)
