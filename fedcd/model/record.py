"""The content of result.json, typed. The report, the exports and the queries all read this."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import Field

from fedcd.model.edge import Edge
from fedcd.model.privacy import Privacy
from fedcd.model.sections import (
    Bins,
    Bootstrap,
    ConditionalTable,
    CrossValidation,
    Equation,
    HiddenCause,
    Missingness,
    Section,
    Shift,
    SiteSize,
    StoredEdge,
)
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.study_file import Study, load_study

RESULT_FILE = "result.json"
RESULT_FORMAT = 1


S = TypeVar("S", bound=Section)


def read_stored(kind: type[S], path: str | os.PathLike[str], name: str, known: int) -> S:
    """Read the file of this name from a folder, or the file itself, if its format is `known`."""
    file = Path(path).expanduser()
    file = file / name if file.is_dir() else file
    try:
        content = json.loads(file.read_bytes())
        if (version := content["format_version"]) == known:
            return kind.model_validate(content)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a result. Name a folder that fedcd wrote.") from None
    raise InputError(
        f"{file} has format_version {version!r}, and this fedcd reads {known}. Upgrade fedcd."
    )


class Record(Section):
    format_version: int = RESULT_FORMAT
    variables: tuple[str, ...]
    edges: tuple[StoredEdge, ...]
    levels: dict[str, tuple[str, ...]]
    tiers: tuple[tuple[str, ...], ...]
    sites: list[SiteSize]
    equations: dict[str, Equation] | None
    rounds: int
    total_rounds: int
    seconds: float
    bytes_to_sites: int
    bytes_from_sites: int
    settings: dict[str, Any]
    """As the run had them. A setting that a later release added is absent, and not its default."""
    study: dict[str, Any]
    versions: dict[str, str]
    notices: tuple[str, ...]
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
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a result folder, or its result.json."""
        return read_stored(cls, path, RESULT_FILE, RESULT_FORMAT)

    @cached_property
    def site_rows(self) -> dict[str, int]:
        return {site.name: site.rows for site in self.sites}

    @property
    def rows(self) -> int:
        return sum(self.site_rows.values())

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
        return {frozenset(each.between): each.probability for each in self.hidden_causes}

    def with_arrows(self, edges: Sequence[Edge]) -> list[Edge]:
        """The edges of another graph of this run, which have no confidence of their own.

        One is an arrow only if the knowledge directs it, or the main graph has the same arrow.
        """
        if all(edge.arrow is None for edge in self.edges) and self.edges:
            return list(edges)
        rules, place = self.declared.rules(self.variables, None), self.variables.index
        sure = {(edge.source, edge.target) for edge in self.edges if edge.directed}
        return [
            replace(
                e,
                arrow=(e.source, e.target) in sure or rules.fixes(place(e.source), place(e.target)),
            )
            for e in edges
        ]

    def network(self) -> BayesNet:
        """The graph with its fitted tables. It is an InputError if there are none."""
        if self.tables is None:
            why = [notice for notice in self.notices if notice.startswith("The conditional tables")]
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
