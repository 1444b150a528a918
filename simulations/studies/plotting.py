"""What the studies' figures have in common."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = {"GS": "#E69F00", "GW": "#009E73", "LW": "#CC79A7", "LS": "#0072B2"}
"""From the palette of Okabe and Ito, which colour-blind readers can tell apart."""
MARKERS = {"GS": "s", "GW": "^", "LW": "v", "LS": "o"}


def tidy_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)


def as_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100, metadata={"Software": None})
    return content.getvalue()
