"""The synthetic experiments: their settings, one run, and the table that they resume from."""

import csv
import time
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedcd.core.errors import InputError
from fedcd.core.version import VERSION
from simulations.lim.generator import Model, directed, split
from simulations.lim.methods import METHODS
from simulations.studies.store import as_csv, save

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


class Experiment(NamedTuple):
    settings: Sequence[Setting]
    methods: Sequence[str]
    graphs: int


_COMPARED = [name for name in METHODS if name != "lingam-lim"]
_VARIANTS = ("complete", "MAR", "MNAR", "absent")
EXPERIMENTS = {
    "sizes": Experiment([Setting(d, n) for d in (2, 5) for n in SAMPLE_SIZES], _COMPARED, 50),
    "discrete": Experiment([Setting(4, 5000, k) for k in (1, 2, 3)], _COMPARED, 50),
    "accuracy": Experiment([Setting(d, 1000) for d in (5, 10, 20)], ["fed-lim"], 50),
    "missing": Experiment(
        [Setting(d, 5000, 0, v) for d in (5, 10, 20) for v in _VARIANTS], ["fed-lim"], 12
    ),
    "assumptions": Experiment(
        [Setting(5, 1000, 0, v) for v in ("intercepts", "gaussian")], ["fed-lim"], 50
    ),
    "package": Experiment([Setting(5, 1000)], ["fed-lim", "lim", "lingam-lim"], 12),
    "large": Experiment([Setting(50, 5000, 0, v) for v in ("complete", "MNAR")], ["fed-lim"], 1),
}

_KEYS = [*Setting._fields, "method", "seed"]
_COLUMNS = [*_KEYS, "precision", "recall", "f1", "rounds", "seconds", "fedcd_version"]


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


def run(name: str, methods: Iterable[str], graphs: int, out: Path) -> pd.DataFrame:
    """The runs of an experiment. Those that its table in `out` already holds are not repeated."""
    file, wanted = out / f"{name}.csv", []
    rows = {tuple(row[: len(_KEYS)]): row for row in _load(file)}
    for seed in range(FIRST_SEED, FIRST_SEED + graphs):
        for setting in EXPERIMENTS[name].settings:
            model, sites = draw(setting, seed)
            for method in methods:
                wanted.append(key := tuple(map(str, (*setting, method, seed))))
                if key in rows:
                    continue
                _warm(method)
                start = time.perf_counter()
                edges, rounds = METHODS[method](sites)
                seconds, found = time.perf_counter() - start, directed(edges, model.edges)
                figures = (found.precision, found.recall, found.f1, rounds, seconds)
                rows[key] = [*key, *(f"{figure:.5g}" for figure in figures), VERSION]
                save(out, {file.name: as_csv(_COLUMNS, rows.values())})
    table = pd.DataFrame([rows[key] for key in wanted], columns=_COLUMNS)
    numbers = table.columns.difference(["variant", "method", "fedcd_version"])
    return table.assign(**{column: pd.to_numeric(table[column]) for column in numbers})


def _load(file: Path) -> list[list[str]]:
    if not file.exists():
        return []
    try:
        header, *rows = filter(None, csv.reader(file.read_text("utf-8-sig").splitlines()))
        np.array([row[len(_KEYS) : -1] for row in rows], float)
        if header == _COLUMNS and all(row[len(_COLUMNS) - 1 :] == [VERSION] for row in rows):
            return rows
    except (OSError, ValueError, csv.Error):
        pass
    raise InputError(
        f"{file} is not a table of runs of fedcd {VERSION}. Move it away, or choose another --out."
    )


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
