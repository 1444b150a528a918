"""A fitted linear mixed model, in the variables' own names and units."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from fedcd.discovery.lim.design import Design
from fedcd.discovery.lim.explore import Space
from fedcd.discovery.lim.fits import Fit
from fedcd.federation.newton import prior
from fedcd.model.edge import Edge
from fedcd.model.graph import Graph
from fedcd.study.arrays import Floats
from fedcd.study.graph import Arc, Dag, arcs, members
from fedcd.study.notices import Notice, note
from fedcd.study.text import listing
from fedcd.sums.regression.linear import LEAST_SCALE

_EXACT = 50 * LEAST_SCALE
"""Noise below this many standard deviations is rounding."""


def graph(
    design: Design,
    dag: Dag,
    settled: Collection[Arc],
    fits: Mapping[int, Fit],
    space: Space,
    notices: list[Notice],
) -> Graph:
    names = design.agreement.names
    edges = [Edge(names[a], names[b], (a, b) in settled) for a, b in arcs(dag)]
    notices = notices + [
        note(
            "equation-too-large",
            f"Some parents of {names[child]!r} were not tried, as its equation would pass the "
            f"limit of {space.max_parameters} parameters.",
            names[child],
        )
        for child in sorted(space.oversized)
    ]
    equations = {name: _equation(design, v, fits.get(v)) for v, name in enumerate(names)}
    remarks = (*notices, *_fit_notices(design, fits))
    return Graph(tuple(sorted(edges)), remarks, equations, model="linear")


def _equation(design: Design, child: int, fit: Fit | None) -> dict[str, Any]:
    variable, term = design.agreement.schema[child], design.terms[child]
    if fit is None:
        return {"kind": "constant"}
    if fit.rows < len(fit.theta):
        return {"kind": "unknown"}
    parents, theta = members(fit.family.parents), fit.estimate
    if variable.continuous:
        unit = term.deviation / theta[-1]
        line = _line(design, parents, theta[:-1] * unit, term.mean)
        scale = fit.absolute * term.deviation / fit.theta[-1]
        return {"kind": "linear", **line, "scale": float(scale)}
    reference, *levels = _levels(design, child)
    lines = [_line(design, parents, row, 0.0) for row in theta.reshape(len(levels), -1)]
    if len(levels) == 1:
        return {"kind": "logistic", "reference": reference, "level": levels[0], **lines[0]}
    logits = dict(zip(levels, lines, strict=True))
    return {"kind": "multinomial", "reference": reference, "logits": logits}


def _levels(design: Design, variable: int) -> list[str]:
    """The levels that occur, with the reference first."""
    places = design.references[variable], *design.terms[variable].levels
    return [design.agreement.schema[variable].levels[place] for place in places]


def _line(design: Design, parents: list[int], row: Floats, offset: float) -> dict[str, Any]:
    intercept, *slopes = row.tolist()
    coefficients: dict[str, Any] = {}
    for parent in parents:
        variable, term = design.agreement.schema[parent], design.terms[parent]
        of_parent, slopes = slopes[: term.width], slopes[term.width :]
        if not of_parent:
            continue
        if variable.continuous:
            coefficients[variable.name] = of_parent[0] / term.deviation
            intercept -= of_parent[0] / term.deviation * term.mean
        else:
            levels = _levels(design, parent)
            coefficients[variable.name] = dict(zip(levels, [0.0, *of_parent], strict=True))
    return {"intercept": intercept + offset, "coefficients": coefficients}


def _separated(design: Design, fit: Fit) -> bool:
    """Whether the parents predict the child so well that only the prior bounds the logits."""
    child = fit.family.child
    held_back = prior(fit.theta, design.layout.widths[child]) > fit.loss / 5
    return held_back and fit.loss < fit.rows * design.entropies[child] / 3


def _fit_notices(design: Design, fits: Mapping[int, Fit]) -> Iterator[Notice]:
    schema, names = design.agreement.schema, design.agreement.names
    for child, name in enumerate(names):
        if (fit := fits.get(child)) is None:
            # The set-up has already reported a variable with one level or none.
            if schema[child].continuous or len(schema[child].levels) > 1:
                text = f"{name!r} is constant in the rows used, so the data give it no edge."
                yield note("constant-in-rows-used", text, name)
            continue
        parents = listing(repr(names[v]) for v in members(fit.family.parents))
        if fit.rows < len(fit.theta):
            text = f"Too few rows hold {name!r} and its parents to fit its equation."
            yield note("equation-unknown", text, name)
        elif fit.continuous and fit.absolute / fit.theta[-1] < _EXACT:
            yield note(
                "collinear",
                f"{name!r} is a linear function of {parents} with almost no noise. The edges "
                "around such collinear columns are arbitrary: exclude one of them.",
                name,
            )
        elif not fit.continuous and _separated(design, fit):
            yield note(
                "separation",
                f"The levels of {name!r} are separated almost perfectly by {parents}. A weak prior "
                "keeps its coefficients finite, so they may be too small.",
                name,
            )
    varied = np.array(design.layout.widths) > 0
    if apart := np.argwhere(np.triu((design.pairs == 0) & np.outer(varied, varied))).tolist():
        pairs = listing(f"{names[a]!r} and {names[b]!r}" for a, b in apart)
        text = f"No rows hold both {pairs}, so the data give no edge between them."
        yield note("never-observed-together", text, *(names[v] for v in np.unique(apart)))
