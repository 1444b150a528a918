"""The four ways to mix the sites' evidence (Zanga et al. 2025, Table 3). Each needs only sums."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fedcd.core.criteria import CRITERIA
from fedcd.core.likelihood import likelihood_gains
from fedcd.core.native import Floats, Ints
from fedcd.protocol.batch import Batch
from fedcd.protocol.families import CountTables, FamilyRequest, ScoreGains, Share
from fedcd.protocol.wire import from_fixed


class Mixture(Protocol):
    def request(self, criterion: str, total_rows: int, **common: Any) -> FamilyRequest:
        """What to ask of the sites, given the fields that every `FamilyRequest` has."""

    def gains(self, batch: Batch, sums: Ints, criterion: str, total_rows: int) -> Floats:
        """Each query's gain in score, or NaN where every site abstained."""


@dataclass(frozen=True)
class MixedScores:
    """Each site scores its own rows, and the gains are added in proportion to `share`."""

    share: Share

    def request(self, criterion: str, total_rows: int, **common: Any) -> FamilyRequest:
        return ScoreGains(criterion=criterion, share=self.share, total_rows=total_rows, **common)

    def gains(self, batch: Batch, sums: Ints, criterion: str, total_rows: int) -> Floats:
        rows, gains = sums[: len(batch)], from_fixed(sums[len(batch) :])
        if self.share == "kept rows":
            # No site knows the total that was kept, so each took its share of all rows.
            gains *= total_rows / np.maximum(rows, 1)
        return np.where(rows > 0, gains, np.nan)


class SummedTables:
    """The sites' weighted tables are added, and scored once."""

    def request(self, criterion: str, total_rows: int, **common: Any) -> FamilyRequest:
        return CountTables(**common)

    def gains(self, batch: Batch, sums: Ints, criterion: str, total_rows: int) -> Floats:
        gains, _ = likelihood_gains(from_fixed(sums[len(batch) :]), batch.shapes)
        return batch.scored(gains, sums[: len(batch)], CRITERIA[criterion])


MIXTURES: dict[str, Mixture] = {
    "GS": MixedScores("whole"),
    "GW": MixedScores("site rows"),
    "LW": MixedScores("kept rows"),
    "LS": SummedTables(),
}
