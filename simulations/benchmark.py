"""Time fedcd beside bnlearn and pgmpy, on the same rows in one run.

python -m simulations.benchmark [CASE...]
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from typer import Argument, Option

from fedcd import FedcdError, Result
from fedcd.cli.running import make_app, run
from fedcd.core.settings import choose
from simulations.bnlearn import find_rscript, run_bnlearn
from simulations.federation import Federation
from simulations.metrics import compare

Edges = list[tuple[str, str]]


@dataclass(frozen=True)
class Case:
    network: str
    mechanism: str
    sites: int
    rows: int | None = None
    """At each site. None gives the protocol's ratio of 2."""
    variables: int | None = None
    """Keep only the first so many."""
    bnlearn: str | None = None
    """The call to compare with. Cases that have one are also given to pgmpy."""
    unrounded: bool = False
    """Whether each cell becomes a measurement of 16 digits, which fedcd has to bin."""


CASES = {
    "alarm-mnar": Case("alarm", "MNAR", 5, bnlearn='hc(data, score = "pnal")'),
    "alarm-complete": Case("alarm", "none", 1, 100_000, bnlearn='hc(data, score = "bic")'),
    "andes": Case("andes", "MNAR", 5, 20_000),
    "rows-100k": Case("hailfinder", "MNAR", 1, 100_000, 50),
    "rows-1m": Case("hailfinder", "MNAR", 1, 1_000_000, 50),
    "floats-100k": Case("hailfinder", "MNAR", 1, 100_000, 10, unrounded=True),
    "floats-1m": Case("hailfinder", "MNAR", 1, 1_000_000, 10, unrounded=True),
    "sites-10": Case("alarm", "MNAR", 10, 1_000),
    "sites-100": Case("alarm", "MNAR", 100, 1_000),
}

_COLUMNS = (
    *("case", "learner", "seconds", "F1", "rounds"),
    *("MB to sites", "MB from sites", "process seconds", "peak MB"),
)

# A child's peak memory starts at that of its parent, so a small process starts the measured one.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

command = make_app()


def _run_fedcd(files: list[Path], out: Path) -> tuple[Result, float, float]:
    """A fresh `fedcd learn`: its result, and the seconds and peak MB of the whole process."""
    learn = [sys.executable, "-m", "fedcd", "learn", *map(str, files), "--out", str(out)]
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *learn, "--overwrite"], capture_output=True, text=True
    )
    if done.returncode:
        raise FedcdError(done.stderr)
    megabytes = int(done.stdout) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Result.load(out), time.perf_counter() - started, megabytes


def _run_pgmpy(frame: pd.DataFrame) -> tuple[Edges, float]:
    from pgmpy.causal_discovery import HillClimbSearch

    # pgmpy's search takes no missing values, so a hole becomes one more level.
    filled = frame.astype(object).fillna("missing").astype("category")
    search = HillClimbSearch(scoring_method="bic-d", return_type="dag", show_progress=False)
    started = time.perf_counter()
    return list(search.fit(filled).causal_graph_.edges()), time.perf_counter() - started


def _rivals(call: str, pooled: pd.DataFrame, limit: float) -> Iterator[tuple[str, Edges, str]]:
    """Each rival's name, edges and seconds. One that passes the limit has no edges."""
    if find_rscript() is None:
        yield "bnlearn", [], "no Rscript"
    else:
        try:
            edges, seconds = run_bnlearn(pooled, call, limit)
            yield "bnlearn", edges, f"{seconds:.2f}"
        except subprocess.TimeoutExpired:
            yield "bnlearn", [], f"over {limit:g}"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            edges, seconds = pool.apply_async(_run_pgmpy, (pooled,)).get(limit)
            yield "pgmpy", edges, f"{seconds:.2f}"
        except multiprocessing.TimeoutError:
            yield "pgmpy", [], f"over {limit:g}"


def _unrounded(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    codes = frame.apply(lambda column: column.factorize(sort=True)[0])
    return (codes + np.random.default_rng(seed).random(frame.shape)).where(frame.notna())


def measure(name: str, seed: int, repeats: int, limit: float) -> Iterator[tuple[object, ...]]:
    case = CASES[name]
    federation = Federation(case.network, 2.0, case.mechanism, seed, case.rows)
    frames = [frame.iloc[:, : case.variables] for frame in federation.frames(case.sites).values()]
    if case.unrounded:
        frames = [_unrounded(frame, seed) for frame in frames]

    def f1(edges: Edges) -> str:
        whole = edges and case.variables is None
        return f"{compare(edges, federation.true_edges).f1:.2f}" if whole else ""

    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"site-{number}.csv") for number in range(case.sites)]
        for frame, file in zip(frames, files, strict=True):
            frame.to_csv(file, index=False)
        results, walls, peaks = zip(
            *(_run_fedcd(files, Path(folder, "out")) for _ in range(repeats)), strict=True
        )
    result = results[0]
    yield (
        name,
        "fedcd",
        f"{statistics.median(each.seconds for each in results):.3f}",
        f1([(edge.source, edge.target) for edge in result.edges]),
        result.rounds,
        f"{result.bytes_to_sites / 1e6:.1f}",
        f"{result.bytes_from_sites / 1e6:.1f}",
        f"{statistics.median(walls):.1f}",
        f"{max(peaks):.0f}",
    )
    if case.bnlearn:
        for learner, edges, seconds in _rivals(case.bnlearn, pd.concat(frames), limit):
            yield name, learner, seconds, f1(edges), *[""] * 5


@command.command()
def benchmark(
    cases: Annotated[list[str] | None, Argument(help=f"Of {', '.join(CASES)}.")] = None,
    seed: int = 0,
    repeats: Annotated[int, Option(min=1, help="fedcd's time is the median of these.")] = 3,
    limit: Annotated[float, Option(help="The seconds after which a rival is stopped.")] = 300,
) -> None:
    """Print a Markdown table of times, with every case unless some are named."""
    names = [choose("case", name, CASES) for name in cases or CASES]
    print(f"{os.cpu_count()} cores, seed {seed}", file=sys.stderr)
    print("|", " | ".join(_COLUMNS), "|\n" + "|---" * len(_COLUMNS) + "|")
    for name in names:
        for row in measure(name, seed, repeats, limit):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    run(command)
