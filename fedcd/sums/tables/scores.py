"""The gains in score that a site computes itself, so that no table leaves it."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.arrays import Ints
from fedcd.sums.blocks import (
    Block,
    Score,
)
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.fields import Fields, integers, reals
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.corrected import weighted_counter
from fedcd.sums.tables.counts import FamilyRequest
from fedcd.sums.tables.likelihood import likelihood_gains
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed

Share = Literal["whole", "site rows", "kept rows"]
"""How much a site's gain counts: in full, by its share of all rows, or by the rows that it kept."""


class ScoreGains(FamilyRequest):
    """Each query's gain in score on the site's own rows, times the site's share.

    A site that abstains from a query reports no rows and no gain.
    """

    whole_families: Literal[False] = False
    criterion: str
    share: Share
    total_rows: int = Field(gt=0, lt=2**53)
    """The rows of all sites, of which shares are taken."""

    @model_validator(mode="after")
    def _check_criterion(self) -> Self:
        if self.criterion not in CRITERIA:
            raise ValueError("unknown criterion")
        return self

    def fields(self) -> Fields:
        return self.query_fields(self.batch)

    @staticmethod
    def query_fields(batch: Batch) -> Fields:
        return {"rows": integers(len(batch)), "gains": reals(len(batch))}

    def compute(self, view: View) -> Mapping[str, Block]:
        batch, criterion = self.batch, CRITERIA[self.criterion]
        tables, basis = self.count(view)
        likelihood, _ = likelihood_gains(tables, batch.shapes)
        site_rows = weighted_counter(view, self.variables, self.correction).codes.shape[1]

        def scored_rows(rows: Ints) -> Ints:
            return rows * batch.scorable(rows, criterion)

        def gains(rows: Ints) -> Ints:
            shares = {"whole": self.total_rows, "site rows": site_rows, "kept rows": rows}
            scores = np.nan_to_num(batch.scored(likelihood, rows, criterion))
            return to_fixed(scores * (shares[self.share] / self.total_rows))

        return {"rows": Score(basis, scored_rows), "gains": Score(basis, gains)}
