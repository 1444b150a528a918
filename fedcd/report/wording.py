"""How the report spells numbers and lists."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")

MINUS = "\N{MINUS SIGN}"
NOTHING = "\N{EN DASH}"


def percent(share: float | None) -> str:
    """Whole percents, which never round to none or to all."""
    if share is None:
        return NOTHING
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def decimal(value: float | None, places: int = 3) -> str:
    return NOTHING if value is None else f"{value:z.{places}f}".replace("-", MINUS)


def with_interval(
    estimate: float, low: float, high: float, ratio: bool = False, unit: str = ""
) -> str:
    """An estimate and its interval, to the decimals that show the interval's width to two or
    three digits."""
    width = max(min(high - low, estimate if ratio else math.inf), 1e-9)
    width /= 1 if ratio or unit else 3
    places = min(max(1 - math.floor(math.log10(width)), 2 if ratio else int(bool(unit))), 9)
    return f"{decimal(estimate, places)}{unit} ({decimal(low, places)} to {decimal(high, places)})"


def for_terminal(text: str) -> str:
    """With the hyphen that every console has, and that a calculator takes for a minus."""
    return text.replace(MINUS, "-").replace(NOTHING, "-")


def aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """A table for the terminal. Its first columns are flush left, and the figures flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if k < text_columns else str.rjust for k in range(len(widths))]
    lines = (map(operator.call, pads, row, widths) for row in rows)
    return for_terminal("\n".join("  ".join(line).rstrip() for line in lines))


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else decimal(p)


def in_words(items: list[str]) -> str:
    """Items as a sentence lists them: a, b and c."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def by_site(entries: Mapping[str, T]) -> dict[str, T]:
    """The entries in the order that a reader expects, with clinic 2 before clinic 10."""

    def key(site: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), site.casefold())

    return {site: entries[site] for site in sorted(entries, key=key)}
