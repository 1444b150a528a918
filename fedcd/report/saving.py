"""The files that each kind of result is saved as."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcd.model.description import DescriptionResult
from fedcd.model.effects import EffectResult
from fedcd.model.regression import RegressionResult
from fedcd.model.result import Result
from fedcd.model.stored import StoredResult
from fedcd.report.effect_result import effect_files
from fedcd.report.exports import export_files
from fedcd.report.figures import flow_files
from fedcd.report.folder import AVERAGED_FILE, VALIDATION_FILE, edges_csv, write_folder
from fedcd.report.grid_text import grid_csv
from fedcd.report.tables import description_files, regression_files


def graph_files(result: Result) -> dict[str, bytes]:
    # Other results have no graph, so they do not wait for its layout code to load.
    from fedcd.report.page import page
    from fedcd.report.picture import draw

    pictures = draw(
        result.variables, result.edges, result.tiers, result.labels, result.hidden_pairs
    )
    files = {f"graph.{kind}": content for kind, content in pictures.items()}
    files["edges.csv"] = edges_csv(result, result.edges)
    if result.bootstrap is not None:
        files[AVERAGED_FILE] = edges_csv(result, result.with_arrows(result.bootstrap.averaged))
    if result.validation is not None:
        files[VALIDATION_FILE] = grid_csv(result.validation)
    return files | export_files(result) | {"report.html": page(result, pictures["svg"])}


_WRITERS: dict[type[StoredResult], Callable[[Any], dict[str, bytes]]] = {
    Result: graph_files,
    EffectResult: effect_files,
    RegressionResult: regression_files,
    DescriptionResult: description_files,
}


def save(result: StoredResult, out: Path, overwrite: bool) -> None:
    files = _WRITERS[type(result)](result) | {result.file_name: result.to_json().encode()}
    if result.flow:
        files |= flow_files(result.flow)
    write_folder(out, files, overwrite, type(result))
