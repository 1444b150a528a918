"""A learned graph, and how it was learned. docs/results.md explains the keys of its file."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from fedcd.model.edge import Edge
from fedcd.model.graph import ModelKind
from fedcd.model.privacy import Privacy
from fedcd.model.sections import (
    Bins,
    Bootstrap,
    ConditionalTable,
    CrossValidation,
    Equation,
    GraphPart,
    HiddenCause,
    Missingness,
    Shift,
    SiteRows,
    StoredEdge,
)
from fedcd.model.stored import StoredResult
from fedcd.model.upgrades import upgrade_graph
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.study_file import Study, load_study
from fedcd.study.text import counted


class Result(StoredResult):
    """The content of result.json, as attributes. It holds no rows."""

    file_name = "result.json"

    variables: tuple[str, ...]
    edges: tuple[StoredEdge, ...]
    levels: dict[str, tuple[str, ...]]
    tiers: tuple[tuple[str, ...], ...]
    sites: SiteRows
    """The number of rows at each site."""
    model: ModelKind = "tables"
    equations: dict[str, Equation] | None
    rounds: int
    total_rounds: int
    seconds: float
    bytes_to_sites: int
    bytes_from_sites: int
    bins: dict[str, Bins] = Field(default_factory=dict)
    tables: dict[str, ConditionalTable] | None = None
    missingness: Missingness | None = None
    shifts: tuple[Shift, ...] | None = None
    bootstrap: Bootstrap | None = None
    validation: CrossValidation | None = None
    site_effects: tuple[str, ...] = ()
    hidden_causes: tuple[HiddenCause, ...] = ()
    sparsity: float | None = None
    privacy: Privacy | None = None

    @classmethod
    def upgrade(cls, content: dict[str, Any]) -> dict[str, Any]:
        return upgrade_graph(content)

    def summary(self) -> str:
        """One line that says what was learned, from how much, and what the whole run took."""
        doubtful = sum(edge.doubtful for edge in self.edges)
        unsure = sum(not edge.directed for edge in self.edges) - doubtful
        doubts = f"{doubtful} doubtful, " * bool(doubtful) + f"{unsure} with unsure direction"
        seconds = "" if self.total_seconds is None else f" and {self.total_seconds:.2f} s"
        return (
            f"{counted(len(self.edges), 'edge')} ({doubts}) over "
            f"{counted(len(self.variables), 'variable')}, from {counted(self.rows, 'row')} at "
            f"{counted(len(self.sites), 'site')}, in {counted(self.total_rounds, 'round')}{seconds}"
        )

    @property
    def rows(self) -> int:
        return sum(self.sites.values())

    @cached_property
    def declared(self) -> Study:
        """The study file of the run."""
        return load_study(self.study)

    @cached_property
    def labels(self) -> dict[str, str]:
        """What pictures call each variable."""
        return {name: self.declared.spec(name).label or name for name in self.variables}

    @cached_property
    def hidden_pairs(self) -> dict[frozenset[str], float]:
        return {frozenset(pair.between): pair.probability for pair in self.hidden_causes}

    def around(self, names: Collection[str]) -> GraphPart:
        edges = tuple(edge for edge in self.edges if edge.source in names or edge.target in names)
        shown = {*names, *(edge.source for edge in edges), *(edge.target for edge in edges)}
        return GraphPart(
            labels={name: label for name, label in self.labels.items() if name in shown},
            edges=edges,
            tiers=tuple(tuple(name for name in tier if name in shown) for tier in self.tiers),
        )

    def with_arrows(self, edges: Sequence[Edge]) -> list[Edge]:
        """The edges of another graph of this run, which have no confidence of their own.

        Each takes its `link` from the main graph, and is an arrow only if that has the same arrow.
        """
        rules, place = self.declared.rules(self.variables, None), self.variables.index
        sure = {(edge.source, edge.target) for edge in self.edges if edge.directed}
        links = {frozenset((edge.source, edge.target)): edge.link for edge in self.edges}
        return [
            replace(
                e,
                arrow=(e.source, e.target) in sure,
                link=links.get(frozenset((e.source, e.target))),
                by_knowledge=rules.fixes(place(e.source), place(e.target)),
            )
            for e in edges
        ]

    def network(self) -> BayesNet:
        """The graph with its fitted tables. It is an InputError if there are none."""
        if self.tables is None:
            why = [notice.text for notice in self.notice_details if notice.code == "no-tables"]
            linear = "Its strategy fits equations, which only `query` can use. Learn with fed-em."
            raise InputError(f"The result has no conditional tables. {why[0] if why else linear}")
        place = {name: number for number, name in enumerate(self.variables)}
        try:
            levels = tuple(self.levels[name] for name in place)
            parents = tuple(tuple(place[p] for p in self.tables[name].parents) for name in place)
            tables = tuple(
                np.array(self.tables[name].probabilities).reshape(
                    [max(len(levels[v]), 1) for v in (*parents[child], child)]
                )
                for name, child in place.items()
            )
            return BayesNet(self.variables, levels, parents, tables)
        except (ValueError, KeyError):
            raise InputError(
                "The tables in the result do not fit its graph. Use result.json as fedcd wrote it."
            ) from None
