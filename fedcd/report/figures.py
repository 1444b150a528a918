"""The figures of a paper. A report embeds each one, and its folder has it as SVG and PNG."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from fedcd.model.effects import BALANCED, EffectResult, Interval
from fedcd.report.axis import Axis
from fedcd.report.canvas import BLUE, GRID, INK, MUTED, ORANGE, Canvas, text_width
from fedcd.report.folder import csv_bytes
from fedcd.report.wording import decimal
from fedcd.study.flow import FlowStep

_ROW, _GAP = 16, 16
_FOREST_WIDTH = 210
_PLOT_WIDTH, _PLOT_HEIGHT = 400, 210
_WIDEST_RATIO = 100
_LONGEST_NAME = 70


class ForestRow(NamedTuple):
    name: str
    value: Interval | None = None
    """A row without one is a heading."""
    text: str = ""
    strong: bool = False


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _rows_with_axis(
    title: str, rows: Sequence[ForestRow], ticks: Sequence[tuple[float, str]], zero: float
) -> tuple[Canvas, float]:
    """Names on the left, text on the right, and between them an axis. Returns where that starts."""
    left = 1.1 * max(text_width(_short(row.name)) for row in rows) + _GAP
    right = left + _FOREST_WIDTH + _GAP + 1.1 * max(text_width(row.text) for row in rows)
    bottom = _ROW * (len(rows) + 1.5)
    canvas = Canvas(title, max(right, 1.1 * text_width(title)), bottom + _ROW)
    canvas.text(0, 0, title, bold=True)
    for at, text in ticks:
        x = left + _FOREST_WIDTH * at / 100
        canvas.line(x, _ROW, x, bottom, width=0.5)
        canvas.text(x, bottom + 10, text, "middle", MUTED)
    canvas.line(
        left + _FOREST_WIDTH * zero / 100, _ROW, left + _FOREST_WIDTH * zero / 100, bottom, MUTED
    )
    for k, row in enumerate(rows):
        canvas.text(0, _ROW * (k + 1.75), _short(row.name), bold=row.strong)
        canvas.text(right, _ROW * (k + 1.75), row.text, "end", bold=row.strong and bool(row.value))
    return canvas, left


def forest(title: str, rows: Sequence[ForestRow], ratio: bool, scale: float = 1) -> Canvas:
    """Ratios are drawn on a logarithmic axis around 1, and differences are multiplied by
    `scale`."""

    def placed(x: float) -> float:
        return math.log(min(max(x, 1 / _WIDEST_RATIO), _WIDEST_RATIO)) if ratio else scale * x

    ends = [placed(end) for row in rows if row.value for end in (row.value.low, row.value.high)]
    axis = Axis([0, *ends], 6)
    ticks = axis.ticks
    if ratio:
        reach = max(0, *ends) - min(0, *ends)
        steps = (1, 1.25, 1.5, 2) if reach < 1.3 else (1, 2, 5, 10) if reach < 4 else (1, 10, 100)
        values = {
            float(f"{step**sign:.2g}") if sign < 0 else step for step in steps for sign in (-1, 1)
        }
        ticks = [(at, f"{x:g}") for x in sorted(values) if 0 <= (at := axis.at(math.log(x))) <= 100]
    canvas, left = _rows_with_axis(title, rows, ticks, axis.at(0))
    for k, row in enumerate(rows):
        if value := row.value:
            y, colour = _ROW * (k + 1.75), INK if row.strong else BLUE
            low, middle, high = (
                left + _FOREST_WIDTH * axis.at(placed(x)) / 100
                for x in (value.low, value.estimate, value.high)
            )
            canvas.line(low, y, high, y, colour, 1.4)
            canvas.add("circle", cx=middle, cy=y, r=3, fill=colour)
    return canvas


def balance(result: EffectResult) -> Canvas:
    """The standardised differences before weighting, as rings, and after it."""
    lines = result.baseline
    axis = Axis([-BALANCED, BALANCED, *(d for line in lines for d in (line.before, line.after))], 5)
    rows = [
        ForestRow(
            line.variable + f" = {line.level}" * (line.level is not None),
            text=f"{decimal(line.before, 2)} → {decimal(line.after, 2)}",
        )
        for line in lines
    ]
    title = "Standardised difference, before (○) and after (●) weighting"
    canvas, left = _rows_with_axis(title, rows, axis.ticks, axis.at(0))
    for k, line in enumerate(lines):
        before, after = (left + _FOREST_WIDTH * axis.at(d) / 100 for d in (line.before, line.after))
        y, colour = _ROW * (k + 1.75), ORANGE if abs(line.after) > BALANCED else BLUE
        canvas.add("circle", cx=before, cy=y, r=2.7, fill="#fff", stroke=MUTED)
        canvas.add("circle", cx=after, cy=y, r=3, fill=colour)
    return canvas


def _by_arm(
    result: EffectResult, title: str, across: str, rows_below: int = 0
) -> tuple[Canvas, float]:
    """A title, a key to the arms and the name of the horizontal axis. Returns where the plot
    starts."""
    names = [
        _short(f"{result.treatment} = {arm.level}") for arm in (result.treated, result.control)
    ]
    left = max(map(text_width, names)) + 2 * _GAP if rows_below else 2 * _GAP
    key = [left, left + text_width(names[0]) + 3 * _GAP]
    width = max(left + _PLOT_WIDTH, key[1] + _GAP + text_width(names[1]), 1.1 * text_width(title))
    canvas = Canvas(title, width, _PLOT_HEIGHT + _ROW * (4.5 + rows_below))
    canvas.text(0, 0, title, bold=True)
    for x, name, colour in zip(key, names, (BLUE, ORANGE), strict=True):
        canvas.line(x, 1.2 * _ROW, x + 12, 1.2 * _ROW, colour, 3)
        canvas.text(x + _GAP, 1.2 * _ROW, name)
    canvas.text(left + _PLOT_WIDTH / 2, _PLOT_HEIGHT + 3.8 * _ROW, _short(across), "middle", MUTED)
    return canvas, left


def risk_curves(result: EffectResult) -> Canvas:
    """The risk in each arm over time with its band, above the numbers at risk."""
    arms, times = (result.treated, result.control), [0, *result.times]
    across, up = Axis(times, 7), Axis([0, *(100 * arm.curve[-1].high for arm in arms)], 7)
    title = f"The adjusted risk of {_short(result.outcome)} = {result.event}"
    canvas, left = _by_arm(result, title, result.time or "", 3 * bool(arms[0].at_risk))
    bottom = 2 * _ROW + _PLOT_HEIGHT

    def x_of(time: float) -> float:
        return left + _PLOT_WIDTH * across.at(time) / 100

    def points(risks: Sequence[float]) -> list[str]:
        heights = (bottom - _PLOT_HEIGHT * up.at(100 * risk) / 100 for risk in (0, *risks))
        return [f"{x_of(time):.1f},{y:.1f}" for time, y in zip(times, heights, strict=True)]

    for at, text in up.ticks:
        if at >= up.at(0):
            y = bottom - _PLOT_HEIGHT * at / 100
            canvas.line(x_of(0), y, x_of(times[-1]), y, width=0.5)
            canvas.text(x_of(0) - 6, y, f"{text}%", "end", MUTED)
    shown = range(0, len(times), max(len(result.times) // 5, 1))
    for k in shown:
        canvas.text(x_of(times[k]), bottom, f"{float(f'{times[k]:.4g}'):g}", "middle", MUTED)
    for row, (arm, colour) in enumerate(zip(arms, (BLUE, ORANGE), strict=True)):
        low, middle, high = (
            points([getattr(p, key) for p in arm.curve]) for key in ("low", "estimate", "high")
        )
        canvas.add("polygon", points=" ".join(low + high[::-1]), fill=colour, opacity=0.15)
        canvas.add(
            "polyline", points=" ".join(middle), fill="none", stroke=colour, stroke_width=1.5
        )
        if arm.at_risk:
            y = bottom + _ROW * (3.8 + row)
            canvas.text(0, y, _short(f"{result.treatment} = {arm.level}"), fill=colour)
            for k in shown:
                canvas.text(x_of(times[k]), y, f"{arm.at_risk[k]:,}", "middle")
    if arms[0].at_risk:
        canvas.text(0, bottom + 2.8 * _ROW, "At risk", bold=True)
    return canvas


def overlap(result: EffectResult) -> Canvas:
    """Mirrored histograms of the propensity, each to its own scale."""
    canvas, left = _by_arm(result, "Overlap of the arms", "Chance of being treated")
    middle = 2 * _ROW + _PLOT_HEIGHT / 2
    for arm, colour in ((result.treated, BLUE), (result.control, ORANGE)):
        width = _PLOT_WIDTH / len(arm.overlap)
        for k, count in enumerate(arm.overlap):
            height = max(_PLOT_HEIGHT / 2 * count / max(*arm.overlap, 1), bool(count))
            top = middle - height if arm is result.treated else middle
            canvas.add(
                "rect", x=left + k * width + 0.5, y=top, width=width - 1, height=height, fill=colour
            )
    canvas.line(left, middle, left + _PLOT_WIDTH, middle, GRID)
    for share in range(0, 101, 25):
        canvas.text(
            left + _PLOT_WIDTH * share / 100,
            _PLOT_HEIGHT + 2.7 * _ROW,
            f"{share}%",
            "middle",
            MUTED,
        )
    return canvas


def _box(canvas: Canvas, y: float, width: float, text: str) -> None:
    canvas.add("rect", y=y, width=width, height=1.75 * _ROW, rx=3, fill="#e4eef7", stroke=BLUE)
    canvas.text(width / 2, y + 0.875 * _ROW, text, "middle", bold=True)


def flow_diagram(flow: Sequence[FlowStep]) -> Canvas:
    """The rows that were read, each reason for leaving some out, and the patients who remain."""
    (first, *steps), title = flow, "The flow of patients"
    reasons = [
        line
        for step in steps
        for line in textwrap.wrap(
            f"{step.excluded:,}: {step.reason}", 60, subsequent_indent="\N{EM SPACE}"
        )
    ]
    top, below = f"{first.left:,} {first.reason.lower()}", f"{flow[-1].left:,} patients analysed"
    aside = [f"{first.left - flow[-1].left:,} left out", *reasons]
    width, aside_width = (
        1.1 * text_width(below) + 2 * _GAP,
        1.1 * max(map(text_width, aside)) + _GAP,
    )
    if not steps:
        canvas = Canvas(title, width, 1.75 * _ROW)
        _box(canvas, 0, width, below)
        return canvas
    aside_height, stem = _ROW * (len(aside) + 0.5), width / 2
    last = 3.5 * _ROW + aside_height
    canvas = Canvas(title, width + aside_width, last + 1.75 * _ROW)
    canvas.line(stem, _ROW, stem, last - 5, INK)
    canvas.add("path", d=f"M{stem:.1f},{last:.1f}l-3,-7h6z", fill=INK)
    canvas.line(stem, 2.5 * _ROW + aside_height / 2, width, 2.5 * _ROW + aside_height / 2, INK)
    _box(canvas, 0, width, top)
    _box(canvas, last, width, below)
    canvas.add(
        "rect",
        x=width,
        y=2.5 * _ROW,
        width=aside_width,
        height=aside_height,
        rx=3,
        fill="#fff",
        stroke=MUTED,
    )
    for k, text in enumerate(aside):
        canvas.text(width + _GAP / 2, _ROW * (3.25 + k), text, bold=not k)
    return canvas


def flow_files(flow: Sequence[FlowStep]) -> dict[str, bytes]:
    rows = ((step.reason, step.excluded, step.left) for step in flow)
    return flow_diagram(flow).files("flow") | {
        "flow.csv": csv_bytes(("reason", "excluded", "left"), rows)
    }
