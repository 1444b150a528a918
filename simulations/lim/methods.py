"""The two strategies, and the baselines of Zeng et al. (2022)."""

import contextlib
import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fedcd
from fedcd.study.errors import InputError

Sites = Mapping[str, pd.DataFrame]

PC_ALPHA, PC_BINS = 0.01, 3


class Learned(NamedTuple):
    edges: list[tuple[str, str]]
    rounds: int = 0


def _package(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"This baseline needs {name.partition('.')[0]}. In the checkout: "
            "pip install lingam causal-learn. Or leave it out with --method."
        ) from None


def _pooled(sites: Sites) -> pd.DataFrame:
    return pd.concat(sites.values(), ignore_index=True)


def _learn(data: Sites | pd.DataFrame, **settings: Any) -> Learned:
    result = fedcd.learn(data, progress=False, **settings)
    return Learned([(edge.source, edge.target) for edge in result.edges], result.rounds)


def _lim(sites: Sites, **settings: Any) -> Learned:
    return _learn(_pooled(sites), strategy="lim", **settings)


def _logistic(sites: Sites) -> Learned:
    """Phase I with the logistic score alone: continuous variables are cut at their median."""
    table = _pooled(sites)
    cut = table.apply(lambda own: own > own.median() if own.nunique() > 2 else own)
    return _lim({"all": cut}, lim_phases=1)


def _laplace(sites: Sites) -> Learned:
    """Phase I with the Laplace score alone: binary variables are taken as numbers."""
    types = {name: {"type": "continuous"} for name in _pooled(sites)}
    return _lim(sites, lim_phases=1, study={"variables": types})


def _from_matrix(table: pd.DataFrame, weights: Any) -> Learned:
    return Learned([(table.columns[a], table.columns[b]) for a, b in np.argwhere(weights)])


def _pc(sites: Sites) -> Learned:
    """causal-learn's PC on equally full bins, and one DAG of the class that it returns."""
    table = _pooled(sites)
    cut = table.apply(lambda own: pd.qcut(own, PC_BINS, labels=False) if own.nunique() > 2 else own)
    search = _package("causallearn.search.ConstraintBased.PC").pc
    marks = search(cut.to_numpy(), PC_ALPHA, "chisq", show_progress=False).G.graph
    directed = _from_matrix(table, (marks == -1) & (marks.T == 1)).edges
    undirected = _from_matrix(table, np.triu((marks != 0) & (marks == marks.T))).edges
    try:
        return Learned(list(_package("pgmpy.base").PDAG(directed, undirected).to_dag().edges))
    except ValueError:  # PC's arrows can form a cycle.
        return Learned(directed + undirected)


def _lingam(sites: Sites) -> Learned:
    table = _pooled(sites)
    table = table.loc[:, table.nunique() > 1]
    return _from_matrix(table, _package("lingam").DirectLiNGAM().fit(table).adjacency_matrix_.T)


def _lingam_lim(sites: Sites) -> Learned:
    table = _pooled(sites)
    continuous = (table.nunique() > 2).to_numpy(int)[None]
    np.random.seed(0)  # noqa: NPY002 (the package draws its start from the global state)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return _from_matrix(table, _package("lingam").LiM().fit(table.to_numpy(), continuous))


METHODS: dict[str, Callable[[Sites], Learned]] = {
    "fed-lim": partial(_learn, strategy="fed-lim"),
    "lim": _lim,
    "lim-likelihood": partial(_lim, score="likelihood"),
    "phase-one": partial(_lim, lim_phases=1),
    "laplace": _laplace,
    "logistic": _logistic,
    "pc": _pc,
    "lingam": _lingam,
    "lingam-lim": _lingam_lim,
}
