"""The round that ends a run: the tables of the graph, and a summary of each variable."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from fedcd.study.arrays import Floats, Ints
from fedcd.sums.blocks import (
    Block,
    Causes,
    CountTable,
    Fact,
    OwnFigures,
    PolicyRule,
    RowsBehind,
    smallest_counts,
)
from fedcd.sums.fields import Fields, integers
from fedcd.sums.request import Answer
from fedcd.sums.summary import Summary
from fedcd.sums.tables.corrected import causes_of_missingness
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.view import View


class SiteFacts(Answer):
    """What a site shows in clear, beside its sums."""

    release: tuple[Literal["scores", "masked", "tables"], ...]
    min_rows: PositiveInt
    min_count: PositiveInt
    masked: bool
    missing: tuple[NonNegativeInt | None, ...]
    """The missing cells of each variable, or None where the policy withholds the number."""
    counts: tuple[tuple[NonNegativeFloat, ...], ...]
    """The weighted count of each level of each variable, where the sums show them in clear."""
    causes: dict[NonNegativeInt, tuple[NonNegativeInt, ...]] | None = None
    """The causes of missingness, if they were learned and may be shown."""


class Overview(CountTables):
    """The level counts of its summary are weighted like its tables.

    The field "log_likelihood" holds that of each site's level counts under the site's own shares,
    which is all that a test of homogeneity needs beside the pooled counts.
    """

    answer_type = SiteFacts

    whole_families: Literal[True] = True

    @cached_property
    def variable_summary(self) -> Summary:
        return Summary(study=self.study, variables=self.variables)

    @model_validator(mode="after")
    def _check_sample(self) -> Self:
        if self.sample.kind != "all" or self.sample.site:
            raise ValueError("an overview covers every row")
        return self

    def fields(self) -> Fields:
        return {
            **super().fields(),
            **self.variable_summary.fields(),
            "log_likelihood": integers(len(self.variables)),
        }

    def names(self) -> list[str]:
        return self.variable_summary.names()

    def summary(self) -> str:
        return "tables, missing values and case mix, as far as the policy allows"

    def compute(self, view: View) -> Mapping[str, Block]:
        schema, summary, correction = self.variables, self.variable_summary, self.correction
        singles = [(place,) for place in range(len(schema))]
        margins = CountTables.of_families(schema, singles, study=self.study, correction=correction)
        cells, of_margins = margins.count(view)
        level_counts = [
            counts[: 0 if variable.continuous else len(variable.levels)]
            for variable, counts in zip(schema, margins.tables(cells), strict=True)
        ]
        values = summary.values(view)
        observed = np.array(list(map(len, values)))
        missing = view.data.codes(schema).shape[1] - observed

        def smallest() -> Ints:
            return smallest_counts(missing, 1).clip(max=of_margins.smallest())

        basis = RowsBehind(observed, 1, smallest=smallest, members=summary.members)
        of_missing = replace(basis, smallest=lambda: smallest_counts(missing, 1))
        # Beside a masked sum, one site's counts would help to tell those of the others.
        shown = [n.round(6).tolist() if n.any() and not view.masked else () for n in level_counts]
        weighted = correction.weighting != "pairwise"
        return {
            **super().compute(view),
            **summary.blocks(values, level_counts, basis),
            "log_likelihood": CountTable(basis, np.array(list(map(_log_likelihood, level_counts)))),
            "release": PolicyRule(),
            "min_rows": PolicyRule(),
            "min_count": PolicyRule(),
            "masked": Fact(view.masked),
            "missing": OwnFigures(of_missing, missing.tolist()),
            "counts": OwnFigures(basis, shown, if_withheld=()),
            "causes": Causes(
                lambda: causes_of_missingness(view, schema, correction) if weighted else None
            ),
        }


def _log_likelihood(counts: Floats) -> int:
    """In whole nats, as a finer figure would tell the counts behind it."""
    occupied = counts[counts > 0]
    return round(float(occupied @ np.log(occupied / counts.sum())))
