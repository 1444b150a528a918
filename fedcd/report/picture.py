"""The picture of a learned graph, as SVG and PNG. Lengths are in points."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from fedcd.model.edge import Edge
from fedcd.report.canvas import INK, TEXT_SIZE, png, text_width
from fedcd.report.layout import Box, Layout, Point, arrange
from fedcd.report.rendering import render
from fedcd.report.wording import percent

UNSURE, HIDDEN, DOUBTFUL = "#d2741a", "#8a4f9e", "#8794a1"
NAME_SIZE, NOTE_SIZE = TEXT_SIZE, 8.5
LINE_HEIGHT = 1.25 * NAME_SIZE
WRAP_WIDTH, WIDEST_LINE = 110.0, 170.0
"""A name is wrapped at the first width. One that would take over three lines may use the second."""
LONGEST_NAME = 200
MARGIN, ARROW_LENGTH, LEGEND_SAMPLE, LEGEND_WIDTH = 14.0, 6.5, 25.0, 270.0

SIGN_DISTANCE = 7.0
"""How far before the end of its stem a line carries its sign."""

Tiers = Sequence[Sequence[str]]
Pairs = Collection[frozenset[str]]


@dataclass(frozen=True)
class _Line:
    stem: str
    head: str
    """Like the stem, an SVG path. It is empty for an edge that is no arrow."""
    edge: Edge
    colour: str
    weight: float
    title: str
    sign: tuple[str, float, float] | None
    """The sign, and where it sits on the line."""


@dataclass
class _Scene:
    """What templates/picture.svg draws."""

    frame: Box
    bands: list[Box] = field(default_factory=list)
    lines: list[_Line] = field(default_factory=list)
    boxes: list[tuple[Box, bool]] = field(default_factory=list)
    """Each box, and whether it is shaded."""
    numbers: dict[str, int] = field(default_factory=dict)
    """Each variable's place, by which a page's style sheet can pick out its name and lines."""
    names: list[tuple[str, float, list[tuple[str, float]], int]] = field(default_factory=list)
    """Each name and its centre, each of its lines with its baseline, and the variable's place."""
    notes: list[tuple[str, float, float]] = field(default_factory=list)

    def note(self, text: str, x: float, y: float) -> None:
        """Write small text, and enlarge the frame to hold it."""
        self.notes.append((text, x, y))
        left, top = self.frame.left, min(self.frame.top, y - 5)
        right = max(self.frame.right, x + text_width(text, NOTE_SIZE))
        self.frame = Box(left, top, right - left, max(self.frame.bottom, y + 5) - top)

    def svg(self) -> str:
        return render("picture.svg", **vars(self), name_size=NAME_SIZE, note_size=NOTE_SIZE)


def draw(
    variables: Sequence[str],
    edges: Sequence[Edge],
    tiers: Tiers = (),
    labels: Mapping[str, str] | None = None,
    hidden: Pairs = (),
) -> dict[str, bytes]:
    """The graph as `{"svg": ..., "png": ...}`, with `tiers` (earliest first) from the top down.

    `hidden` has the pairs that show signs of a hidden common cause.
    """
    scene = _scene(variables, edges, tiers, labels or {}, hidden)
    text = scene.svg()
    return {"svg": text.encode(), "png": png(text, scene.frame.width, scene.frame.height)}


def svg(
    variables: Sequence[str],
    edges: Sequence[Edge],
    tiers: Tiers,
    labels: Mapping[str, str] | None = None,
    hidden: Pairs = (),
) -> bytes:
    return _scene(variables, edges, tiers, labels or {}, hidden).svg().encode()


