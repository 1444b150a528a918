"""The benchmark's runs: a CSV file to resume from, and the tables made of it."""

import csv
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from fedcd.core.errors import InputError
from fedcd.core.version import VERSION
from simulations.studies.store import as_csv, save

RUNS_FILE = "em-runs.csv"


class Key(NamedTuple):
    learner: str
    missingness: str
    network: str
    ratio: float
    seed: int


class Run(NamedTuple):
    f1: float
    precision: float
    recall: float
    rounds: float
    seconds: float


Runs = dict[Key, Run | None]
"""None stands for a rival's run that failed, or was stopped at its time limit."""
Setting = tuple[str, float]

_HEADER = [*Key._fields, *Run._fields, "fedcd_version"]


def save_runs(out: Path, runs: Runs) -> None:
    rows = ((*key, *(runs[key] or [""] * len(Run._fields)), VERSION) for key in sorted(runs))
    save(out, {RUNS_FILE: as_csv(_HEADER, rows)})


def load_runs(out: Path) -> Runs:
    file = out / RUNS_FILE
    if not file.exists():
        return {}
    runs: Runs = {}
    try:
        header, *rows = filter(None, csv.reader(file.read_text("utf-8-sig").splitlines()))
        if header != _HEADER or any(row[-1] != VERSION for row in rows):
            raise ValueError
        for learner, missingness, network, ratio, seed, *figures, _ in rows:
            key = Key(learner, missingness, network, float(ratio), int(seed))
            runs[key] = Run(*map(float, figures)) if any(figures) else None
    except (OSError, ValueError, TypeError, csv.Error):
        raise InputError(
            f"{file} was not written by this benchmark in fedcd {VERSION}. Choose another --out."
        ) from None
    return runs


def finished(runs: Runs, learner: str, setting: Setting, keys: Sequence[Key]) -> list[Run]:
    own = (key for key in keys if (key.learner, key.network, key.ratio) == (learner, *setting))
    return [run for key in own if (run := runs.get(key))]


def markdown(runs: Runs, keys: Sequence[Key]) -> str:
    """Mean F1 by learner and setting, for keys of one mechanism. A star marks a stopped run."""
    settings = list(dict.fromkeys((key.network, key.ratio) for key in keys))
    seeds = len({key.seed for key in keys})
    names = [f"{network} {ratio:g}" for network, ratio in settings]
    lines = [["learner", *names, "mean", "s.e.", "most rounds"]]
    lines.append(["---"] * len(lines[0]))
    for learner in dict.fromkeys(key.learner for key in keys):
        groups = [finished(runs, learner, setting, keys) for setting in settings]
        line = [learner]
        for group in groups:
            mean = f"{fmean(run.f1 for run in group):.2f}" if group else ""
            line.append(mean + "*" * (len(group) < seeds))
        if all(len(group) == seeds for group in groups):
            by_seed = [fmean(run.f1 for run in own) for own in zip(*groups, strict=True)]
            rounds = max(run.rounds for group in groups for run in group)
            line.append(f"{fmean(by_seed):.3f}")
            line.append(f"{stdev(by_seed) / seeds**0.5:.3f}" if seeds > 1 else "")
            line.append(f"{rounds:.0f}" if rounds else "")
        lines.append(line + [""] * (len(lines[0]) - len(line)))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
