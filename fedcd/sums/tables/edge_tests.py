"""A test of each edge into a variable, given the variable's other parents."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from fedcd.study.arrays import Floats, Floats2
from fedcd.sums.blocks import Block, DeclinedItems, RulesApplied, Score
from fedcd.sums.fields import Fields, integers, reals
from fedcd.sums.tables.counts import APPLIED_RULES, FamilyRequest
from fedcd.sums.view import View
from fedcd.sums.wire import to_fixed


class EdgeTests(FamilyRequest):
    """Each site's `edge_statistics`, for when a policy does not allow the tables themselves."""

    whole_families: Literal[True] = True

    def fields(self) -> Fields:
        return {
            "rules": APPLIED_RULES,
            "declined": integers(len(self.families)),
            "statistics": reals(sum(len(family) - 1 for family in self.families), 2),
        }

    def summary(self) -> str:
        return f"tests of the edges in {len(self.families):,} families"

    def compute(self, view: View) -> Mapping[str, Block]:
        cells, basis = self.count(view)
        statistics = [edge_statistics(table).ravel() for table in self.tables(cells)]
        values = to_fixed(np.concatenate(statistics))
        tests = Score(basis, lambda _rows: values, list(map(len, statistics)))
        return {"rules": RulesApplied(), "declined": DeclinedItems(tests), "statistics": tests}


def edge_statistics(table: Floats) -> Floats2:
    """A row for each parent: chi-square and its degrees of freedom. The child is the last axis.

    Pearson's statistic is taken for each configuration of the other parents, over the levels that
    occur in it, and times (n - 1) / n. Its mean under independence is then its degrees of freedom
    however few the rows are. G² is not like that, and would confirm any edge on a held-out fold.
    """
    statistics = np.zeros((table.ndim - 1, 2))
    for parent, levels in enumerate(table.shape[:-1]):
        strata = np.moveaxis(table, parent, -2).reshape(-1, levels, table.shape[-1])
        strata = strata[strata.sum(axis=(1, 2)) > 1]
        across, down = strata.sum(axis=2), strata.sum(axis=1)
        margins = across[:, :, None] * down[:, None, :]
        squares = np.divide(strata**2, margins, out=np.zeros_like(strata), where=margins > 0)
        association = np.maximum(squares.sum(axis=(1, 2)) - 1, 0)
        statistics[parent] = (
            (across.sum(axis=1) - 1) @ association,
            (np.count_nonzero(across, axis=1) - 1) @ (np.count_nonzero(down, axis=1) - 1),
        )
    return statistics
