"""The benchmark networks that the pgmpy package ships, and samples from them."""

import gzip
import importlib.util
import re
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np

from fedcd.study.arrays import Bytes2, Floats2
from fedcd.study.errors import InputError
from fedcd.study.settings import choose

PAPER_NETWORKS = ("alarm", "insurance", "hailfinder", "win95pts")


@dataclass(frozen=True)
class Network:
    names: tuple[str, ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[Floats2, ...]
    """For each variable, a row of probabilities for each configuration of its parents."""

    @property
    def levels(self) -> list[int]:
        return [table.shape[1] for table in self.tables]

    @property
    def parameters(self) -> int:
        return sum(table.size - len(table) for table in self.tables)

    def sample(self, rows: int, rng: np.random.Generator) -> Bytes2:
        """A row of level codes for each variable."""
        codes, levels = np.zeros((len(self.names), rows), np.uint8), self.levels
        for child in TopologicalSorter(dict(enumerate(self.parents))).static_order():
            configuration = np.zeros(rows, np.int64)
            for parent in self.parents[child]:
                configuration = configuration * levels[parent] + codes[parent]
            bounds = np.cumsum(self.tables[child], axis=1)[configuration]
            codes[child] = (rng.random(rows)[:, None] * bounds[:, -1:] >= bounds[:, :-1]).sum(
                axis=1
            )
        return codes


def network_files() -> dict[str, Path]:
    # pgmpy's own loader downloads these, and importing it takes seconds in every client.
    spec = importlib.util.find_spec("pgmpy")
    if spec is None or spec.origin is None:
        raise InputError(
            'The benchmark networks come with pgmpy. In the checkout: pip install ".[simulations]"'
        )
    folder = Path(spec.origin).parent / "utils" / "example_models"
    return {file.name.removesuffix(".bif.gz"): file for file in sorted(folder.glob("*.bif.gz"))}


@cache
def load_network(name: str) -> Network:
    files = network_files()
    text = gzip.decompress(files[choose("network", name, files)].read_bytes()).decode()
    declared = re.findall(r"variable (\S+) \{\s*type discrete \[ \d+ \] \{ (.*?) \};", text)
    states = {variable: listed.split(", ") for variable, listed in declared}
    names = tuple(states)
    parents, tables = {}, {}
    for child, given, body in re.findall(
        r"(?s)probability \( (\S+)(?: \| (.*?))? \) \{(.*?)\n\}", text
    ):
        own = given.split(", ") if given else []
        table = np.zeros([len(states[variable]) for variable in (*own, child)])
        for values, numbers in re.findall(r"(?:table|\((.*)\)) (.*);", body):
            cell = tuple(states[p].index(v) for p, v in zip(own, values.split(", "), strict=False))
            table[cell] = [float(number) for number in numbers.split(",")]
        parents[child] = tuple(map(names.index, own))
        tables[child] = table.reshape(-1, table.shape[-1])
    return Network(names, tuple(parents[n] for n in names), tuple(tables[n] for n in names))
