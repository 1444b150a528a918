"""Time fedcd beside bnlearn, pgmpy and pandas.read_csv, on the same rows in one run.

python -m simulations.benchmark [CASE...]
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import isnan, nan
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from typer import Argument, Option

from fedcd import FedcdError, Result
from fedcd.cli.running import make_app, run, say
from fedcd.study.settings import choose
from fedcd.sums.compiler.kernel import CACHE_VARIABLE
from simulations.bnlearn import find_rscript, time_bnlearn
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
    strategy: str = "fed-hc-aipw"
    first_run: bool = False
    """Whether each run starts with no compiled kernel."""


CASES = {
    "alarm-mnar": Case("alarm", "MNAR", 5, bnlearn='hc(data, score = "pnal")'),
    "alarm-complete": Case("alarm", "none", 1, 100_000, bnlearn='hc(data, score = "bic")'),
    "andes": Case("andes", "MNAR", 5, 20_000),
    "rows-100k": Case("hailfinder", "MNAR", 1, 100_000, 50),
    "rows-1m": Case("hailfinder", "MNAR", 1, 1_000_000, 50),
    "floats-100k": Case("hailfinder", "MNAR", 1, 100_000, 10, unrounded=True),
    "floats-1m": Case("hailfinder", "MNAR", 1, 1_000_000, 10, unrounded=True),
    "em-andes": Case("andes", "MNAR", 5, strategy="fed-em"),
    "em-400": Case("pigs", "MNAR", 5, 1_000, 400, strategy="fed-em"),
    "em-first-run": Case("alarm", "MNAR", 5, strategy="fed-em", first_run=True),
    "em-later-run": Case("alarm", "MNAR", 5, strategy="fed-em"),
    "sites-10": Case("alarm", "MNAR", 10, 1_000),
    "sites-100": Case("alarm", "MNAR", 100, 1_000),
}

_COLUMNS = (
    *("case", "learner", "seconds", "F1", "rounds"),
    *("MB to sites", "MB from sites", "process seconds", "peak MB"),
)

# A child's peak memory starts at that of its parent, so a small process starts the measured one.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

command = make_app()


class Timing(NamedTuple):
    """One run of one program. What it does not tell is NaN."""

    edges: Edges
    seconds: float = nan
    """Those of learning alone."""
    rounds: float = nan
    mb_to_sites: float = nan
    mb_from_sites: float = nan
    process_seconds: float = nan
    peak_mb: float = nan


_DIGITS = (3, 0, 1, 1, 2, 0)
"""The decimals to print of each figure of a `Timing`."""


def _process(arguments: list[str], **variables: str) -> tuple[float, float]:
    """The seconds and the peak MB of a fresh Python process."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        raise FedcdError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def _fedcd(case: Case, files: list[str]) -> Timing:
    with tempfile.TemporaryDirectory() as out:
        cache = {CACHE_VARIABLE: str(Path(out, "kernels"))} if case.first_run else {}
        learn = ["-m", "fedcd", "learn", *files, "--strategy", case.strategy, "--out", out]
        whole = _process(learn, **cache)
        result = Result.load(out)
    edges = [(edge.source, edge.target) for edge in result.edges]
    sent = result.bytes_to_sites / 1e6, result.bytes_from_sites / 1e6
    return Timing(edges, result.seconds, result.rounds, *sent, *whole)


def _read_csv(file: str) -> Timing:
    seconds, peak = _process(["-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", file])
    return Timing([], process_seconds=seconds, peak_mb=peak)


def _bnlearn(pooled: pd.DataFrame, call: str, limit: float) -> Timing:
    edges, seconds, whole = time_bnlearn(pooled, call, limit)
    return Timing(edges, seconds, process_seconds=whole)


def _pgmpy(pooled: pd.DataFrame, limit: float) -> Timing:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return Timing(*pool.apply_async(_run_pgmpy, (pooled,)).get(limit))


def _run_pgmpy(frame: pd.DataFrame) -> tuple[Edges, float]:
    from pgmpy.causal_discovery import HillClimbSearch

    # pgmpy's search takes no missing values, so a hole becomes one more level.
    filled = frame.astype(object).fillna("missing").astype("category")
    search = HillClimbSearch(scoring_method="bic-d", return_type="dag", show_progress=False)
    started = time.perf_counter()
    return list(search.fit(filled).causal_graph_.edges()), time.perf_counter() - started


def _unrounded(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    codes = frame.apply(lambda column: column.factorize(sort=True)[0])
    return (codes + np.random.default_rng(seed).random(frame.shape)).where(frame.notna())


def measure(
    name: str, seed: int, repeats: int, limit: float, pgmpy: bool = True
) -> Iterator[tuple[str, ...]]:
    """A row of medians for each program. They take turns, so that all meet the same machine."""
    case = CASES[name]
    federation = Federation(case.network, 2.0, case.mechanism, seed, case.rows)
    frames = [frame.iloc[:, : case.variables] for frame in federation.frames(case.sites).values()]
    if case.unrounded:
        frames = [_unrounded(frame, seed) for frame in frames]
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"site-{number}.csv")) for number in range(case.sites)]
        for frame, file in zip(frames, files, strict=True):
            frame.to_csv(file, index=False)
        programs: dict[str, Callable[[], Timing]] = {"fedcd": partial(_fedcd, case, files)}
        if case.unrounded:
            programs["pandas.read_csv"] = partial(_read_csv, files[0])
        if case.bnlearn and find_rscript() is None:
            say("Rscript was not found, so bnlearn is left out.")
        elif case.bnlearn:
            programs["bnlearn"] = partial(_bnlearn, pd.concat(frames), case.bnlearn, limit)
        if case.bnlearn and pgmpy:
            programs["pgmpy"] = partial(_pgmpy, pd.concat(frames), limit)
        timings: dict[str, list[Timing]] = {program: [] for program in programs}
        for program in list(programs) * repeats:
            try:
                timings[program] += [programs[program]()] if program in programs else []
            except (subprocess.TimeoutExpired, multiprocessing.TimeoutError):
                say(f"{program} took over {limit:g} s, and was stopped.")
                del programs[program]
    for program in programs:
        edges, *figures = zip(*timings[program], strict=True)
        scored = edges[0] and case.variables is None
        f1 = f"{compare(edges[0], federation.true_edges).f1:.2f}" if scored else ""
        medians = zip(map(statistics.median, figures), _DIGITS, strict=True)
        seconds, *rest = ("" if isnan(median) else f"{median:.{n}f}" for median, n in medians)
        yield name, program, seconds, f1, *rest


@command.command()
def benchmark(
    cases: Annotated[list[str] | None, Argument(help=f"Of {', '.join(CASES)}.")] = None,
    seed: int = 0,
    repeats: Annotated[int, Option(min=1, help="Each time is the median of these.")] = 3,
    limit: Annotated[float, Option(help="The seconds after which a rival is stopped.")] = 300,
    pgmpy: Annotated[bool, Option(help="Whether to run pgmpy, which is the slowest.")] = True,
) -> None:
    """Print a Markdown table of times, with every case unless some are named."""
    names = [choose("case", name, CASES) for name in cases or CASES]
    print(f"{os.cpu_count()} cores, seed {seed}", file=sys.stderr)
    print("|", " | ".join(_COLUMNS), "|\n" + "|---" * len(_COLUMNS) + "|")
    for name in names:
        for row in measure(name, seed, repeats, limit, pgmpy):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    run(command)
