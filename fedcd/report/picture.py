"""The picture of a learned graph, as SVG and PNG.

One list of shapes and labels feeds both formats. The SVG is written directly, so that each name
is one <text> element and the file has no ids or style sheet to clash with a page that embeds it.
"""

import html
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from fedcd.model.edge import Edge
from fedcd.report.layout import Box, Layout, Point, arrange

INK, MUTED, UNSETTLED = "#1f2d3a", "#5b6773", "#d2741a"
FILL, OUTLINE, BAND, WHITE = "#e4eef7", "#52718e", "#f4f5f6", "#ffffff"
FONT = "DejaVu Sans"
# Tried in the PNG, where installed, for the scripts that DejaVu Sans lacks.
FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)
NAME_SIZE, NOTE_SIZE, LEADING = 10.0, 8.5, 1.25
WRAP_WIDTH, WORD_WIDTH, LONGEST_NAME = 110.0, 170.0, 200
MARGIN, ARROW = 14.0, 6.5
DPI, MOST_PIXELS, LONGEST_SIDE = 300, 20_000_000, 10_000
UNSAFE = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
"""What XML forbids, and what would reorder the text around it."""

Step = tuple[str, Sequence[Point]]
"""An SVG path command (M, L, Q, C or Z) and its points."""
_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "Q": Path.CURVE3, "C": Path.CURVE4}


@dataclass(frozen=True)
class _Shape:
    steps: Sequence[Step]
    fill: str = "none"
    stroke: str = "none"
    weight: float = 0.8
    dashes: tuple[float, ...] = ()
    title: str = ""


@dataclass(frozen=True)
class _Label:
    lines: Sequence[str]
    x: float
    y: float
    size: float = NOTE_SIZE
    colour: str = MUTED
    centred: bool = False
    title: str = ""

    def baselines(self) -> list[tuple[str, float]]:
        first = self.y + self.size * (0.35 - LEADING * (len(self.lines) - 1) / 2)
        return [(line, first + i * LEADING * self.size) for i, line in enumerate(self.lines)]


@dataclass
class _Scene:
    frame: Box = field(default_factory=lambda: Box(0, 0, 0, 0))
    shapes: list[_Shape] = field(default_factory=list)
    labels: list[_Label] = field(default_factory=list)


def draw(
    variables: Sequence[str], edges: Sequence[Edge], tiers: Sequence[Sequence[str]] = ()
) -> dict[str, bytes]:
    """The DAG as `{"svg": ..., "png": ...}`, with `tiers` (earliest first) from the top down."""
    scene = _scene(variables, edges, tiers)
    return {"svg": _svg(scene), "png": _png(scene)}


def svg(variables: Sequence[str], edges: Sequence[Edge], tiers: Sequence[Sequence[str]]) -> bytes:
    return _svg(_scene(variables, edges, tiers))


def _scene(
    variables: Sequence[str], edges: Sequence[Edge], tiers: Sequence[Sequence[str]]
) -> _Scene:
    lines = {name: _wrap(_printable(name)) for name in variables}
    sizes = {
        name: (max(36, 14 + max(map(_width, text))), 10 + LEADING * NAME_SIZE * len(text))
        for name, text in lines.items()
    }
    tier = {name: k for k, names in enumerate(tiers) for name in names}
    layout = arrange(sizes, [(edge.source, edge.target) for edge in edges], tier)
    return _compose(layout, lines, edges, tier)


def _printable(name: str) -> str:
    """The name on one line, without unsafe characters."""
    text = " ".join(unicodedata.normalize("NFC", name).split())
    return re.sub(UNSAFE, "\ufffd", text)


@cache
def _font(family: str) -> FT2Font:
    font = FT2Font(findfont(FontProperties(family=family, style="normal", weight="normal")))
    font.set_size(100, 72)
    return font


@cache
def _advance(char: str) -> float:
    """The width of a character in ems; a generous guess if the font lacks it."""
    if not _font(FONT).get_char_index(ord(char)):
        return 1.05
    return _font(FONT).load_char(ord(char)).linearHoriAdvance / 65536 / 100


def _width(text: str, size: float = NAME_SIZE) -> float:
    return size * sum(map(_advance, text))


def _wrap(text: str) -> list[str]:
    """Lines that join to the text, broken between words where that is possible."""
    if len(text) > LONGEST_NAME:
        text = text[: LONGEST_NAME - 1] + "…"
    limit = min(WORD_WIDTH, max(WRAP_WIDTH, _width(text) / 3))
    lines = [""]
    for word in re.split(r"(?<=[ _/-])(?! )|(?<=[a-z]{2})(?=[A-Z][a-z])", text):
        for piece in [word] if _width(word) <= WORD_WIDTH else word:
            if lines[-1] and _width(piece.strip()) and _width(lines[-1] + piece.rstrip()) > limit:
                lines.append("")
            lines[-1] += piece
    return lines


