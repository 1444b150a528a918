"""The learners that are compared on a clinic's data."""

import io
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from fedcd import Edge, Result
from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import run_local
from fedcd.site.policy import LEAST_MASKED_SITES, OPEN, Policy
from fedcd.site.sources import TableSource
from fedcd.study.file_options import FileOptions
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from simulations.bnlearn import run_bnlearn
from simulations.clinic.protocol import Clinic
from simulations.metrics import cpdag


class Learned(NamedTuple):
    edges: list[Edge]
    confounded: list[frozenset[str]]
    """The pairs that are marked as sharing a hidden cause."""
    rounds: int
    seconds: float


def learn_masked(frames: Mapping[str, pd.DataFrame], **settings: Any) -> Result:
    """A run under masks and the default policy, or with too few sites for those, under none."""
    sources = {name: TableSource(read_table(rows, FileOptions())) for name, rows in frames.items()}
    policy = Policy() if len(frames) >= LEAST_MASKED_SITES else OPEN
    result: Result = run_local(sources, Study(), Settings(**settings), lambda _line: None, policy)
    return result


def _federated(clinic: Clinic, **settings: Any) -> Learned:
    start, result = time.monotonic(), learn_masked(clinic.sites, **settings)
    marked = [frozenset(cause.between) for cause in result.hidden_causes]
    return Learned(list(result.edges), marked, result.total_rounds, time.monotonic() - start)


def _bnlearn(search: str, clinic: Clinic) -> Learned:
    """On three bins of each measurement, with the site as a variable that nothing causes."""
    frame = clinic.complete.copy()
    for name in (name for name, kind in clinic.kinds.items() if kind == "measurement"):
        frame[name] = pd.qcut(frame[name], 3, labels=False)
    banned = 'data.frame(from = setdiff(names(data), "site"), to = "site")'
    arcs, seconds = run_bnlearn(frame, f"{search}(data, blacklist = {banned})")
    heads = cpdag([*arcs, ("before the site", "site"), ("also before it", "site")])
    edges = [Edge(a, b, heads[frozenset((a, b))] == b) for a, b in arcs if a != "site"]
    return Learned(edges, [], 0, seconds)


def _causal_learn(algorithm: str, clinic: Clinic) -> Learned:
    """On normal scores, less each site's means. A nominal variable's levels count as ranks."""
    from causallearn.search.ConstraintBased.FCI import fci
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.PermutationBased.BOSS import boss

    ranks = clinic.complete.drop(columns="site").rank()
    scores = pd.DataFrame(norm.ppf(ranks / (len(ranks) + 1)), columns=ranks.columns)
    values = (scores - scores.groupby(clinic.complete["site"]).transform("mean")).to_numpy()
    start = time.monotonic()
    if algorithm == "pc":
        graph = pc(values, alpha=0.01, show_progress=False).G
    elif algorithm == "fci":
        with redirect_stdout(io.StringIO()):  # It prints its edges, whatever it is told.
            graph = fci(values, alpha=0.01, show_progress=False)[0]
    else:
        graph = boss(values, verbose=False)
    # `ends[a, b]` is the mark at a: -1 for a tail, 1 for a head and 2 for a circle.
    ends, names, edges, confounded = graph.graph, list(ranks.columns), [], []
    for a, b in np.argwhere(np.triu(ends != 0)).tolist():
        a, b = (b, a) if ends[a, b] == 1 else (a, b)
        edges.append(Edge(names[a], names[b], bool(ends[a, b] == -1 and ends[b, a] == 1)))
        if ends[a, b] == ends[b, a] == 1:
            confounded.append(frozenset((names[a], names[b])))
    return Learned(edges, confounded, 0, time.monotonic() - start)


LEARNERS: dict[str, Callable[[Clinic], Learned]] = {
    "fed-em": partial(_federated, strategy="fed-em"),
    "fed-em-off": partial(_federated, strategy="fed-em", site_effects="off"),
    "fed-lim": partial(_federated, strategy="fed-lim"),
    "fed-hc-aipw": partial(_federated, strategy="fed-hc-aipw"),
    "fed-hc-aipw-on": partial(_federated, strategy="fed-hc-aipw", site_effects="on"),
    "fed-hc-ipw": partial(_federated, strategy="fed-hc-ipw"),
    "fed-hc-pw": partial(_federated, strategy="fed-hc-pw"),
    "bnlearn-hc": partial(_bnlearn, "hc"),
    "bnlearn-tabu": partial(_bnlearn, "tabu"),
    **{name: partial(_causal_learn, name) for name in ("pc", "fci", "boss")},
}
