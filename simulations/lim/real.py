"""The real examples: Boston housing, the protein network of Sachs et al., the heart hospitals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fedcd
from fedcd.study.errors import InputError
from simulations.lim.generator import directed, split
from simulations.lim.methods import METHODS

BOSTON = ("CRIM", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "TAX", "B", "LSTAT", "MEDV")
"""The columns of Zeng et al. (2022)."""
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")


def _file(folder: Path, *names: str) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"There is no file {folder / names[0]}. docs/lim.md says where to get it.")


def _saved(name: str, sites: Any, strategy: str, study: Any, out: Path) -> Iterator[str]:
    folder = out / f"{name}-{strategy}"
    result = fedcd.learn(
        sites, strategy=strategy, study=study, out=folder, overwrite=True, progress=False
    )
    yield f"{name}, {strategy}: {result.summary()}. Saved in {folder}"
    yield "  " + ", ".join(
        f"{e.source} {'->' if e.settled else '--'} {e.target}" for e in result.edges
    )


def boston(data: Path, out: Path) -> Iterator[str]:
    study = {"only_declared": True, "variables": {name: {} for name in BOSTON}}
    yield from _saved("boston", _file(data, "boston.tsv"), "lim", study, out)
    yield "  The column B is derived from race. It is here only because the paper uses it."


def sachs(data: Path, methods: list[str]) -> Iterator[str]:
    true = re.findall(r"(\S+) --> (\S+)", _file(data, "sachs-graph.txt").read_text())
    table = pd.read_csv(_file(data, "sachs.tsv"), sep="\t")
    for scale, values in (("raw", table), ("log", np.log(table))):
        for method in methods:
            edges = METHODS[method](split(values)).edges
            skeleton = directed(*([(min(e), max(e)) for e in own] for own in (edges, true)))
            yield (
                f"sachs, {scale} values, {method}: {len(edges)} edges, {directed(edges, true)}, "
                f"skeleton F1 {skeleton.f1:.3f}"
            )


def heart(data: Path, study: Path, out: Path) -> Iterator[str]:
    files = {s: _file(data / "heart", f"processed.{s}.data", f"{s}.data") for s in HOSPITALS}
    for strategy in ("fed-lim", "lim"):
        yield from _saved("heart", files, strategy, study, out)
