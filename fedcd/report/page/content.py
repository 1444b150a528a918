"""What the report says of the graph, the missing values and the fitted model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product, zip_longest
from typing import Any, Self

from markupsafe import Markup

from fedcd.model.edge import Edge
from fedcd.model.result import Result
from fedcd.model.sections import Line, LinearEquation, NoEquation
from fedcd.report.picture import svg
from fedcd.report.wording import MINUS, by_site
from fedcd.study.text import number_text

MOST_CELLS = 12_000
"""The most cells in one section of the page. result.json always has the rest."""
MOST_DRAWN_EDGES = 400
"""The most edges in the further pictures of one section, as each takes time to lay out."""
_LONGEST_TABLE = 100
_WIDEST_PICTURE = 836
"""In points. A wider picture shrinks by over a tenth to fit the page."""
_BINS = {
    "left": ("{} to under {}", "under {}", "{} or more"),
    "right": ("over {} to {}", "up to {}", "over {}"),
}


@dataclass(frozen=True)
class Picture:
    svg: Markup
    wide: bool
    """Whether it must shrink a good deal to fit the page."""

    @classmethod
    def of(cls, drawn: bytes) -> Self:
        # The drawing has escaped every name. Inside HTML it needs no namespace.
        text = re.sub(r' xmlns="[^"]*"', ' role="img"', drawn.decode(), count=1)
        width = re.findall(r'width="(\d+)pt"', text[:200])[0]
        return cls(Markup(text), int(width) > _WIDEST_PICTURE)

    def with_links(self) -> Self:
        """Each name leads to the panel of its variable."""
        name, link = r'(?s)<g class="name v(\d+)">.*?</g>', r'<a href="#variable-\1">\g<0></a>'
        return replace(self, svg=Markup(re.sub(name, link, str(self.svg))))

    @classmethod
    def drawn(cls, result: Result, edges: Sequence[Edge]) -> Self:
        return cls.of(svg(result.variables, edges, result.tiers, result.labels))


def pair(edge: Edge) -> frozenset[str]:
    return frozenset((edge.source, edge.target))


def readable_levels(result: Result) -> dict[str, tuple[str, ...]]:
    """Each variable's levels, with bins in words and not in brackets."""
    levels = dict(result.levels)
    for name, bins in result.bins.items():
        if cuts := list(map(number_text, bins.cuts)):
            inner, first, last = _BINS[bins.closed]
            middle = (inner.format(*ends) for ends in pairwise(cuts))
            levels[name] = (first.format(cuts[0]), *middle, last.format(cuts[-1]))
    return levels


def links(result: Result) -> list[dict[str, Any]]:
    """A row for each edge: by strength, link and confidence, and then by tier and name."""
    place = {name: number for number, name in enumerate(result.variables)}
    rules = result.declared.rules(result.variables, None)
    tier = {name: number for number, names in enumerate(result.tiers) for name in names}
    tested = {
        (e.source, e.target): e for e in (result.validation.edges if result.validation else ())
    }
    rows = []
    for edge in sorted(
        result.edges,
        key=lambda e: (
            [-(figure or 0) for figure in (e.strength, e.link, e.confidence)],
            tier.get(e.source, len(tier)),
            e,
        ),
    ):
        a, b = place[edge.source], place[edge.target]
        rows.append(
            {
                "edge": edge,
                "basis": "prior knowledge"
                if edge.by_knowledge
                else "data"
                if edge.directed
                else None,
                "reading": _reading(result, edge),
                "required": bool(rules.required[b] >> a & 1),
                "hidden": pair(edge) in result.hidden_pairs,
                "test": tested.get((edge.source, edge.target)),
            }
        )
    return rows


