"""What the report shows of a validation. Positions in a plot are percents of its width."""

import math
from collections import Counter
from typing import Any

import numpy as np

from fedcd.model.result import Result
from fedcd.model.sections import GridCell, SingleSource
from fedcd.report.axis import Axis
from fedcd.report.page.content import MOST_CELLS, MOST_DRAWN_EDGES, Picture, pair, readable_levels
from fedcd.report.wording import by_site, decimal

MEASURES = {"nal": "Likelihood (NAL)", "confidence": "Edge confidence", "auc": "AUC"}
_COLOURS = ("#1f6096", "#c2630f", "#2e7d5b", "#8a4f9e", "#a23b4a", "#5b6773")


def _has_main_settings(result: Result, entry: GridCell | SingleSource) -> bool:
    keys = ("strategy", "score", "mixture")
    return all(getattr(entry, key, None) in (None, result.settings[key]) for key in keys)


def _error(cell: GridCell, key: str) -> float:
    """The standard error of a mean over the folds."""
    values = [value for fold in cell.by_fold if (value := getattr(fold, key)) is not None]
    return float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


def grid(result: Result) -> dict[str, Any] | None:
    """A forest plot for each measure, with a row for each combination, the best held-out first."""
    cells = result.validation.grid if result.validation else []
    if not cells:
        return None
    axes = {}
    for measure in MEASURES:
        inside, outside = f"{measure}_in", f"{measure}_out"
        values = [getattr(cell, inside) for cell in cells if getattr(cell, inside) is not None] + [
            getattr(cell, outside) + sign * _error(cell, outside)
            for cell in cells
            if getattr(cell, outside) is not None
            for sign in (-1, 1)
        ]
        if values:
            axes[measure] = Axis(values)
    order = f"{next(iter(axes), 'nal')}_out"
    rows = [
        {
            **dict(cell),
            "main": _has_main_settings(result, cell),
            "marks": [_marks(cell, measure, axis) for measure, axis in axes.items()],
        }
        for cell in sorted(
            cells, key=lambda c: math.inf if getattr(c, order) is None else -getattr(c, order)
        )
    ]
    main = next((row for row in rows if row["main"]), None)
    return {
        "panels": [{"title": MEASURES[name], "ticks": axis.ticks} for name, axis in axes.items()],
        "rows": rows,
        "main": main and dict(zip(axes, main["marks"], strict=True)),
    }


def _marks(cell: GridCell, measure: str, axis: Axis) -> dict[str, Any]:
    inside, outside = getattr(cell, f"{measure}_in"), getattr(cell, f"{measure}_out")
    error = _error(cell, f"{measure}_out")
    return {
        "ticks": axis.ticks,
        "inside": None if inside is None else axis.at(inside),
        "outside": None if outside is None else [axis.at(outside + k * error) for k in (-1, 0, 1)],
        "inside_text": decimal(inside),
        "outside_text": decimal(outside),
    }


def roc(result: Result) -> list[dict[str, Any]]:
    """A curve for each level of the target, as points in a square of side 100."""
    if result.validation is None or not (stored := result.validation.roc):
        return []
    target, curves = str(result.validation.target), []
    # With a linear strategy, the target was binned for the validation alone.
    readable = dict(zip(result.levels[target], readable_levels(result)[target], strict=True))
    for number, (level, curve) in enumerate(stored.levels.items()):
        rates = zip(stored.false_positive_rates, curve.true_positive_rates, strict=True)
        curves.append(
            {
                "level": readable.get(level, level),
                "auc": decimal(curve.auc),
                "calibration": result.validation.calibration.get(level),
                "colour": _COLOURS[number % len(_COLOURS)],
                "points": "0,100 "
                + " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in rates),
            }
        )
    return curves


def single_sources(result: Result) -> dict[str, Any] | None:
    """Which links each site finds alone, with the run's own strategy and score."""
    graphs = {
        entry.site: result.with_arrows(entry.edges)
        for entry in (result.validation.single_source if result.validation else ())
        if _has_main_settings(result, entry)
    }
    if not (graphs := by_site(graphs)):
        return None
    joint = set(map(pair, result.edges))
    linked = {site: set(map(pair, edges)) for site, edges in graphs.items()}
    finders = Counter(link for links in linked.values() for link in links)
    edges = sorted(result.edges, key=lambda edge: -finders[pair(edge)])
    drawn = sum(map(len, graphs.values())) <= MOST_DRAWN_EDGES and (
        len(graphs) * len(result.variables) <= 2 * MOST_DRAWN_EDGES
    )
    return {
        "sites": [
            {
                "name": site,
                "shared": len(links & joint),
                "other": len(links - joint),
                "picture": Picture.drawn(result, graphs[site]) if drawn else None,
            }
            for site, links in linked.items()
        ],
        "rows": [
            (edge, [pair(edge) in links for links in linked.values()])
            for edge in edges[: MOST_CELLS // len(graphs)]
        ],
        "unseen": sum(not finders[link] for link in joint),
    }
