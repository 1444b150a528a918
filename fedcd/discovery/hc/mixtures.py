"""The four ways to mix the sites' evidence (Zanga et al. 2025, Table 3). Each needs only sums."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fedcd.study.arrays import Floats, Ints
from fedcd.study.schema import Schema
from fedcd.study.study_file import Study
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.fields import split_sums
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.counts import CountTables, FamilyRequest
from fedcd.sums.tables.likelihood import gains_over_expected, likelihood_gains
from fedcd.sums.tables.scores import ScoreGains, Share
from fedcd.sums.tables.weighting import Correction


@dataclass(frozen=True)
class Queries:
    """One round's (node, parent set) queries, with all that a site needs to answer them."""

    batch: Batch
    study: Study
    variables: Schema
    correction: Correction
    criterion: str
    mixture: str
    """In a validation, the score and the mixture differ from one search to the next."""
    total_rows: int
    """The rows of all sites together."""
    shifted: tuple[int, ...] = ()
    """With site effects, the variables that differ between the sites."""

    def request_fields(self) -> dict[str, Any]:
        """The fields that every `FamilyRequest` has."""
        return {
            "study": self.study,
            "variables": self.variables,
            "correction": self.correction,
            **self.batch.arrays(),
        }


class Aggregation(Protocol):
    """How a hill climb asks about its queries, and what it makes of the answers."""

    def request(self, queries: Queries) -> FamilyRequest:
        """What to ask of the sites."""

    def aggregate(self, queries: Queries, sums: Ints) -> Floats:
        """Each query's gain in score, or NaN where every site abstained."""


class Mixture(Aggregation, Protocol):
    @property
    def description(self) -> str:
        """A sentence for the methods paragraph of a report, without its full stop."""

    @property
    def needs_tables(self) -> bool:
        """Whether the sites send tables of counts, and not only scores."""


@dataclass(frozen=True)
class MixedScores:
    """Each site scores its own rows, and the gains are added in proportion to `share`."""

    share: Share
    description: str
    needs_tables = False

    def request(self, queries: Queries) -> FamilyRequest:
        return ScoreGains(
            criterion=queries.criterion,
            share=self.share,
            total_rows=queries.total_rows,
            **queries.request_fields(),
        )

    def aggregate(self, queries: Queries, sums: Ints) -> Floats:
        totals = split_sums(ScoreGains.query_fields(queries.batch), sums)
        rows, gains = totals["rows"], totals["gains"]
        if self.share == "kept rows":
            # No site knows how many rows were kept in all, so each took its share of all rows.
            gains *= queries.total_rows / np.maximum(rows, 1)
        return np.where(rows > 0, gains, np.nan)


class SummedTables:
    """The sites' weighted tables are added, and scored once."""

    description = "The sites' count tables were added up and scored once"
    needs_tables = True

    def request(self, queries: Queries) -> FamilyRequest:
        return CountTables(expected=bool(queries.shifted), **queries.request_fields())

    def aggregate(self, queries: Queries, sums: Ints) -> Floats:
        batch = queries.batch
        totals = split_sums(CountTables.query_fields(batch, bool(queries.shifted)), sums)
        rows, tables = totals["rows"], totals["tables"]
        gains, _ = likelihood_gains(tables, batch.shapes)
        if queries.shifted:
            children = np.repeat(batch.variables[batch.starts[:-1]], batch.groups[:, 2])
            within_sites = gains_over_expected(tables, totals["expected"], batch.cells)
            gains = np.where(np.isin(children, queries.shifted), within_sites, gains)
        return batch.scored(gains, rows, CRITERIA[queries.criterion])


MIXTURES: dict[str, Mixture] = {
    "GS": MixedScores("whole", "Each site scored its own records, and the scores were added up"),
    "GW": MixedScores(
        "site rows",
        "Each site scored its own records, and the scores were weighted by the sites' sizes",
    ),
    "LW": MixedScores(
        "kept rows",
        "Each site scored its own records, and the scores were weighted by the records used",
    ),
    "LS": SummedTables(),
}
