"""One arrow of a learned graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

ARROW_CONFIDENCE = 0.9
"""From this probability on, a link counts as sure, and so does a direction from the data."""
_KEPT_WITHIN_SITES = 0.7
"""If a link's size within sites is below this share of its pooled size, the differences between
sites make up over half of its squared correlation."""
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
    """Whether the link is sure, and the confidence or the knowledge directs it. None until
    assessed."""
    sign: Sign | None = field(default=None, compare=False)
    """Whether the target rises or falls with the source. None if it bends, or has no order."""
    size: float | None = field(default=None, compare=False)
    """From 0 to 1, given the target's other parents and the site. With a sign it is the partial
    correlation, and without one the first canonical correlation, less what chance gives."""
    pooled_size: float | None = field(default=None, compare=False)
    """The same if the site is ignored."""
    link: float | None = field(default=None, compare=False)
    """The probability that the two are linked given all the others, whichever way and for whatever
    reason."""
    by_knowledge: bool | None = field(default=None, compare=False)
    """Whether tiers or other knowledge rule out the opposite direction. None until assessed."""

    @property
    def directed(self) -> bool:
        """Whether to draw it as an arrow. An edge that is not assessed goes by `settled`."""
        return self.settled if self.arrow is None else self.arrow

    @property
    def oriented(self) -> bool:
        """Whether it can point only this way, though the link itself may be in doubt."""
        return self.directed or bool(self.by_knowledge)

    @property
    def doubtful(self) -> bool:
        """Whether the two may not be linked at all."""
        return self.link is not None and self.link < ARROW_CONFIDENCE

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
            measures = measures | {"confidence": self.confidence, "link": self.link}
        return {"from": measures.pop("source"), "to": measures.pop("target"), **measures}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        known = {key.name: stored[key.name] for key in fields(cls)[2:] if key.name in stored}
        return cls(stored["from"], stored["to"], **known)
