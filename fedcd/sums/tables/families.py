"""The queries of a hill climb: weighted count tables, or scores made from them."""

from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from fedcd.study.limits import MAX_BATCH_CELLS
from fedcd.study.schema import Schema, cardinalities
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.request import Request
from fedcd.sums.tables.batch import Batch
from fedcd.sums.wire import Record, Vector

Weighting = Literal["pairwise", "ipw", "aipw"]
Share = Literal["whole", "site rows", "kept rows"]
"""How much a site's gain counts: in full, by its share of all rows, or by the rows that it kept."""


class Correction(Record):
    """How a site corrects for its missing values. The causes that it learns stay with it."""

    weighting: Weighting
    alpha: float = Field(gt=0, lt=1)
    max_conditioning: int = Field(ge=0)


class FamilyRequest(Request):
    """In the answer, `sums` starts with the number of rows kept for each query."""

    variables: Schema
    correction: Correction
    groups: Vector
    members: Vector

    @cached_property
    def batch(self) -> Batch:
        return Batch(cardinalities(self.variables), self.groups.reshape(-1, 4), self.members)

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        self.batch.check()
        if self.batch.cells.sum() > MAX_BATCH_CELLS:
            raise ValueError("batch too large")
        return self

    def summary(self) -> str:
        return f"{len(self.batch):,} queries"


class CountTables(FamilyRequest):
    """After the numbers of rows, the sums hold the weighted tables end to end, in fixed point."""

    fewer_counts = "choose the mixture GS, GW or LW"

    expected: bool = False
    """Whether the tables then come again, as they would be at this site if the child and the
    candidate were independent given the parents."""

    def sums_size(self) -> int:
        return len(self.batch) + (1 + self.expected) * int(self.batch.cells.sum())


class ScoreGains(FamilyRequest):
    """After the numbers of rows, the sums hold each gain in score times the site's share.

    A site that abstains from a query reports no rows and no gain. The gains are in fixed point.
    """

    criterion: str
    share: Share
    total_rows: int = Field(gt=0, lt=2**53)
    """The rows of all sites, of which shares are taken."""

    @model_validator(mode="after")
    def _check_criterion(self) -> Self:
        if self.criterion not in CRITERIA:
            raise ValueError("unknown criterion")
        return self

    def sums_size(self) -> int:
        return 2 * len(self.batch)