def _scene(
    variables: Sequence[str],
    edges: Sequence[Edge],
    tiers: Tiers,
    labels: Mapping[str, str],
    hidden: Pairs,
) -> _Scene:
    shown = {name: _one_line(labels.get(name, name)) for name in variables}
    wrapped = {name: _wrap(text) for name, text in shown.items()}
    sizes = {
        name: (max(36, 14 + max(map(text_width, lines))), 10 + LINE_HEIGHT * len(lines))
        for name, lines in wrapped.items()
    }
    tier = {name: k for k, names in enumerate(tiers) for name in names}
    layout = arrange(sizes, [(edge.source, edge.target) for edge in edges], tier)
    scene = _background(layout)
    scene.numbers = {name: number for number, name in enumerate(sorted(variables))}
    untiered = layout.boxes.keys() - tier.keys() if layout.bands else set()
    suspect = [edge for edge in edges if frozenset((edge.source, edge.target)) in hidden]
    for edge in sorted(edges, key=lambda edge: (edge.strength or 0, edge)):
        route = layout.routes[edge.source, edge.target]
        scene.lines.append(_line(route, edge, edge in suspect, _describe(edge, shown)))
    for name, box in sorted(layout.boxes.items()):
        lines = wrapped[name]
        first = box.top + box.height / 2 + 0.35 * NAME_SIZE - LINE_HEIGHT * (len(lines) - 1) / 2
        rows = [(line, first + k * LINE_HEIGHT) for k, line in enumerate(lines)]
        scene.boxes.append((box, name not in untiered))
        scene.names.append((shown[name], box.left + box.width / 2, rows, scene.numbers[name]))
    _add_legend(scene, edges, bool(suspect), bool(untiered))
    frame = scene.frame
    width, height = (math.ceil(side + 2 * MARGIN) for side in (frame.width, frame.height))
    scene.frame = Box(frame.left - MARGIN, frame.top - MARGIN, width, height)
    return scene


def _background(layout: Layout) -> _Scene:
    """A band for each tier, and a caption over the variables that have no edge."""
    left = -18 - text_width(f"Tier {max(layout.bands) + 1}", NOTE_SIZE) if layout.bands else 0.0
    width = layout.width - left + (10 if layout.bands else 0)
    scene = _Scene(Box(left, 0, width, layout.height))
    for tier, (top, bottom) in sorted(layout.bands.items()):
        scene.bands.append(Box(left, top, width, bottom - top))
        scene.note(f"Tier {tier + 1}", left + 7, top + 12)
    if layout.unlinked_top is not None:
        scene.note("No edge found", 0, layout.unlinked_top - 11)
    return scene


def _add_legend(scene: _Scene, edges: Sequence[Edge], hidden: bool, untiered: bool) -> None:
    """Each entry has a sample of a line, or else an empty box."""
    plain, of_hidden = Edge("", ""), "Signs of a hidden common cause"
    entries: dict[str, Edge | None] = {}
    if any(edge.directed and not edge.by_knowledge for edge in edges):
        entries["Direction from the data"] = plain
    if any(edge.directed and edge.by_knowledge for edge in edges):
        entries["Direction from tiers or other knowledge"] = replace(plain, by_knowledge=True)
    if any(not edge.directed and not edge.doubtful for edge in edges):
        entries["Direction unsure"] = replace(plain, arrow=False)
    if any(edge.doubtful for edge in edges):
        entries["Link doubtful"] = replace(plain, arrow=False, link=0.0)
    if hidden:
        entries[of_hidden] = replace(plain, arrow=False)
    if any(edge.sign for edge in edges):
        entries["Rise together"] = replace(plain, sign="+")
        entries["One falls as the other rises"] = replace(plain, sign="-")
    if any(edge.strength is not None for edge in edges):
        entries |= {f"Strength {s:.0%}": replace(plain, strength=s) for s in (1.0, 0.7, 0.4)}
    elif any(edge.size is not None for edge in edges):
        entries |= {f"Size {size}": replace(plain, size=size) for size in (0.1, 0.3, 0.6)}
    if untiered:
        entries["Variable in no tier"] = None
    x, y, indent = scene.frame.left, scene.frame.bottom + 26, LEGEND_SAMPLE + 7
    for number, (text, sample) in enumerate(entries.items()):
        length = indent + text_width(text, NOTE_SIZE)
        if number and x + length > max(scene.frame.right, scene.frame.left + LEGEND_WIDTH):
            x, y = scene.frame.left, y + 14
        if sample:
            scene.lines.append(_line([(x, y), (x + LEGEND_SAMPLE, y)], sample, text == of_hidden))
        else:
            scene.boxes.append((Box(x, y - 5, LEGEND_SAMPLE, 10), False))
        scene.note(text, x + indent, y)
        x += length + 20


