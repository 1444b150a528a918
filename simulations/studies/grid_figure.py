"""The counterpart of the paper's Figure 3: F1 by network, mechanism and sample ratio."""

from dataclasses import replace
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedcd.study.text import counted
from simulations.studies.design import COMPLETE, POOLED, Design, Runs
from simulations.studies.plotting import COLOURS, MARKERS, as_png, tidy_axes
from simulations.studies.summary import estimate, f1_by_seed

_STYLES: dict[str, dict[str, Any]] = {
    **{m: {"label": m, "color": COLOURS[m], "marker": MARKERS[m]} for m in COLOURS},
    POOLED: {"label": "pooled rows", "color": "black", "marker": "x", "linestyle": "--"},
    COMPLETE: {"label": "pooled, nothing missing", "color": "0.6", "marker": ".", "linestyle": ":"},
}


def grid_figure(runs: Runs, design: Design) -> Figure:
    rows, columns = len(design.networks), len(design.mechanisms)
    figure = Figure((max(3.7 * columns, 9), 2.4 * rows + 1.2), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey="row", squeeze=False)
    scenarios = product(design.networks, design.mechanisms)
    for axes, (network, mechanism) in zip(panels.flat, scenarios, strict=True):
        _panel(axes, runs, replace(design, networks=(network,), mechanisms=(mechanism,)))
        axes.set_title(f"{network.upper()}, {mechanism}", fontsize=10)
    for axes in panels[:, 0]:
        axes.set(ylabel="F1", ylim=(0, None))
    for axes in panels[-1]:
        axes.set_xlabel("rows at a site, for each parameter")
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(
        f"Mean F1 against the true CPDAG over {counted(design.seeds, 'seed')}"
        f"{', with 95% intervals' * (design.seeds > 1)}\n"
        f"{', '.join(design.strategies)}; {', '.join(design.scores).upper()}",
        fontsize=11,
    )
    return figure


def _panel(axes: Axes, runs: Runs, design: Design) -> None:
    for place, method in enumerate(design.methods):
        parts = (replace(design, ratios=(ratio,)) for ratio in design.ratios)
        points = [estimate(f1_by_seed(runs, part, method)) for part in parts]
        shift = 0.07 * (place - (len(design.methods) - 1) / 2)
        axes.errorbar(
            [step + shift for step in range(len(points))],
            [point.mean for point in points],
            [point.high - point.mean for point in points] if design.seeds > 1 else None,
            markersize=3.5,
            linewidth=1.2,
            elinewidth=0.7,
            **_STYLES.get(method, {"label": method}),
        )
    axes.set_xticks(range(len(design.ratios)), [f"{ratio:g}" for ratio in design.ratios])
    tidy_axes(axes)


def draw_grid(runs: Runs, design: Design) -> bytes:
    return as_png(grid_figure(runs, design))