def _compose(
    layout: Layout, lines: dict[str, list[str]], edges: Sequence[Edge], tier: dict[str, int]
) -> _Scene:
    scene = _Scene()
    untiered = layout.boxes.keys() - tier.keys() if layout.bands else set()
    gutter = 18 + _width(f"Tier {max(layout.bands) + 1}", NOTE_SIZE) if layout.bands else 0.0
    left, right = -gutter, layout.width + (10 if layout.bands else 0)
    top, bottom = 0.0, layout.height
    for k, (upper, lower) in sorted(layout.bands.items()):
        scene.shapes.append(_Shape(_rounded(Box(left, upper, right - left, lower - upper)), BAND))
        scene.labels.append(_Label([f"Tier {k + 1}"], left + 7, upper + 12))
    if layout.loose_top is not None:
        caption = "No edge found"
        scene.labels.append(_Label([caption], 0, layout.loose_top - 11))
        top, right = min(top, layout.loose_top - 16), max(right, _width(caption, NOTE_SIZE))
    for edge in sorted(edges, key=lambda edge: (edge.strength or 0, edge)):
        stem, *head = _line(layout.routes[edge.source, edge.target], edge.settled, edge.strength)
        scene.shapes += [replace(stem, title=_describe(edge)), *head]
    for name, box in sorted(layout.boxes.items()):
        scene.shapes.append(_Shape(_rounded(box), WHITE if name in untiered else FILL, OUTLINE))
        x, y = box.left + box.width / 2, box.top + box.height / 2
        scene.labels.append(_Label(lines[name], x, y, NAME_SIZE, INK, True, _printable(name)))

    notes: dict[str, tuple[bool, float | None] | None] = {}
    if edges:
        notes["Direction settled by the data or prior knowledge"] = True, None
        notes["Direction not settled"] = False, None
    if any(edge.strength is not None for edge in edges):
        notes |= {f"Strength {share:.0%}": (True, share) for share in (1.0, 0.7, 0.4)}
    if untiered:
        notes["Variable in no tier"] = None
    x, y = left, bottom + 26
    for i, (note, line) in enumerate(notes.items()):
        length = 32 + _width(note, NOTE_SIZE)
        if i and (x + length > right or line == (True, 1.0)):
            x, y = left, y + 14
        if line:
            scene.shapes += _line([(x, y), (x + 25, y)], *line)
        else:
            scene.shapes.append(_Shape(_rounded(Box(x, y - 5, 25, 10)), WHITE, OUTLINE))
        scene.labels.append(_Label([note], x + 32, y))
        x, right, bottom = x + length + 20, max(right, x + length), y + 5
    width, height = (math.ceil(side + 2 * MARGIN) for side in (right - left, bottom - top))
    scene.frame = Box(left - MARGIN, top - MARGIN, width, height)
    return scene


def _describe(edge: Edge) -> str:
    text = f"{edge.source} {'→' if edge.settled else '—'} {edge.target}"
    return _printable(text if edge.strength is None else f"{text}, strength {edge.strength:.0%}")


def _rounded(box: Box, r: float = 4.0) -> list[Step]:
    x0, y0, x1, y1 = box.left, box.top, box.right, box.bottom
    steps: list[Step] = [("M", [(x0 + r, y0)])]
    steps += [("L", [(x1 - r, y0)]), ("Q", [(x1, y0), (x1, y0 + r)])]
    steps += [("L", [(x1, y1 - r)]), ("Q", [(x1, y1), (x1 - r, y1)])]
    steps += [("L", [(x0 + r, y1)]), ("Q", [(x0, y1), (x0, y1 - r)])]
    steps += [("L", [(x0, y0 + r)]), ("Q", [(x0, y0), (x0 + r, y0)])]
    return [*steps, ("Z", [])]


