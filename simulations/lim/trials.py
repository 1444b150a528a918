"""The synthetic experiments: their settings, one run, and the table that they resume from."""

import time
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from simulations.experiment import Experiment
from simulations.lim.generator import Model, directed, split
from simulations.lim.methods import METHODS

FIRST_SEED = 1000
"""The seeds below it served to develop the strategies."""
SAMPLE_SIZES = (50, 100, 500, 1000, 2000, 5000)


class Setting(NamedTuple):
    variables: int
    rows: int
    binary: int = 0
    """0 for a random number."""
    variant: str = "complete"
    """Or MCAR, MAR, MNAR, absent (each site lacks a tenth of the variables), gaussian (noise) or
    intercepts (drawn between -1 and 1)."""


class Design(NamedTuple):
    settings: Sequence[Setting]
    methods: Sequence[str]
    graphs: int


_COMPARED = [name for name in METHODS if name != "lingam-lim"]
_VARIANTS = ("complete", "MAR", "MNAR", "absent")
EXPERIMENTS = {
    "sizes": Design([Setting(d, n) for d in (2, 5) for n in SAMPLE_SIZES], _COMPARED, 50),
    "discrete": Design([Setting(4, 5000, k) for k in (1, 2, 3)], _COMPARED, 50),
    "accuracy": Design([Setting(d, 1000) for d in (5, 10, 20)], ["fed-lim"], 50),
    "missing": Design(
        [Setting(d, 5000, 0, v) for d in (5, 10, 20) for v in _VARIANTS], ["fed-lim"], 12
    ),
    "assumptions": Design(
        [Setting(5, 1000, 0, v) for v in ("intercepts", "gaussian")], ["fed-lim"], 50
    ),
    "package": Design([Setting(5, 1000)], ["fed-lim", "lim", "lingam-lim"], 12),
    "large": Design([Setting(50, 5000, 0, v) for v in ("complete", "MNAR")], ["fed-lim"], 1),
}


class Trial(NamedTuple):
    """A setting's fields, with the method to run and the seed of the graph."""

    variables: int
    rows: int
    binary: int
    variant: str
    method: str
    seed: int


class Outcome(NamedTuple):
    precision: float
    recall: float
    f1: float
    rounds: int
    seconds: float


def draw(setting: Setting, seed: int) -> tuple[Model, dict[str, pd.DataFrame]]:
    """A model and five sites. With the same seed, all variants and sizes have the same graph."""
    rng, variant = np.random.default_rng([setting.variables, seed]), setting.variant
    model = Model.random(setting.variables, rng, setting.binary or None)
    noise = "normal" if variant == "gaussian" else "laplace"
    sites = split(model.sample(setting.rows, rng, noise, variant == "intercepts"))
    for name, table in sites.items():
        if variant in ("MCAR", "MAR", "MNAR"):
            sites[name] = model.mask(table, variant, rng)
        elif variant == "absent":
            lacking = rng.permutation(model.names)[: max(setting.variables // 10, 1)]
            sites[name] = table.drop(columns=lacking)
    return model, sites


@cache
def _warm(method: str) -> None:
    """Keep imports and the loading of kernels out of the times."""
    METHODS[method](draw(Setting(2, 50), 0)[1])


def _measure(trial: Trial) -> Outcome:
    model, sites = draw(Setting(*trial[:4]), trial.seed)
    _warm(trial.method)
    start = time.perf_counter()
    edges, rounds = METHODS[trial.method](sites)
    seconds, found = time.perf_counter() - start, directed(edges, model.edges)
    return Outcome(found.precision, found.recall, found.f1, rounds, seconds)


def run(name: str, methods: Iterable[str], graphs: int, out: Path) -> pd.DataFrame:
    """The runs of an experiment. Those that its table in `out` already holds are not repeated."""
    seeds = range(FIRST_SEED, FIRST_SEED + graphs)
    trials = (
        Trial(*setting, method, seed)
        for seed, setting, method in product(seeds, EXPERIMENTS[name].settings, methods)
    )
    runs = Experiment(out / f"{name}.csv", Trial, Outcome).run(trials, _measure)
    return pd.DataFrame([trial._asdict() | outcome._asdict() for trial, outcome in runs.items()])


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    return runs.groupby([*Setting._fields, "method"], sort=False).agg(
        graphs=("f1", "size"),
        precision=("precision", "mean"),
        recall=("recall", "mean"),
        f1=("f1", "mean"),
        f1_error=("f1", "sem"),
        most_rounds=("rounds", "max"),
        seconds=("seconds", "mean"),
    )
