"""Score the predictions for one site's rows of a model that was fitted without them."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import model_validator

from fedcd.sums.blocks import Block, RowsBehind, Score
from fedcd.sums.fields import Fields, integers, reals
from fedcd.sums.tables.prediction import auc, calibration_slope, observed_to_expected
from fedcd.sums.tables.risk_counts import Prediction
from fedcd.sums.tables.smoothing import probabilities
from fedcd.sums.view import View
from fedcd.sums.wire import Vector, from_fixed, to_fixed

SCORES = ("auc", "observed_to_expected", "slope")
DECIMALS = 3
"""A finer AUC would tell the numbers of patients with and without the outcome."""


class NewSiteScores(Prediction):
    """One site takes its own rows out of `counts`, and predicts its rows from what is left."""

    counts: Vector
    """The families' tables, added over all sites, end to end in fixed point."""

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if len(self.counts) != self.cells.sum() or self.counts.min() < 0:
            raise ValueError("not tables of counts")
        if self.sample.site is None or self.sample.kind != "all":
            raise ValueError("no site is named")
        return self

    def fields(self) -> Fields:
        return {"defined": integers(len(SCORES)), "scores": reals(len(SCORES))}

    def summary(self) -> str:
        return "scores of a model that was fitted without one site"

    def compute(self, view: View) -> Mapping[str, Block]:
        site_counts, basis = self.count(view)
        # Where the site abstained, the total does not hold its counts.
        in_total = np.repeat(basis.rows >= view.data.policy.min_rows, self.cells)
        others = np.maximum(from_fixed(self.counts - to_fixed(site_counts) * in_total), 0)
        codes = view.codes(self.variables)
        risks = self.count_risks(
            map(probabilities, self.tables(others)), codes, [np.arange(codes.shape[1])]
        )
        by_level = [] if risks is None else risks[0]
        scorable = [counts for counts in by_level if auc(counts) is not None]

        scores = np.full(len(SCORES), np.nan)
        if scorable:
            scores[0] = np.array(list(map(auc, scorable)), float).mean()
        # With several levels the AUC is their mean. Calibration has no such summary.
        if scorable and len(self.scored_levels) == 1:
            scores[1:] = observed_to_expected(scorable[0]), calibration_slope(scorable[0])
        defined = np.isfinite(scores).astype(np.int64)
        values = to_fixed(np.nan_to_num(scores).round(DECIMALS))
        # The scores rest on the patients with the outcome, or on those without it if fewer.
        patients = 0 if risks is None else risks[0, 0].sum()
        fewest = min((counts.sum(axis=1).min() for counts in scorable), default=patients)
        basis = RowsBehind(np.array([fewest]), self.largest_family)
        return {
            "defined": Score(basis, lambda _rows: defined, len(SCORES)),
            "scores": Score(basis, lambda _rows: values, len(SCORES)),
        }