def _line(route: Sequence[Point], settled: bool, strength: float | None) -> list[_Shape]:
    """A smooth line along a route: a solid arrow if settled, otherwise dashed and headless.

    The lower its strength, the thinner and paler it is.
    """
    colour, weight = (INK, 0.9) if settled else (UNSETTLED, 1.4)
    if strength is not None:
        colour, weight = _paler(colour, min(0.3 + 0.8 * strength, 1)), 0.5 + 1.7 * strength**2
    *points, (x, y) = route
    rise = y - points[-1][1]
    dx, dy = (0.0, math.copysign(1, rise)) if rise else (1.0, 0.0)
    back = min(ARROW, abs(rise) or ARROW)
    steps: list[Step] = [("M", points[:1])]
    for (x0, y0), (x1, y1) in pairwise([*points, (x - back * dx, y - back * dy)]):
        middle = (y0 + y1) / 2
        curve = [(x0, middle), (x1, middle), (x1, y1)]
        steps.append(("L", curve[2:]) if x0 == x1 or y0 == y1 else ("C", curve))
    if not settled:
        steps.append(("L", [(x, y)]))
        return [_Shape(steps, stroke=colour, weight=round(weight, 2), dashes=(4.0, 2.5))]
    wings = [(x - ARROW * (dx + s * dy), y - ARROW * (dy + s * dx)) for s in (0.42, -0.42)]
    head: list[Step] = [("M", [(x, y)]), ("L", wings), ("Z", [])]
    return [_Shape(steps, stroke=colour, weight=round(weight, 2)), _Shape(head, colour)]


def _paler(colour: str, share: float) -> str:
    """`share` of the colour, and the rest white."""
    return "#" + bytes(round(255 - share * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()


def _svg(scene: _Scene) -> bytes:
    f = scene.frame
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{f.width}pt" height="{f.height}pt" '
        f'viewBox="{f.left:.2f} {f.top:.2f} {f.width} {f.height}" '
        f"font-family=\"Helvetica, Arial, '{FONT}', sans-serif\">",
        f'<rect x="{f.left:.2f}" y="{f.top:.2f}" width="{f.width}" height="{f.height}" '
        f'fill="{WHITE}"/>',
    ]
    for shape in scene.shapes:
        path = "".join(op + " ".join(f"{x:.1f},{y:.1f}" for x, y in at) for op, at in shape.steps)
        style = f'fill="{shape.fill}" stroke="{shape.stroke}" stroke-width="{shape.weight}"'
        if shape.dashes:
            style += f' stroke-dasharray="{" ".join(map(str, shape.dashes))}"'
        end = f"><title>{html.escape(shape.title)}</title></path>" if shape.title else "/>"
        parts.append(f'<path d="{path}" {style}{end}')
    for label in scene.labels:
        rows = [(f'x="{label.x:.1f}" y="{y:.1f}"', html.escape(t)) for t, y in label.baselines()]
        body = rows[0][1] + "".join(f"<tspan {at}>{line}</tspan>" for at, line in rows[1:])
        anchor = ' text-anchor="middle"' if label.centred else ""
        style = f'font-size="{label.size}" fill="{label.colour}"{anchor}'
        text = f"<text {rows[0][0]} {style}>{body}</text>"
        if len(rows) > 1:
            text = f"<g><title>{html.escape(label.title)}</title>{text}</g>"
        parts.append(text)
    return "\n".join([*parts, "</svg>\n"]).encode()


def _path(steps: Sequence[Step]) -> Path:
    points = [point for _, at in steps for point in at]
    codes = [_CODES[op] for op, at in steps for _ in at]
    if steps[-1][0] == "Z":
        return Path([*points, points[0]], [*codes, Path.CLOSEPOLY])
    return Path(points, codes)


def _png(scene: _Scene) -> bytes:
    f = scene.frame
    scale = min(
        DPI / 72,
        math.sqrt(MOST_PIXELS / (f.width * f.height)),
        LONGEST_SIDE / max(f.width, f.height),
    )
    installed = {font.name for font in fontManager.ttflist}
    families = [FONT, *(family for family in FALLBACK_FONTS if family in installed)]

    def drawable(char: str) -> str:
        known = any(_font(family).get_char_index(ord(char)) for family in families)
        return char if known else "\N{WHITE SQUARE}"

    buffer = io.BytesIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        least = 2 / scale
        figure = Figure((max(f.width, least) / 72, max(f.height, least) / 72), dpi=72 * scale)
        to_pixels = Affine2D().translate(-f.left, -f.bottom).scale(scale, -scale)
        for shape in scene.shapes:
            patch = PathPatch(
                _path(shape.steps),
                facecolor=shape.fill,
                edgecolor=shape.stroke,
                linewidth=shape.weight,
                linestyle=(0, [d / shape.weight for d in shape.dashes]) if shape.dashes else "-",
                transform=to_pixels,
                snap=False,
            )
            figure.add_artist(patch)
        # FreeType refuses type that is smaller than a pixel or so.
        for label in scene.labels if scale * NOTE_SIZE >= 2 else ():
            for line, y in label.baselines():
                figure.text(
                    label.x,
                    y,
                    "".join(map(drawable, line.strip())),
                    family=families,
                    size=label.size,
                    color=label.colour,
                    ha="center" if label.centred else "left",
                    transform=to_pixels,
                    parse_math=False,
                )
        figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
