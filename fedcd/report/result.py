"""A finished run, and its stored form."""

import json
import os
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedcd.core.cost import Cost
from fedcd.core.errors import InputError
from fedcd.core.network import BayesNet
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.core.text import counted
from fedcd.core.version import VERSION
from fedcd.model.edge import Edge
from fedcd.model.outcome import Outcome
from fedcd.report.exports import export_files
from fedcd.report.folder import AVERAGED_FILE, RESULT_FILE, VALIDATION_FILE, edges_csv, write_folder
from fedcd.report.grid_text import grid_csv

RESULT_FORMAT = 1

_PACKAGES = ("flwr", "ray", "numpy", "scipy", "pandas", "numba")


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The learned graph and how it was learned. It holds no rows."""

    variables: tuple[str, ...]
    edges: tuple[Edge, ...]
    levels: Mapping[str, tuple[str, ...]]
    tiers: tuple[tuple[str, ...], ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    equations: Mapping[str, Any] | None
    rounds: int
    total_rounds: int
    seconds: float
    bytes_to_sites: int
    bytes_from_sites: int
    settings: Mapping[str, Any]
    study: Mapping[str, Any]
    versions: Mapping[str, str]
    notices: tuple[str, ...]
    bins: Mapping[str, Any] = field(default_factory=dict)
    """The `cuts` of each binned variable, and the side on which its bins are `closed`."""
    tables: Mapping[str, Any] | None = None
    missingness: Mapping[str, Any] | None = None
    shifts: tuple[Mapping[str, Any], ...] | None = None
    bootstrap: Mapping[str, Any] | None = None
    validation: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def summary(self) -> str:
        """One line that says what was learned, and from how much."""
        unsettled = sum(not edge.settled for edge in self.edges)
        return (
            f"{counted(len(self.edges), 'edge')} ({unsettled} with unsettled direction) over "
            f"{counted(len(self.variables), 'variable')}, from "
            f"{counted(sum(self.sites.values()), 'row')} at {counted(len(self.sites), 'site')}, "
            f"in {counted(self.rounds, 'round')} and {self.seconds:.2f} s"
        )

    def network(self) -> BayesNet:
        """The graph with its fitted tables.

        Raises:
            InputError: The result has no tables.
        """
        if self.tables is None:
            why = [notice for notice in self.notices if notice.startswith("The conditional tables")]
            linear = "Its strategy fits equations. Learn with a hill climb or fed-em."
            raise InputError(f"The result has no conditional tables. {why[0] if why else linear}")
        try:
            return _network(self, self.tables)
        except (ValueError, KeyError, TypeError):
            raise InputError(
                "The tables in the result do not fit its graph. Use result.json as fedcd wrote it."
            ) from None

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        content = {
            "format_version": RESULT_FORMAT,
            **vars(self),
            "edges": [edge.to_dict() for edge in self.edges],
            "sites": [{"name": name, "rows": rows} for name, rows in self.sites.items()],
        }
        return dict(json.loads(json.dumps(content)))

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write result.json, report.html, the pictures and the exports into the folder `out`."""
        from fedcd.report.page import page
        from fedcd.report.picture import draw

        pictures = draw(self.variables, self.edges, self.tiers)
        files = {f"graph.{kind}": content for kind, content in pictures.items()}
        files["edges.csv"] = edges_csv(self.edges, rated=self.bootstrap is not None)
        if self.bootstrap is not None:
            averaged = [Edge.from_dict(edge) for edge in self.bootstrap["averaged"]]
            files[AVERAGED_FILE] = edges_csv(averaged, rated=True)
        if self.validation is not None:
            files[VALIDATION_FILE] = grid_csv(self.validation)
        files |= export_files(self)
        files["report.html"] = page(self, pictures["svg"])
        files[RESULT_FILE] = self.to_json().encode()
        write_folder(Path(out), files, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a result folder, or its result.json."""
        file = Path(path) / RESULT_FILE if Path(path).is_dir() else Path(path)
        try:
            content = json.loads(file.read_bytes())
            if (version := content.pop("format_version")) == RESULT_FORMAT:
                return cls(**{**content, **_typed(content)})
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{file} is not a result. Name a folder that fedcd wrote.") from None
        raise InputError(
            f"{file} has format_version {version!r}, and this fedcd reads {RESULT_FORMAT}. "
            "Upgrade fedcd."
        )


def _network(result: Result, stored: Mapping[str, Any]) -> BayesNet:
    names = result.variables
    place = {name: number for number, name in enumerate(names)}
    levels = tuple(result.levels[name] for name in names)
    parents = tuple(tuple(place[parent] for parent in stored[name]["parents"]) for name in names)
    tables = tuple(
        np.array(stored[name]["probabilities"], float).reshape(
            [max(len(levels[v]), 1) for v in (*parents[child], child)]
        )
        for name, child in place.items()
    )
    return BayesNet(names, levels, parents, tables)


def _typed(content: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "variables": tuple(content["variables"]),
        "edges": tuple(map(Edge.from_dict, content["edges"])),
        "levels": {name: tuple(levels) for name, levels in content["levels"].items()},
        "tiers": tuple(map(tuple, content["tiers"])),
        "sites": {site["name"]: site["rows"] for site in content["sites"]},
        "notices": tuple(content["notices"]),
        "shifts": None if content.get("shifts") is None else tuple(content["shifts"]),
    }


def make_result(
    outcome: Outcome, cost: Cost, study: Study, settings: Settings, engine: str
) -> Result:
    versions = {"fedcd": VERSION, "python": platform.python_version()}
    return Result(
        variables=tuple(variable.name for variable in outcome.schema),
        edges=outcome.graph.edges,
        equations=outcome.graph.equations,
        levels={variable.name: variable.levels for variable in outcome.schema},
        tiers=outcome.tiers,
        sites=dict(outcome.sites),
        **asdict(cost),
        settings={**settings.model_dump(), "engine": engine},
        study=study.model_dump(mode="json", exclude_defaults=True),
        versions=versions | {package: metadata.version(package) for package in _PACKAGES},
        notices=outcome.notices,
        bins={
            variable.name: {"cuts": list(variable.cuts), "closed": variable.closed}
            for variable in outcome.schema
            if variable.cuts is not None
        },
        tables=outcome.tables,
        missingness=outcome.missingness,
        shifts=outcome.shifts,
        bootstrap=outcome.bootstrap,
        validation=outcome.validation,
    )
