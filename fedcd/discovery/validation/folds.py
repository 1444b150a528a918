"""Assess the graphs that were learned on the training rows of one fold, in and out of sample."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from fedcd.discovery.parameters import Counts
from fedcd.discovery.validation import measures
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import together
from fedcd.study.arrays import Floats, Ints
from fedcd.study.limits import MAX_BATCH_QUERIES
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.study_file import Study
from fedcd.sums.batching import batches
from fedcd.sums.request import Rule
from fedcd.sums.sample import Sample
from fedcd.sums.tables.batch import Family
from fedcd.sums.tables.counts import MAX_FAMILY_CELLS, CountTables
from fedcd.sums.tables.edge_tests import EdgeTests, edge_statistics
from fedcd.sums.tables.prediction import auc
from fedcd.sums.tables.risk_counts import RiskCounts
from fedcd.sums.tables.smoothing import probabilities
from fedcd.sums.tables.weighting import Correction

SIDES = {"in": "train", "out": "test"}
"""In sample and out of sample, and the kind of rows behind each."""

Fitting = tuple[tuple[Family, ...], Correction]
"""A graph's families, and the weights of their tables. Many cells of the grid share one."""


@dataclass(frozen=True)
class Assessment:
    """What every request of a validation shares, and what the sites have declined so far."""

    study: Study
    schema: Schema
    target: int | None
    tables: bool
    """Whether the policies allow summed tables. If not, each site tests the edges itself."""
    rules: set[Rule] = field(default_factory=set)

    def common(self, sample: Sample) -> dict[str, Any]:
        return {"study": self.study, "variables": self.schema, "sample": sample}

    def batches(self, families: Sequence[Family]) -> Iterator[tuple[Family, ...]]:
        """The families, each once, in batches that one request can hold."""
        levels = cardinalities(self.schema)
        distinct = dict.fromkeys(families)

        def cells(family: Family) -> int:
            return int(levels[list(family)].prod())

        return map(tuple, batches(distinct, cells, MAX_FAMILY_CELLS, MAX_BATCH_QUERIES))


@dataclass
class Performance:
    """How one model does on one side of a fold."""

    likelihoods: list[float | None] = field(default_factory=list)
    """For each variable."""
    p_values: dict[tuple[int, int], float] = field(default_factory=dict)
    """For each parent and child."""
    risks: Ints | None = None
    """Counts by scored level, outcome and bin of risk."""

    def summary(self) -> dict[str, float | None]:
        """The three measures, by their names in result.json."""
        return {
            "nal": measures.mean(self.likelihoods),
            "confidence": measures.edge_significance(self.p_values.values()),
            "auc": None if self.risks is None else measures.mean(map(auc, self.risks)),
        }


def count(
    assessment: Assessment, sample: Sample, correction: Correction, families: Sequence[Family]
) -> Plan[Counts]:
    counts = Counts()
    for batch in assessment.batches(families):
        request = CountTables.of_families(
            **assessment.common(sample), correction=correction, families=batch
        )
        answered = Counts.of(request, (yield request).sums)
        counts.tables |= answered.tables
        assessment.rules.update(answered.rules)
    return counts


def tests_at_sites(
    assessment: Assessment, sample: Sample, correction: Correction, families: Sequence[Family]
) -> Plan[dict[Family, Floats]]:
    """The p-values of each family's edges, from the sum of the sites' own statistics."""
    tests: dict[Family, Floats] = {}
    for batch in assessment.batches([family for family in families if len(family) > 1]):
        answers = yield EdgeTests.of_families(
            **assessment.common(sample), correction=correction, families=batch
        )
        assessment.rules.update(answers["rules"])
        ends = np.cumsum([len(family) - 1 for family in batch])
        p_values = np.split(measures.p_values(answers["statistics"]), ends[:-1])
        tests.update(compress(zip(batch, p_values, strict=True), answers["declined"] == 0))
    return tests


def tests_of(counts: Counts) -> dict[Family, Floats]:
    return {
        family: measures.p_values(edge_statistics(table))
        for family, table in counts.tables.items()
        if len(family) > 1
    }


def by_edge(
    families: Sequence[Family], tests: Mapping[Family, Floats]
) -> dict[tuple[int, int], float]:
    """The p-value of every edge of a graph, or of none if a site declined one."""
    tested = [family for family in families if len(family) > 1]
    if not all(family in tests for family in tested):
        return {}
    return {
        (parent, family[-1]): float(p)
        for family in tested
        for parent, p in zip(family, tests[family], strict=False)
    }


def assess(
    assessment: Assessment, train: Sample, models: Sequence[Fitting]
) -> Plan[dict[Fitting, dict[str, Performance]]]:
    """How each model does in and out of sample. One round counts, and a second predicts."""
    performance = {model: {side: Performance() for side in SIDES} for model in models}
    wanted: dict[tuple[str, Correction], list[Family]] = {}
    for side in SIDES:
        for families, correction in performance:
            wanted.setdefault((side, correction), []).extend(families)
            if assessment.tables:
                wanted.setdefault((side, _unweighted(correction)), []).extend(families)
    asked = [
        (assessment, train.model_copy(update={"kind": SIDES[side]}), correction, families)
        for (side, correction), families in wanted.items()
    ]
    if assessment.tables:
        counted = yield from together([count(*arguments) for arguments in asked])
        tested = list(map(tests_of, counted))
    else:
        tested = yield from together([tests_at_sites(*arguments) for arguments in asked])
        counted = [Counts() for _ in asked]
    counts, tests = dict(zip(wanted, counted, strict=True)), dict(zip(wanted, tested, strict=True))

    @cache
    def table(correction: Correction, family: Family) -> Floats:
        return probabilities(counts["in", correction].tables[family])

    fitted: dict[Fitting, list[Floats]] = {}
    for (families, correction), sides in performance.items():
        if counts["in", correction].holds(families):
            fitted[families, correction] = [table(correction, f) for f in families]
        for side, measured in sides.items():
            measured.p_values = by_edge(families, tests[side, correction])
            tables = fitted.get((families, correction))
            if tables and (rows := counts[side, _unweighted(correction)]).holds(families):
                observed = (rows.tables[family] for family in families)
                measured.likelihoods = list(map(measures.node_likelihood, observed, tables))
    yield from together(
        [_predict(assessment, train, m[0], tables, performance[m]) for m, tables in fitted.items()]
    )
    return performance


def _unweighted(correction: Correction) -> Correction:
    """Every model's likelihood is taken on the same plain counts, so that they compare."""
    return correction.model_copy(update={"weighting": "pairwise"})


def _predict(
    assessment: Assessment,
    train: Sample,
    families: tuple[Family, ...],
    tables: Sequence[Floats],
    performance: Mapping[str, Performance],
) -> Plan[None]:
    if assessment.target is None:
        return
    answers = yield RiskCounts.of_families(
        **assessment.common(train),
        families=families,
        target=assessment.target,
        probabilities=np.concatenate([table.ravel() for table in tables]).view(np.int64),
    )
    assessment.rules.update(answers["rules"])
    if not answers["rules"] and not answers["too_dense"]:
        for side, risks in zip(SIDES, answers["risks"], strict=True):
            performance[side].risks = risks.copy()
