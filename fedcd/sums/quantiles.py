"""The counts from which the coordinator finds quantiles, without seeing any patient's value."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from fedcd.study.limits import MAX_LEVELS
from fedcd.study.schema import Schema
from fedcd.sums.blocks import Block, CountTable, DeclinedItems, Members, RowsBehind, smallest_counts
from fedcd.sums.fields import Fields, SumField, integers
from fedcd.sums.request import Request
from fedcd.sums.terms import values_of
from fedcd.sums.view import View

MAX_CUTS = 200 * MAX_LEVELS
"""A search tries up to 100 round numbers near each quantile, and two searches share a round."""


class Quantiles(Request):
    """The number of values up to and including each cut, for some of the variables.

    A categorical variable's values are its level codes.
    """

    optional = True

    variables: Schema
    cuts: dict[NonNegativeInt, Annotated[tuple[float, ...], Field(max_length=MAX_CUTS)]]
    """By the variable's place in `variables`."""

    @model_validator(mode="after")
    def _check_cuts(self) -> Self:
        if max(self.cuts) >= len(self.variables):
            raise ValueError("an unknown variable")
        if any(low >= high for cuts in self.cuts.values() for low, high in pairwise(cuts)):
            raise ValueError("the cuts do not increase")
        return self

    def fields(self) -> Fields:
        fields: dict[str, SumField] = {}
        for place, cuts in self.cuts.items():
            fields |= {f"counts {place}": integers(len(cuts)), f"declined {place}": integers()}
        return fields

    def compute(self, view: View) -> Mapping[str, Block]:
        blocks: dict[str, Block] = {}
        for place, cuts in self.cuts.items():
            values = np.sort(values_of(view, self.variables, place))  # Missing values sort last.
            counts = np.searchsorted(values, cuts, "right")
            observed = np.count_nonzero(~np.isnan(values))
            # The cells that these counts disclose are the gaps between cuts, and both tails.
            smallest = partial(smallest_counts, np.diff(counts, prepend=0, append=observed))
            members = partial(Members.of, self.variables, [[place]])
            basis = RowsBehind(np.array([observed]), 1, smallest=smallest, members=members)
            table = CountTable(basis, counts, len(cuts))
            blocks |= {f"counts {place}": table, f"declined {place}": DeclinedItems(table)}
        return blocks

    def summary(self) -> str:
        return "sites agree on the quantiles of each measurement"


class RequiredQuantiles(Quantiles):
    """For bins, which a run cannot do without. A site that declines stops it, and says why."""

    optional = False
    fewer_counts = "give cut points in the study file"