def _one_line(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _wrap(text: str) -> list[str]:
    """Lines that join to the text, broken between words where that is possible."""
    if len(text) > LONGEST_NAME:
        text = text[: LONGEST_NAME - 1] + "…"
    limit = min(WIDEST_LINE, max(WRAP_WIDTH, text_width(text) / 3))
    lines = [""]
    for word in re.split(r"(?<=[ _/-])(?! )|(?<=[a-z]{2})(?=[A-Z][a-z])", text):
        for piece in [word] if text_width(word) <= WIDEST_LINE else word:
            if (
                lines[-1]
                and text_width(piece.strip())
                and text_width(lines[-1] + piece.rstrip()) > limit
            ):
                lines.append("")
            lines[-1] += piece
    return lines


def _describe(edge: Edge, shown: Mapping[str, str]) -> str:
    parts = [f"{shown[edge.source]} {'→' if edge.directed else '—'} {shown[edge.target]}"]
    if edge.link is not None:
        parts.append(f"link {percent(edge.link)}")
    if edge.confidence is not None:
        parts.append(f"confidence {percent(edge.confidence)}")
    if edge.size is not None:
        parts.append(f"size {edge.sign or ''}{edge.size:.2f}")
    if edge.strength is not None:
        parts.append(f"strength {edge.strength:.0%}")
    return ", ".join(parts)


def _line(route: Sequence[Point], edge: Edge, hidden: bool, title: str = "") -> _Line:
    """A smooth line along a route. It is thicker for more strength, or else for a larger size."""
    colour, weight = (INK, 0.9) if edge.directed else (UNSURE, 1.4)
    colour = DOUBTFUL if edge.doubtful else HIDDEN if hidden else colour
    if (strength := edge.strength) is not None:
        colour, weight = _paler(colour, min(0.3 + 0.8 * strength, 1)), 0.5 + 1.7 * strength**2
    elif edge.size is not None:
        weight = max(0.4 + 2.6 * edge.size, 0.9 * edge.doubtful)  # Finer dots would vanish.
    *points, (x, y) = route
    rise = y - points[-1][1]
    dx, dy = (0.0, math.copysign(1, rise)) if rise else (1.0, 0.0)
    back = min(ARROW_LENGTH, abs(rise) or ARROW_LENGTH)
    stem = _step("M", points[0])
    for (x0, y0), (x1, y1) in pairwise([*points, (x - back * dx, y - back * dy)]):
        middle, straight = (y0 + y1) / 2, x0 == x1 or y0 == y1
        stem += (
            _step("L", (x1, y1)) if straight else _step("C", (x0, middle), (x1, middle), (x1, y1))
        )
    sign = edge.sign and (edge.sign, *_before_the_end(points[-1], (x - back * dx, y - back * dy)))
    if not edge.directed:
        return _Line(stem + _step("L", (x, y)), "", edge, colour, round(weight, 2), title, sign)
    wings = [
        (x - ARROW_LENGTH * (dx + side * dy), y - ARROW_LENGTH * (dy + side * dx))
        for side in (0.42, -0.42)
    ]
    return _Line(
        stem, _step("M", (x, y), *wings) + "Z", edge, colour, round(weight, 2), title, sign
    )


def _before_the_end(start: Point, end: Point) -> Point:
    """The point on the last curve of a line that lies `SIGN_DISTANCE` from its end."""
    (x0, y0), (x1, y1), point = start, end, end
    for t in (step / 100 for step in range(100, -1, -1)):
        across, down = t * t * (3 - 2 * t), 1.5 * t * (1 - t) + t**3
        if (
            math.dist(point := (x0 + across * (x1 - x0), y0 + down * (y1 - y0)), end)
            >= SIGN_DISTANCE
        ):
            break
    return point


def _step(command: str, *points: Point) -> str:
    return command + " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _paler(colour: str, share: float) -> str:
    """`share` of the colour, and the rest white."""
    return "#" + bytes(round(255 - share * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()
