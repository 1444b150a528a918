"""How many rows each step on the way to the eligible patients leaves out."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fedcd.sums.blocks import Block, CountTable, DeclinedItems, RowsBehind, smallest_counts
from fedcd.sums.fields import Fields, integers
from fedcd.sums.request import Request
from fedcd.sums.view import View


class FlowCounts(Request):
    """The rows lost at each of the steps that `SiteData.exclusions` lists, then those left."""

    optional = True

    def fields(self) -> Fields:
        return {"counts": integers(2 * len(self.study.eligibility) + 3), "declined": integers()}

    def compute(self, view: View) -> Mapping[str, Block]:
        counts = np.array([*view.data.exclusions, view.data.table.rows], np.int64)
        basis = RowsBehind(counts.sum(keepdims=True), 1, smallest=partial(smallest_counts, counts))
        table = CountTable(basis, counts, len(counts))
        return {"counts": table, "declined": DeclinedItems(table)}

    def summary(self) -> str:
        return "sites count the eligible patients"
