"""The request that finds where the sites' policies kept them out of a search."""

import math
from typing import Self

from pydantic import Field, model_validator

from fedcd.study.limits import MAX_VARIABLES
from fedcd.study.schema import Schema
from fedcd.sums.request import Request
from fedcd.sums.tables.analysis import TableAxes


class Participation(Request):
    """Its items are every pair of variables, in the order of `np.triu_indices`, then `families`.

    The sums count for each item the sites that hold each of its variables, and then for each item
    the sites that take part in a statistic over them all.
    """

    optional = True

    variables: Schema
    families: tuple[TableAxes, ...] = Field(max_length=MAX_VARIABLES)
    tables: bool
    """Whether the search asked for tables, to which other rules apply than to scores."""

    @model_validator(mode="after")
    def _check_families(self) -> Self:
        if any(max(family) >= len(self.variables) for family in self.families):
            raise ValueError("unknown variable")
        return self

    def sums_size(self) -> int:
        return 2 * (math.comb(len(self.variables), 2) + len(self.families))

    def summary(self) -> str:
        return "sites count where they abstained"
