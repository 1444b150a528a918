"""A finished run as users see it, in plain values. Inside fedcd, its typed `Record` is used."""

import json
import os
import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from fedcd.discovery.registry import method
from fedcd.federation.cost import Cost
from fedcd.model.edge import Edge
from fedcd.model.outcome import Outcome
from fedcd.model.record import RESULT_FILE, RESULT_FORMAT, Record
from fedcd.model.sections import Bins, SiteSize
from fedcd.report.exports import export_files
from fedcd.report.folder import AVERAGED_FILE, VALIDATION_FILE, edges_csv, write_folder
from fedcd.report.grid_text import grid_csv
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.settings import EffectSettings, Settings
from fedcd.study.study_file import Study
from fedcd.study.text import counted
from fedcd.study.version import VERSION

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
    site_effects: tuple[str, ...] = ()
    """The variables that were given their own intercept at each site."""
    hidden_causes: tuple[Mapping[str, Any], ...] = ()
    """The pairs that show signs of a hidden common cause, each with its probability."""
    sparsity: float | None = None
    """The probability that the pairs without an edge are truly independent."""
    privacy: Mapping[str, Any] | None = None
    """From fed-dp, the guarantee and the noisy release."""

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def summary(self) -> str:
        """One line that says what was learned, and from how much."""
        unsure = sum(not edge.directed for edge in self.edges)
        return (
            f"{counted(len(self.edges), 'edge')} ({unsure} with unsure direction) over "
            f"{counted(len(self.variables), 'variable')}, from "
            f"{counted(sum(self.sites.values()), 'row')} at {counted(len(self.sites), 'site')}, "
            f"in {counted(self.rounds, 'round')} and {self.seconds:.2f} s"
        )

    def network(self) -> BayesNet:
        """The graph with its fitted tables.

        Raises:
            InputError: The result has no tables.
        """
        return record_of(self).network()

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

        record = record_of(self)
        pictures = draw(self.variables, self.edges, self.tiers, record.labels, record.hidden_pairs)
        files = {f"graph.{kind}": content for kind, content in pictures.items()}
        files["edges.csv"] = edges_csv(record, self.edges)
        if record.bootstrap is not None:
            files[AVERAGED_FILE] = edges_csv(record, record.with_arrows(record.bootstrap.averaged))
        if record.validation is not None:
            files[VALIDATION_FILE] = grid_csv(record.validation)
        files |= export_files(record)
        files["report.html"] = page(record, pictures["svg"])
        files[RESULT_FILE] = self.to_json().encode()
        write_folder(Path(out).expanduser(), files, overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a result folder, or its result.json."""
        return cls(**_plain_values(Record.load(path)))


def _plain_values(record: Record) -> dict[str, Any]:
    values = record.model_dump(by_alias=True, include={each.name for each in fields(Result)})
    return values | {"edges": record.edges, "sites": record.site_rows}


def record_of(source: Result | str | os.PathLike[str]) -> Record:
    """The typed form of a result, or of the folder that one was saved in."""
    if not isinstance(source, Result):
        return Record.load(source)
    try:
        return Record.model_validate(source.to_dict())
    except ValueError:
        raise InputError("The result is damaged. Use it as fedcd made it.") from None


def make_result(
    outcome: Outcome, cost: Cost, study: Study, settings: Settings, engine: str
) -> Result:
    versions = {"fedcd": VERSION, "python": platform.python_version()}
    record = Record(
        variables=tuple(variable.name for variable in outcome.schema),
        edges=outcome.graph.edges,
        equations=outcome.graph.equations,
        levels={variable.name: variable.levels for variable in outcome.schema},
        tiers=outcome.tiers,
        sites=[SiteSize(name=name, rows=rows) for name, rows in outcome.sites.items()],
        **asdict(cost),
        settings={
            **settings.model_dump(exclude=set(EffectSettings.model_fields)),
            "site_effects": "on"
            if method(settings.strategy).adjusts_for_sites(settings)
            else "off",
            "engine": engine,
        },
        study=study.model_dump(mode="json", exclude_defaults=True),
        versions=versions | {package: metadata.version(package) for package in _PACKAGES},
        notices=tuple(map(str, outcome.notices)),
        bins={
            variable.name: Bins(cuts=list(variable.cuts), closed=variable.closed)
            for variable in outcome.schema
            if variable.cuts is not None
        },
        tables=outcome.tables,
        missingness=outcome.missingness,
        shifts=outcome.shifts,
        bootstrap=outcome.bootstrap,
        validation=outcome.validation,
        site_effects=outcome.graph.site_effects,
        hidden_causes=outcome.graph.hidden_causes,
        sparsity=outcome.graph.sparsity,
        privacy=outcome.privacy,
    )
    return Result(**_plain_values(record))