def neighbours(result: Result, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each variable, the rows of `links` that are its causes, its effects and neither."""
    place = {name: number for number, name in enumerate(sorted(result.variables))}  # As drawn.
    panels: list[dict[str, Any]] = [
        {"name": name, "number": number, "causes": [], "effects": [], "others": []}
        for name, number in place.items()
    ]
    for row in rows:
        edge = row["edge"]
        for name, other, kind in (
            (edge.target, edge.source, "causes"),
            (edge.source, edge.target, "effects"),
        ):
            entry = row | {"other": other, "number": place[other]}
            panels[place[name]][kind if edge.directed else "others"].append(entry)
    return sorted(panels, key=lambda panel: result.labels[panel["name"]].casefold())


def _reading(result: Result, edge: Edge) -> str:
    """What the edge's sign means, as in: higher age goes with exercise = little."""
    if not edge.sign:
        return ""

    def end(name: str, high: bool) -> str:
        levels, label = result.levels[name], result.labels[name]
        if name in result.bins or not levels:
            return f"{'higher' if high else 'lower'} {label}"
        return f"{label} {'=' if len(levels) == 2 else 'nearer'} {levels[-1 if high else 0]}"

    return f"{end(edge.source, True)} goes with {end(edge.target, edge.sign == '+')}"


def averaged(result: Result) -> dict[str, Any] | None:
    """The averaged graph, and how it differs from the graph of all rows."""
    if result.bootstrap is None:
        return None
    edges = result.with_arrows(result.bootstrap.averaged)
    linked, others = set(map(pair, result.edges)), set(map(pair, edges))
    return {
        "edges": edges,
        "gained": [edge for edge in edges if pair(edge) not in linked],
        "lost": [edge for edge in result.edges if pair(edge) not in others],
        "picture": Picture.drawn(result, edges) if len(edges) <= MOST_DRAWN_EDGES else None,
    }


def holes(result: Result) -> dict[str, Any] | None:
    """The share missing of each variable, overall and by site. None stands for withheld."""
    if result.missingness is None:
        return None
    overall, sites = result.missingness.overall, by_site(result.missingness.sites)
    columns = [(overall, result.rows)]
    columns += [(counts, result.sites[site]) for site, counts in sites.items()]
    rows = [
        (
            name,
            [None if (count := counts[name]) is None else count / size for counts, size in columns],
        )
        for name in result.variables
    ]
    if all(share is None for _, shares in rows for share in shares):
        return None
    partial = [(name, shares) for name, shares in rows if shares[0] != 0]
    partial.sort(key=lambda row: -(row[1][0] or 0))
    most = max(MOST_CELLS // len(columns), 1)
    return {
        "sites": list(sites),
        "rows": partial[:most],
        "more": len(partial[most:]),
        "complete": [name for name, shares in rows if shares[0] == 0],
        "withheld": any(None in shares for _, shares in partial[:most]),
    }


def causes(result: Result) -> dict[str, Any] | None:
    """For each variable, each set of causes of its missingness and the sites that found it."""
    sites = by_site(result.missingness.causes if result.missingness else {})
    if not sites:
        return None
    by_variable: dict[str, dict[tuple[str, ...], list[str]]] = {}
    for site, at_site in sites.items():
        for name, reasons in at_site.items():
            if reasons:
                by_variable.setdefault(name, {}).setdefault(tuple(reasons), []).append(site)
    rows = [
        (name, sorted(by_variable[name].items(), key=lambda item: -len(item[1])))
        for name in result.variables
        if name in by_variable
    ]
    return {"rows": rows, "lines": sum(map(len, by_variable.values())), "sites": len(sites)}


def tables(result: Result) -> list[dict[str, Any]]:
    """Each conditional table. `lines` is empty in one that is too long to read."""
    shown, room, readable = [], MOST_CELLS, readable_levels(result)
    for name, table in (result.tables or {}).items():
        if not (levels := readable[name]):
            continue
        rows, lines = table.probabilities, []
        if len(rows) <= _LONGEST_TABLE and (cells := len(rows) * len(levels)) <= room:
            given = product(*(readable[parent] or ("",) for parent in table.parents))
            patients = [round(sum(line)) for line in table.counts or ()]
            lines, room = list(zip_longest(given, rows, patients)), room - cells
        shown.append({"name": name, "levels": levels, "lines": lines, **dict(table)})
    return shown


def equations(result: Result) -> list[tuple[str, str]]:
    """The two sides of each equation of a linear strategy."""
    lines = []
    for name, equation in (result.equations or {}).items():
        if isinstance(equation, LinearEquation):
            lines.append((name, f"{_line(equation)} + noise of scale {equation.scale:.3g}"))
        elif not isinstance(equation, NoEquation):
            lines += [
                (f"log-odds of {name} = {level} against {equation.reference}", _line(line))
                for level, line in equation.logits.items()
            ]
    return lines


def _line(line: Line) -> str:
    terms = []
    for parent, slope in line.coefficients.items():
        if isinstance(slope, Mapping):
            terms += [(shift, f"[{parent} = {level}]") for level, shift in slope.items() if shift]
        else:
            terms.append((slope, parent))
    text = f"{MINUS * (line.intercept < 0)}{abs(line.intercept):.3g}"
    return text + "".join(
        f" {MINUS if slope < 0 else '+'} {abs(slope):.3g} \N{MULTIPLICATION SIGN} {term}"
        for slope, term in terms
    )
