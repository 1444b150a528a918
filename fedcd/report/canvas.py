"""Draw a figure as SVG, and turn any SVG into a PNG. Lengths are in points."""

import math
import re
import unicodedata
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from PIL import ImageFont
from resvg_py import svg_to_bytes

from fedcd.report.rendering import UNSAFE

INK, MUTED, GRID, BLUE, ORANGE = "#1f2d3a", "#5b6773", "#d3dae0", "#1f6096", "#c2630f"
TEXT_SIZE = 10.0
PAGE_WIDTH, PAGE_HEIGHT = 480.0, 700.0
"""The text of an A4 page. A larger figure is shrunk to fit it."""
DPI = 300
"""The resolution of a PNG on that page, as journals ask."""
LEAST_DPI, MOST_PIXELS, LONGEST_SIDE = 100, 12_000_000, 10_000
"""At its own size it has at least this, so that names can be read, unless it is then too large."""
_MARGIN = 12


class Canvas:
    """It has no ids and no style sheet, as they could clash with a page that embeds it."""

    def __init__(self, title: str, width: float, height: float) -> None:
        self.width, self.height = (math.ceil(side + 2 * _MARGIN) for side in (width, height))
        self._root = ElementTree.Element(
            "svg",
            {
                "width": f"{self.width}pt",
                "height": f"{self.height}pt",
                "viewBox": f"{-_MARGIN} {-_MARGIN} {self.width} {self.height}",
                "font-family": "Helvetica, Arial, 'DejaVu Sans', sans-serif",
                "font-size": f"{TEXT_SIZE:g}",
                "role": "img",
                "aria-label": title,
            },
        )
        self.add("rect", x=-_MARGIN, y=-_MARGIN, width=self.width, height=self.height, fill="#fff")

    def add(self, tag: str, content: str | None = None, **attributes: str | float) -> None:
        spelt = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{value:.2f}"
            for name, value in attributes.items()
        }
        ElementTree.SubElement(self._root, tag, spelt).text = content

    def text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: str = "start",
        fill: str = INK,
        bold: bool = False,
    ) -> None:
        """`y` is the middle of the line."""
        weight = "bold" if bold else "normal"
        self.add(
            "text",
            text,
            x=x,
            y=y + 0.35 * TEXT_SIZE,
            text_anchor=anchor,
            fill=fill,
            font_weight=weight,
        )

    def line(
        self, x1: float, y1: float, x2: float, y2: float, stroke: str = GRID, width: float = 0.8
    ) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, stroke_width=width)

    @property
    def svg(self) -> str:
        """As a page embeds it."""
        return re.sub(
            UNSAFE, "\N{REPLACEMENT CHARACTER}", ElementTree.tostring(self._root, "unicode")
        )

    def files(self, name: str) -> dict[str, bytes]:
        svg = self.svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
        return {f"{name}.svg": svg.encode(), f"{name}.png": png(svg, self.width, self.height)}


def png(svg: str, width: float, height: float) -> bytes:
    dpi = max(DPI * min(1, PAGE_WIDTH / width, PAGE_HEIGHT / height), LEAST_DPI)
    scale = min(
        dpi / 72, math.sqrt(MOST_PIXELS / (width * height)), LONGEST_SIDE / max(width, height)
    )
    return svg_to_bytes(
        svg,
        dpi=72,
        zoom=scale,
        font_files=[str(_font_file())],
        # The system's fonts take time to scan, and are needed only for other scripts.
        skip_system_fonts=re.search("[\u0590-\u1dff\u2c00-\U0010ffff]", svg) is None,
    )


def _font_file() -> Path:
    """DejaVu Sans, which comes with matplotlib. Importing that package would take a second."""
    package = find_spec("matplotlib")
    assert package and package.origin
    return Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"


@cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_font_file(), 100, layout_engine=ImageFont.Layout.BASIC)


@cache
def _ems(char: str) -> float:
    """The width of a character. The font lacks the East Asian ones, which are square."""
    return 1.05 if unicodedata.east_asian_width(char) in "WF" else _font().getlength(char) / 100


def text_width(text: str, size: float = TEXT_SIZE) -> float:
    return size * sum(map(_ems, text))
