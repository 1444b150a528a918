"""Predict a variable from a network, and count the patients by outcome and predicted risk."""

from collections.abc import Iterable, Mapping
from functools import partial
from graphlib import TopologicalSorter
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from fedcd.study.arrays import Bytes2, Floats, Ints
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.schema import MISSING
from fedcd.sums.blocks import Block, CountTable, RowsBehind, RulesApplied, smallest_counts
from fedcd.sums.fields import Fields, integers
from fedcd.sums.tables.corrected import other_folds
from fedcd.sums.tables.counts import APPLIED_RULES, FamilyRequest
from fedcd.sums.tables.prediction import RISK_BINS, risk_bins
from fedcd.sums.view import View
from fedcd.sums.wire import Vector


class Prediction(FamilyRequest):
    """A request whose families are a whole graph, from which the site predicts `target`."""

    whole_families: Literal[True] = True
    target: NonNegativeInt

    @model_validator(mode="after")
    def _check_graph(self) -> Self:
        if [family[-1] for family in self.families] != list(range(len(self.variables))):
            raise ValueError("not one family a variable")
        TopologicalSorter({family[-1]: family[:-1] for family in self.families}).prepare()
        if self.target >= len(self.variables) or len(self.variables[self.target].levels) < 2:
            raise ValueError("no such target")
        return self

    @property
    def scored_levels(self) -> range:
        """Each level is scored against the rest. Of a binary target, only the second one is."""
        levels = len(self.variables[self.target].levels)
        return range(1 if levels == 2 else 0, levels)

    @property
    def largest_family(self) -> int:
        return max(map(len, self.families))

    def count_risks(
        self, probabilities: Iterable[Floats], codes: Bytes2, samples: Iterable[Ints]
    ) -> Ints | None:
        """Predict the target in each row that holds it, from the rest of the row.

        The counts have the axes: the sample of rows, the scored level, whether the patient has that
        level, and the bin of risk. They are None if the graph is too dense for exact inference.
        """
        network = BayesNet(
            tuple(variable.name for variable in self.variables),
            tuple(variable.levels for variable in self.variables),
            tuple(family[:-1] for family in self.families),
            tuple(probabilities),
        )
        outcomes = codes[self.target]
        known = outcomes != MISSING
        risks = np.zeros((len(outcomes), network.sizes[self.target]))
        try:
            risks[known] = network.posterior(self.target, codes[:, known])
        except InputError:  # Inference raises it for no other reason.
            return None
        bins = risk_bins(risks)

        def table(rows: Ints, level: int) -> Ints:
            cells = (outcomes[rows] == level) * RISK_BINS + bins[rows, level]
            return np.bincount(cells[known[rows]], minlength=2 * RISK_BINS).reshape(2, -1)

        return np.array([[table(rows, level) for level in self.scored_levels] for rows in samples])


class RiskCounts(Prediction):
    """`count_risks` on the training rows of a fold, and on its held-out rows."""

    probabilities: Vector
    """The network's conditional tables end to end, as the bits of their floats."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        cells = self.probabilities.view(np.float64)
        if len(cells) != self.cells.sum() or not ((cells > 0) & (cells <= 1)).all():
            raise ValueError("not probabilities")
        if any(np.abs(table.sum(axis=-1) - 1).max() > 1e-9 for table in self.tables(cells)):
            raise ValueError("the probabilities do not add up to 1")
        if self.sample.kind != "train":
            raise ValueError("no fold is named")
        return self

    @property
    def _shape(self) -> tuple[int, ...]:
        return 2, len(self.scored_levels), 2, RISK_BINS

    def fields(self) -> Fields:
        return {"rules": APPLIED_RULES, "too_dense": integers(), "risks": integers(*self._shape)}

    def summary(self) -> str:
        return "counts of predicted risks, as far as the policy allows"

    def compute(self, view: View) -> Mapping[str, Block]:
        codes = view.data.codes(self.variables)
        samples = [side.take(np.arange(codes.shape[1])) for side in (view, other_folds(view))]
        counts = self.count_risks(self.tables(self.probabilities.view(np.float64)), codes, samples)
        too_dense = np.array([counts is None], np.int64)
        if counts is None:
            counts = np.zeros(self._shape, np.int64)
        rows = counts[:, 0].sum(axis=(1, 2))
        basis = RowsBehind(rows, self.largest_family, smallest=partial(smallest_counts, counts))
        return {
            "rules": RulesApplied(),
            "too_dense": CountTable(
                RowsBehind(rows.sum(keepdims=True), self.largest_family), too_dense
            ),
            "risks": CountTable(basis, counts.ravel(), counts[0].size),
        }
