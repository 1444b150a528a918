"""`python -m simulations.studies.figures`: the paper's Figures 4 to 6, for any validation."""

import io
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.lines import Line2D
from typer import Argument, Option

from fedcd import Edge, InputError, Result
from fedcd.cli.running import make_app, run
from fedcd.report.picture import draw
from fedcd.study.text import counted, printable
from simulations.experiment import as_markdown, save
from simulations.studies.plotting import COLOURS, as_png, tidy_axes

Entry = Mapping[str, Any]

_SIDES = {"in": "in sample", "out": "out of sample"}
_MEASURES = {"nal": "NAL", "confidence": "confidence", "auc": "AUC"}
_SHAPES = "osD^v<"

command = make_app()


def _validation(result: Result) -> Entry:
    if not result.validation or not result.validation.grid:
        raise InputError("The result holds no validation. Make one with `fedcd validate`.")
    return result.validation.model_dump(by_alias=True)


def _values(entries: Sequence[Entry], key: str) -> list[Any]:
    return list(dict.fromkeys(entry[key] for entry in entries))


def single_sources(result: Result) -> list[Entry]:
    """Each site's own graph, under the run's strategy and score, from most edges to fewest."""
    entries = [
        entry
        for entry in _validation(result)["single_source"]
        if all(entry[key] == result.settings[key] for key in ("strategy", "score"))
    ]
    return sorted(entries, key=lambda entry: -len(entry["edges"]))


def single_source_figure(result: Result, graphs: Sequence[Entry]) -> Figure:
    figure = Figure((12, 9.5), layout="constrained")
    variables = [name for name in result.variables if name != result.study.get("site_variable")]
    tiers = [[name for name in tier if name in variables] for tier in result.tiers]
    for axes, entry in zip(
        figure.subplots(1, len(graphs), squeeze=False).flat, graphs, strict=True
    ):
        edges = [Edge(edge["from"], edge["to"], edge["settled"]) for edge in entry["edges"]]
        edges = [edge for edge in edges if edge.source in variables and edge.target in variables]
        axes.imshow(imread(io.BytesIO(draw(variables, edges, tiers)["png"])))
        axes.set_axis_off()
        axes.set_anchor("N")
        rows = counted(result.sites[entry["site"]], "row")
        title = f"{entry['site']} alone: {rows}, {counted(len(edges), 'edge')}"
        axes.set_title(title, parse_math=False)
    return figure


def measures_figure(grid: Sequence[Entry], measures: Sequence[str]) -> Figure:
    """A row of panels for each measure. The scale is the measure's own, not min-max."""
    figure = Figure((11, 3.2 * len(measures) + 1), layout="constrained")
    panels = figure.subplots(len(measures), len(_SIDES), squeeze=False)
    for axes, (measure, side) in zip(panels.flat, product(measures, _SIDES), strict=True):
        _panel(axes, grid, f"{measure}_{side}")
        axes.set_title(f"{_MEASURES[measure]}, {_SIDES[side]}", fontsize=10)
    keys = [(m, "o", COLOURS.get(m, "black")) for m in _values(grid, "mixture") if m]
    shapes = zip(_values(grid, "strategy"), _SHAPES, strict=False)
    keys += [(strategy, shape, "0.5") for strategy, shape in shapes]
    handles = [Line2D([], [], label=text, marker=m, color=c, linestyle="") for text, m, c in keys]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _panel(axes: Axes, grid: Sequence[Entry], key: str) -> None:
    scores, strategies = _values(grid, "score"), _values(grid, "strategy")
    series = list(product(_values(grid, "mixture"), strategies))
    for entry in grid:
        if folds := [fold[key] for fold in entry["by_fold"] if fold[key] is not None]:
            shift = (series.index((entry["mixture"], entry["strategy"])) + 0.5) / len(series) - 0.5
            axes.errorbar(
                scores.index(entry["score"]) + 0.75 * shift,
                entry[key],
                np.std(folds, ddof=1) / np.sqrt(len(folds)) if len(folds) > 1 else None,
                marker=_SHAPES[strategies.index(entry["strategy"])],
                color=COLOURS.get(entry["mixture"], "black"),
                markersize=4.5,
                elinewidth=0.7,
            )
    axes.set_xticks(range(len(scores)), [score.upper() for score in scores])
    tidy_axes(axes)


def draw_figures(result: Result, label: str = "") -> dict[str, bytes]:
    """Figure 4 needs graphs of single sites, and Figure 6 a target. `label` heads each figure."""
    validation, figures = _validation(result), {}
    spread = f"means over {validation['folds']} folds, with standard errors"
    if alone := single_sources(result):
        figure = single_source_figure(result, alone[:: max(len(alone) - 1, 1)])
        figures["figure4.png"] = figure, "The sites with the most edges and the fewest"
    figure = measures_figure(validation["grid"], ("nal", "confidence"))
    figures["figure5.png"] = figure, f"Node-average likelihood and edge confidence: {spread}"
    if validation["target"]:
        figure = measures_figure(validation["grid"], ("auc",))
        figures["figure6.png"] = figure, f"Predicting {validation['target']}: {spread}"
    for figure, title in figures.values():
        figure.suptitle(f"{label}\n{title}".strip(), parse_math=False)
    return {name: as_png(figure) for name, (figure, _) in figures.items()}


def overview(result: Result) -> str:
    """Each measure's mean by mixture, score and strategy, and the best combinations."""
    grid, alone = _validation(result)["grid"], single_sources(result)
    keys = {f"{m}_{side}": f"{name} {side}" for m, name in _MEASURES.items() for side in _SIDES}
    rows = [["mean", "edges", *keys.values()]]
    for axis in ("mixture", "score", "strategy"):
        for value in filter(None, _values(grid, axis)):
            entries = [entry for entry in grid if entry[axis] == value]
            rows.append(
                [value, _mean(entries, "edges", 1), *(_mean(entries, key, 3) for key in keys)]
            )
    lines = [as_markdown(rows), ""]
    for key in ("nal_out", "auc_out"):
        if measured := [entry for entry in grid if entry[key] is not None]:
            best = max(measured, key=lambda entry: entry[key])
            names = ", ".join(filter(None, (best["mixture"], best["score"], best["strategy"])))
            lines.append(f"Best {keys[key]} of sample: {best[key]:.3f} ({names})")
    if alone:
        lines.append(
            f"Alone, a site finds {len(alone[-1]['edges'])} to {len(alone[0]['edges'])} edges. "
            f"Together they find {len(result.edges)}."
        )
    return "\n".join(lines)


def _mean(entries: Sequence[Entry], key: str, digits: int) -> str:
    values = [entry[key] for entry in entries if entry[key] is not None]
    return f"{np.mean(values):.{digits}f}" if values else "-"


@command.command()
def figures(
    folder: Annotated[Path, Argument(help="The folder that `fedcd validate` wrote.")],
    label: Annotated[str, Option(help="A heading for every figure.")] = "",
) -> None:
    """Draw the counterparts of the paper's Figures 4 to 6 into a result's folder."""
    result, out = Result.load(folder), folder if folder.is_dir() else folder.parent
    files = draw_figures(result, label)
    save(out, files)
    print(printable(f"{overview(result)}\n\nSaved {', '.join(files)} in {out}"))


if __name__ == "__main__":
    run(command)
