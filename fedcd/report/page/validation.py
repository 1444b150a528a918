"""What the report shows of a validation. Positions in a plot are percents of its width."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedcd.model.edge import Edge
from fedcd.report.page.content import MOST_CELLS, MOST_DRAWN_EDGES, Picture, pair, readable_levels
from fedcd.report.page.wording import by_site, decimal

if TYPE_CHECKING:
    from fedcd.report.result import Result

MEASURES = {"nal": "Likelihood (NAL)", "confidence": "Edge confidence", "auc": "AUC"}
_COLOURS = ("#1f6096", "#c2630f", "#2e7d5b", "#8a4f9e", "#a23b4a", "#5b6773")


def _is_own(result: "Result", entry: Mapping[str, Any]) -> bool:
    keys = ("strategy", "score", "mixture")
    return all(entry.get(key) in (None, result.settings[key]) for key in keys)


def _error(cell: Mapping[str, Any], key: str) -> float:
    """The standard error of a mean over the folds."""
    values = [fold[key] for fold in cell["by_fold"] if fold[key] is not None]
    return float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0


class _Axis:
    def __init__(self, values: Sequence[float]) -> None:
        margin = max(0.08 * (max(values) - min(values)), 0.005)
        self._low, self._high = min(values) - margin, max(values) + margin
        least = (self._high - self._low) / 3.3
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        places = max(-math.floor(math.log10(step) + 1e-9), 0)
        steps = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        self.ticks = [(self.at(k * step), decimal(k * step, places)) for k in steps]

    def at(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 1)


def grid(result: "Result") -> dict[str, Any] | None:
    """A forest plot for each measure, with a row for each combination, the best held-out first."""
    cells = (result.validation or {}).get("grid")
    if not cells:
        return None
    axes = {}
    for measure in MEASURES:
        inside, outside = f"{measure}_in", f"{measure}_out"
        values = [cell[inside] for cell in cells if cell[inside] is not None] + [
            cell[outside] + sign * _error(cell, outside)
            for cell in cells
            if cell[outside] is not None
            for sign in (-1, 1)
        ]
        if values:
            axes[measure] = _Axis(values)
    order = f"{next(iter(axes), 'nal')}_out"
    rows = [
        {
            **cell,
            "own": _is_own(result, cell),
            "marks": [_marks(cell, measure, axis) for measure, axis in axes.items()],
        }
        for cell in sorted(cells, key=lambda c: math.inf if c[order] is None else -c[order])
    ]
    own = next((row for row in rows if row["own"]), None)
    return {
        "panels": [{"title": MEASURES[name], "ticks": axis.ticks} for name, axis in axes.items()],
        "rows": rows,
        "own": own and dict(zip(axes, own["marks"], strict=True)),
    }


def _marks(cell: Mapping[str, Any], measure: str, axis: _Axis) -> dict[str, Any]:
    inside, outside = cell[f"{measure}_in"], cell[f"{measure}_out"]
    error = _error(cell, f"{measure}_out")
    return {
        "ticks": axis.ticks,
        "inside": None if inside is None else axis.at(inside),
        "outside": None if outside is None else [axis.at(outside + k * error) for k in (-1, 0, 1)],
        "inside_text": decimal(inside),
        "outside_text": decimal(outside),
    }


def roc(result: "Result") -> list[dict[str, Any]]:
    """A curve for each level of the target, as points in a square of side 100."""
    if result.validation is None or not (stored := result.validation["roc"]):
        return []
    target, curves = result.validation["target"], []
    # With a linear strategy, the target was binned for the validation alone.
    readable = dict(zip(result.levels[target], readable_levels(result)[target], strict=True))
    for number, (level, curve) in enumerate(stored["levels"].items()):
        rates = zip(stored["false_positive_rates"], curve["true_positive_rates"], strict=True)
        curves.append(
            {
                "level": readable.get(level, level),
                "auc": decimal(curve["auc"]),
                "colour": _COLOURS[number % len(_COLOURS)],
                "points": "0,100 "
                + " ".join(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in rates),
            }
        )
    return curves


def single_sources(result: "Result") -> dict[str, Any] | None:
    """Which links each site finds alone, with the run's own strategy and score."""
    graphs = {
        entry["site"]: [Edge.from_dict(edge) for edge in entry["edges"]]
        for entry in (result.validation or {}).get("single_source", ())
        if _is_own(result, entry)
    }
    if not (graphs := by_site(graphs)):
        return None
    joint = set(map(pair, result.edges))
    linked = {site: set(map(pair, edges)) for site, edges in graphs.items()}
    finders = Counter(link for own in linked.values() for link in own)
    edges = sorted(result.edges, key=lambda edge: -finders[pair(edge)])
    drawn = sum(map(len, graphs.values())) <= MOST_DRAWN_EDGES and (
        len(graphs) * len(result.variables) <= 2 * MOST_DRAWN_EDGES
    )
    return {
        "sites": [
            {
                "name": site,
                "shared": len(own & joint),
                "other": len(own - joint),
                "picture": Picture.drawn(result, graphs[site]) if drawn else None,
            }
            for site, own in linked.items()
        ],
        "rows": [
            (edge, [pair(edge) in own for own in linked.values()])
            for edge in edges[: MOST_CELLS // len(graphs)]
        ],
        "unseen": sum(not finders[link] for link in joint),
    }
