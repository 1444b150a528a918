"""Studies that look like a clinic's: mixed variables, modest effects, unequal sites and holes."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from fedcd.study.arrays import Floats, Floats2, Ints
from simulations.masks import HIGH_RATE, LOW_RATE, draw_causes

Kind = Literal["measurement", "binary", "ordinal", "nominal"]
SHARES: dict[Kind, float] = {"measurement": 0.45, "binary": 0.35, "ordinal": 0.1, "nominal": 0.1}
EFFECTS = 0.25, 0.7
"""The range of an effect, in standard deviations of the child's noise."""
HIDDEN_EFFECTS = 0.5, 0.9
"""The same for a hidden cause. It links its two children about as strongly as an edge would."""
SHIFTED_SHARE, SHIFT = 0.4, 0.6
"""The share of variables with their own intercept at each site, and its standard deviation."""


@dataclass(frozen=True)
class Protocol:
    variables: int = 20
    edges: int = 30
    rows: int = 5_000
    sites: int = 6
    hidden_causes: int = 0
    shifted_share: float = SHIFTED_SHARE
    missingness: str = "MNAR"
    logit_unit: float = math.pi / math.sqrt(3)
    """The log-odds of an effect of size 1: by default, the deviation of logistic noise."""


CLINIC = Protocol()
VARIANTS = {
    "clinic": CLINIC,
    "hidden-causes": replace(CLINIC, hidden_causes=4),
    "1000-rows": replace(CLINIC, rows=1_000),
    "20000-rows": replace(CLINIC, rows=20_000),
    "50000-rows": replace(CLINIC, rows=50_000),
    "60-edges": replace(CLINIC, edges=60),
    "30-sites": replace(CLINIC, sites=30),
    "weak-effects": replace(CLINIC, logit_unit=1),
    "identical-sites": replace(CLINIC, shifted_share=0),
}


@dataclass(frozen=True)
class Clinic:
    sites: dict[str, pd.DataFrame]
    complete: pd.DataFrame
    """The pooled rows with no value missing, and with the column `site`."""
    edges: frozenset[tuple[str, str]]
    confounded: frozenset[frozenset[str]]
    """The pairs that share a hidden cause."""
    shifted: frozenset[str]
    kinds: dict[str, Kind]


def simulate(protocol: Protocol, seed: int) -> Clinic:
    """The variables are drawn in causal order, and get random names that do not betray it."""
    graph, rng = np.random.default_rng(seed).spawn(2)
    size = protocol.variables
    names = [f"v{number:03}" for number in graph.permutation(size)]
    kinds: list[Kind] = graph.choice(list(SHARES), size, p=list(SHARES.values())).tolist()
    pairs = graph.permutation(list(combinations(range(size), 2))).tolist()
    arcs, confounded = pairs[: protocol.edges], pairs[protocol.edges :][: protocol.hidden_causes]
    parents = [[a for a, b in arcs if b == child] for child in range(size)]
    shifted = graph.permutation(size)[: round(protocol.shifted_share * size)].tolist()
    shares = rng.uniform(0.3, 1.7, protocol.sites)
    site = np.sort(rng.choice(protocol.sites, protocol.rows, p=shares / shares.sum()))
    hidden = rng.normal(size=(len(confounded), protocol.rows))

    values: list[Floats] = []
    recorded = {}
    for child, kind in enumerate(kinds):
        levels = 2 if kind in ("measurement", "binary") else int(graph.integers(3, 5))
        total = np.zeros((levels if kind == "nominal" else 1, protocol.rows))
        causes = [(_signal(values[v], kinds[v], graph), EFFECTS) for v in parents[child]]
        causes += [(hidden[k], HIDDEN_EFFECTS) for k, own in enumerate(confounded) if child in own]
        for signal, sizes in causes:
            total += graph.uniform(*sizes) * np.outer(_loadings(len(total), graph), signal)
        total *= 1 if kind == "measurement" else protocol.logit_unit
        if child in shifted:
            total += rng.normal(0, SHIFT, (len(total), protocol.sites))[:, site]
        value, recorded[names[child]] = _draw(kind, levels, total, graph, rng)
        values.append(value)

    complete = pd.DataFrame(recorded)
    sites = {}
    for place in range(protocol.sites):
        here = site == place
        own = complete[here].reset_index(drop=True)
        for variable, cause in draw_causes(parents, protocol.missingness, rng).items():
            if cause is None:
                rate = np.asarray(rng.uniform(LOW_RATE, HIGH_RATE))
            else:
                rate = np.where(_common(values[cause][here], kinds[cause]), HIGH_RATE, LOW_RATE)
            own[names[variable]] = own[names[variable]].mask(rng.random(len(own)) < rate)
        sites[f"site{place:02}"] = own[sorted(names)]
    return Clinic(
        sites=sites,
        complete=complete[sorted(names)].assign(site=np.array(list(sites))[site]),
        edges=frozenset((names[a], names[b]) for a, b in arcs),
        confounded=frozenset(frozenset((names[a], names[b])) for a, b in confounded),
        shifted=frozenset(names[v] for v in shifted),
        kinds=dict(zip(names, kinds, strict=True)),
    )


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std())


def _signal(values: Floats, kind: Kind, graph: np.random.Generator) -> Floats:
    """What a parent adds to its child, with a standard deviation of 1."""
    if kind == "nominal":
        return _standard(graph.normal(size=4)[values.astype(int)])
    x = _standard(values)
    shapes = (np.tanh(1.5 * x), (x > graph.uniform(-0.5, 0.8)) * 1.0, np.minimum(x**2, 6))
    bends, shape = graph.random() < 0.5, graph.integers(len(shapes))
    return _standard(shapes[shape].astype(float)) if kind == "measurement" and bends else x


def _loadings(logits: int, graph: np.random.Generator) -> Floats:
    """The sign of an effect, or how it is shared among the logits of a nominal child."""
    if logits == 1:
        return np.asarray(graph.choice([-1.0, 1.0], 1))
    return _standard(graph.normal(size=logits)) / math.sqrt(2)


def _draw(
    kind: Kind, levels: int, total: Floats2, graph: np.random.Generator, rng: np.random.Generator
) -> tuple[Floats, object]:
    """A variable as its children feel it, and as the records hold it."""
    rows = total.shape[1]
    if kind == "measurement":
        # A quarter have skewed noise. Another quarter act on a log scale, as concentrations do.
        skew = graph.integers(4)
        noise = (rng.gamma(2, size=rows) - 2) / np.sqrt(2) if skew == 0 else rng.normal(size=rows)
        value = total[0] + noise
        shown = 10 * np.exp(0.6 * _standard(value)) if skew == 1 else 50 + 10 * value
        return value, shown.round(2)
    codes: Ints
    if kind == "nominal":
        logits = total + graph.normal(0, 0.4, (levels, 1))
        codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
        return codes * 1.0, np.array(["north", "east", "south", "west"])[codes]
    shares = graph.dirichlet(np.full(levels, 8)) if levels > 2 else [graph.uniform(0.5, 0.85), 0]
    latent = total[0] + rng.logistic(size=rows)
    codes = np.searchsorted(np.quantile(latent, np.cumsum(shares)[:-1]), latent)
    return codes * 1.0, np.array(["no", "yes"])[codes] if kind == "binary" else codes + 1


def _common(values: Floats, kind: Kind) -> Floats:
    """The rows with a cause's most common value, or with a measurement above its median."""
    if kind == "measurement":
        return np.asarray(values > np.median(values))
    return np.asarray(values == np.bincount(values.astype(int)).argmax())
