"""The result folder, which is written whole and never replaced unasked."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from fedcd.model.description import DescriptionResult
from fedcd.model.edge import Edge
from fedcd.model.effects import EffectResult
from fedcd.model.regression import RegressionResult
from fedcd.model.result import Result
from fedcd.model.stored import StoredResult
from fedcd.report.disk import check_room, rescue
from fedcd.report.exports import EXPORT_FILES
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.paths import write_atomically

AVERAGED_FILE = "averaged-edges.csv"
VALIDATION_FILE = "cross-validation.csv"


def _figure(name: str) -> tuple[str, ...]:
    return tuple(f"{name}.{kind}" for kind in ("svg", "png", "csv"))


_FILES: dict[type[StoredResult], dict[str, tuple[str, ...]]] = {
    Result: {
        "": ("edges.csv", "graph.svg", "graph.png", *EXPORT_FILES),
        "bootstrap": (AVERAGED_FILE,),
        "validation": (VALIDATION_FILE,),
        "tables": tuple(name for name in EXPORT_FILES if name.startswith("model.")),
    },
    EffectResult: {
        "": ("effects.csv", "baseline.csv"),
        "table": ("table-one.csv",),
        "times": _figure("risks"),
        "subgroups": _figure("subgroups"),
        "estimators": (*_figure("estimators"), "overlap.svg", "overlap.png"),
        "alternatives": ("adjustment-sets.svg", "adjustment-sets.png"),
        "baseline": ("balance.svg", "balance.png"),
        "site_effects": _figure("sites"),
    },
    RegressionResult: {"": ("coefficients.csv",)},
    DescriptionResult: {"": ("baseline.csv",)},
}
"""What each kind of result may write, by the key of its JSON file that a file depends on."""


def check_folder(out: Path, overwrite: bool, kind: type[StoredResult] = Result) -> None:
    """Refuse a folder that a result cannot go to, so that no run is wasted."""
    check_room(_check_place(out, overwrite, kind))


def _check_place(out: Path, overwrite: bool, kind: type[StoredResult]) -> Path:
    """The folder, or its nearest parent that exists, if a result may be written there."""
    existing = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is not a folder. Choose another place for the result.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write in {existing}. Choose another place for the result.")
    for other in _FILES:
        if other is not kind and (out / other.file_name).exists():
            raise InputError(
                f"{out} holds {other.file_name}. Each kind of result has a report.html, so choose "
                "another folder."
            )
    names = (kind.file_name, *chain(*_FILES[kind].values()), *_figure("flow"), "report.html")
    if not overwrite and (taken := [name for name in names if (out / name).exists()]):
        raise InputError(
            f"{out} already holds {taken[0]}. Choose another folder, or replace the earlier result "
            "with --overwrite (`overwrite` in Python and in a run config)."
        )
    return existing


def write_folder(
    out: Path, files: Mapping[str, bytes], overwrite: bool, kind: type[StoredResult] = Result
) -> None:
    _check_place(out, overwrite, kind)
    stale = [name for name in _earlier_extras(out, kind) if name not in files]
    try:
        out.mkdir(parents=True, exist_ok=True)
        write_atomically({out / name: content for name, content in files.items()})
        for name in stale:
            (out / name).unlink(missing_ok=True)
    except OSError as error:
        kept = rescue({name: content for name, content in files.items() if name.endswith(".json")})
        remedy = " `fedcd.Result.load(FOLDER).save(OUT)` makes the report from it."
        raise FedcdError(
            f"Cannot write the result to {out}: {error.strerror}. {kept}"
            + remedy * (kind is Result)
        ) from None


def _earlier_extras(out: Path, kind: type[StoredResult]) -> list[str]:
    """The optional files of the result in `out`. Any other file of such a name is the user's."""
    try:
        earlier = dict(json.loads((out / kind.file_name).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return []
    return [
        name for section, names in _FILES[kind].items() if earlier.get(section) for name in names
    ]


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def csv_bytes(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    safe = ([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([header, *safe])
    return text.getvalue().encode()


def edges_csv(result: Result, edges: Sequence[Edge]) -> bytes:
    """A row for each edge. A bootstrap adds two columns, where docs/results.md says."""
    rated = ("strength", "direction") * (result.bootstrap is not None)
    return csv_bytes(
        (
            *("from", "to", "settled", *rated, "arrow", "confidence", "sign", "size"),
            *("hidden_cause", "link", "by_knowledge"),
        ),
        (
            (
                edge.source,
                edge.target,
                str(edge.settled).lower(),
                *(getattr(edge, column) for column in rated),
                str(edge.directed).lower(),
                edge.confidence,
                {"+": "positive", "-": "negative"}.get(edge.sign or ""),
                edge.size,
                result.hidden_pairs.get(frozenset((edge.source, edge.target))),
                edge.link,
                str(bool(edge.by_knowledge)).lower(),
            )
            for edge in sorted(edges)
        ),
    )
