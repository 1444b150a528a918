"""Figures 1 and 2 of Zeng et al. (2022)."""

import pandas as pd
from matplotlib.figure import Figure

from simulations.studies.plotting import as_png, tidy_axes

_STYLES = {
    "fed-lim": ("fed-lim", "#0072B2", "o"),
    "lim": ("lim", "#D55E00", "x"),
    "lim-likelihood": ("lim, likelihood score", "#E69F00", "s"),
    "phase-one": ("Phase I alone", "#009E73", "^"),
    "laplace": ("Laplace only", "#56B4E9", "v"),
    "logistic": ("logistic only", "#CC79A7", "D"),
    "pc": ("PC", "#000000", "P"),
    "lingam": ("LiNGAM", "#888888", "*"),
    "lingam-lim": ("LiM of lingam", "#888888", "o"),
}
_MEASURES = {"recall": "Recall", "precision": "Precision", "f1": "F1"}
_AXES = {"rows": "Rows", "binary": "Binary variables"}


def figure(runs: pd.DataFrame, across: str) -> bytes:
    """Means with their standard errors against `across`: a row for each number of variables."""
    sizes = runs.groupby("variables")
    drawing = Figure(figsize=(10, 0.8 + 2.7 * len(sizes)), layout="constrained")
    grid = drawing.subplots(len(sizes), len(_MEASURES), sharey=True, squeeze=False)
    for row, (variables, own) in zip(grid, sizes, strict=True):
        for axes, (measure, title) in zip(row, _MEASURES.items(), strict=True):
            for method, points in own.groupby("method", sort=False):
                label, colour, marker = _STYLES[method]
                values = points.groupby(across)[measure]
                means, errors = values.mean(), values.sem().fillna(0)
                places = list(map(str, means.index))
                axes.errorbar(
                    places, means, errors, label=label, color=colour, marker=marker, ms=5, lw=1.2
                )
            axes.set(title=f"{title}, {variables} variables", xlabel=_AXES[across], ylim=(0, 1.03))
            tidy_axes(axes)
    entries = grid[0, 0].get_legend_handles_labels()
    drawing.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
    return as_png(drawing)
