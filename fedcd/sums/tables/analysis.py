"""The requests that follow a search: tables of the learned families, and what describes a site.

A run can do without any of them. So a site applies its policy item by item, and sends zeros for
what it declines. The sums start with a counter for each of `RULES`: the sites that applied it.
"""

import math
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from fedcd.study.arrays import Floats, Ints
from fedcd.study.limits import MAX_BATCH_QUERIES, MAX_TABLE_CELLS, MAX_VARIABLES
from fedcd.study.schema import Schema, cardinalities
from fedcd.sums.exact_moments import DIGITS
from fedcd.sums.request import RULES, Answer, Request
from fedcd.sums.tables.families import Correction
from fedcd.sums.wire import Vector

MAX_FAMILY_CELLS = 4_000_000
"""The most cells in the tables of one request."""
RISK_BINS = 1_000
"""Predicted risks are counted in bins of log-odds, so that no single prediction leaves a site."""
_BINS_PER_LOG_ODDS = 40
"""So the bins reach from a risk of about 4 in a million to as near to certainty."""
_LEAST_RISK = 1e-12
"""Keeps the log-odds finite."""
NEW_SITE_SCORES = ("auc", "observed_to_expected", "slope")

TableAxes = Annotated[tuple[NonNegativeInt, ...], Field(min_length=1, max_length=MAX_VARIABLES)]
"""The variables of a family, in the order of its table's axes: the parents, then the child."""

SPREAD = ("declined", "sites", "observed", "fit")
"""What a site says of each variable in an `Overview`.

`sites` is 1 if it has values. `fit` is the log-likelihood of its own shares of the levels, in
whole nats.
"""
MOMENTS = ("total", "between", "within")
"""What a site adds about a continuous variable: n times its mean, n times its squared mean, and
its sum of squares about that mean. Each is written by `to_digits`, so any unit adds exactly."""


def risk_bins(risks: Floats) -> Ints:
    """A bin is centred on even odds, so rounding cannot split the many rows that land there."""
    risks = risks.clip(_LEAST_RISK, 1 - _LEAST_RISK)
    steps = np.rint(np.log(risks / (1 - risks)) * _BINS_PER_LOG_ODDS)
    return np.asarray((steps + RISK_BINS // 2).clip(0, RISK_BINS - 1), np.int64)


def bin_log_odds() -> Floats:
    """The centre of each bin of risk."""
    return (np.arange(RISK_BINS) - RISK_BINS // 2) / _BINS_PER_LOG_ODDS


class AboutFamilies(Request):
    optional = True

    variables: Schema
    families: tuple[TableAxes, ...] = Field(min_length=1, max_length=MAX_BATCH_QUERIES)

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        levels = cardinalities(self.variables).tolist()
        return [tuple(levels[v] for v in family) for family in self.families]

    @cached_property
    def cells(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    @model_validator(mode="after")
    def _check_families(self) -> Self:
        for family in self.families:
            if max(family) >= len(self.variables) or len(set(family)) < len(family):
                raise ValueError("unknown or repeated variable")
        if max(self.cells) > MAX_TABLE_CELLS or sum(self.cells) > MAX_FAMILY_CELLS:
            raise ValueError("tables too large")
        return self

    def names(self) -> list[str]:
        return [self.variables[v].name for v in sorted({v for own in self.families for v in own})]

    def tables(self, flat: Floats) -> list[Floats]:
        """The families' tables, from their cells end to end."""
        pieces = np.split(flat, np.cumsum(self.cells)[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]


class Corrected(AboutFamilies):
    """After the counters of the rules, the sums hold a 1 for each family that the site declines.

    On a held-out fold, the causes of missingness are those learned on the other folds.
    """

    correction: Correction


class EdgeTests(Corrected):
    """The sums end with each edge's chi-square and its degrees of freedom, in fixed point."""

    def sums_size(self) -> int:
        edges = sum(len(family) - 1 for family in self.families)
        return len(RULES) + len(self.families) + 2 * edges

    def summary(self) -> str:
        return f"tests of the edges in {len(self.families):,} families"


class FamilyCounts(Corrected):
    """The sums end with the weighted tables, end to end, in fixed point."""

    def counts_size(self) -> int:
        return len(RULES) + len(self.families) + sum(self.cells)

    def sums_size(self) -> int:
        return self.counts_size()

    def summary(self) -> str:
        return f"{len(self.families):,} tables, as far as the policy allows"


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


class Overview(FamilyCounts):
    """The one round that ends a run. Its first families are the variables, each on its own.

    After the tables comes `SPREAD` for each variable, then `MOMENTS` for each continuous one.
    """

    answer_type = SiteFacts

    @model_validator(mode="after")
    def _check_overview(self) -> Self:
        alone = tuple((v,) for v in range(len(self.variables)))
        if self.families[: len(alone)] != alone or self.sample.kind != "all" or self.sample.site:
            raise ValueError("an overview covers every variable and every row")
        return self

    def sums_size(self) -> int:
        moments = len(MOMENTS) * DIGITS * sum(variable.continuous for variable in self.variables)
        return self.counts_size() + len(SPREAD) * len(self.variables) + moments

    def summary(self) -> str:
        return "tables, missing values and case mix, as far as the policy allows"


class Prediction(AboutFamilies):
    """A request in which `families` is a whole graph, from which the site predicts `target`."""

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
        """Each level is told from the rest. Of two, the second says it all."""
        levels = len(self.variables[self.target].levels)
        return range(levels == 2, levels)


class RiskCounts(Prediction):
    """Predict `target` in each row that holds it, from the rest of the row, and count the risks.

    `families` and `probabilities` are a network. After the rules comes a 1 if it is too dense for
    inference. Then come counts with the axes: the training rows or the held-out ones;
    `scored_levels`; the rows without that level or with it; and the bin of the predicted log-odds.
    """

    probabilities: Vector
    """The tables end to end, as the bits of their floats."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        flat = self.probabilities.view(np.float64)
        if len(flat) != sum(self.cells) or not ((flat > 0) & (flat <= 1)).all():
            raise ValueError("not probabilities")
        if any(np.abs(table.sum(axis=-1) - 1).max() > 1e-9 for table in self.tables(flat)):
            raise ValueError("the probabilities do not add up to 1")
        if self.sample.kind != "train":
            raise ValueError("no fold is named")
        return self

    def sums_size(self) -> int:
        return len(RULES) + 1 + 2 * len(self.scored_levels) * 2 * RISK_BINS

    def summary(self) -> str:
        return "counts of predicted risks, as far as the policy allows"


class NewSiteScores(Prediction, Corrected):
    """One site takes its own rows out of `counts`, and predicts its rows from what is left.

    For each of `NEW_SITE_SCORES`, the sums hold a 1 if it is defined, and its value in fixed point.
    """

    counts: Vector
    """The families' tables, added over all sites, end to end in fixed point."""

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if len(self.counts) != sum(self.cells) or self.counts.min() < 0:
            raise ValueError("not tables of counts")
        if self.sample.site is None or self.sample.kind != "all":
            raise ValueError("no site is named")
        return self

    def sums_size(self) -> int:
        return 2 * len(NEW_SITE_SCORES)

    def summary(self) -> str:
        return "scores of a model that was fitted without one site"
