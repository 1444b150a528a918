"""The benchmark's runs, and the table that sums them up."""

from collections.abc import Sequence
from math import isnan, nan
from statistics import fmean, stdev
from typing import NamedTuple

from simulations.experiment import as_markdown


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


STOPPED = Run(*[nan] * len(Run._fields))
"""The outcome of a rival's run that failed, or was stopped at its time limit."""

Runs = dict[Key, Run]
Setting = tuple[str, float]


def finished(runs: Runs, learner: str, setting: Setting, keys: Sequence[Key]) -> list[Run]:
    matching = (key for key in keys if (key.learner, key.network, key.ratio) == (learner, *setting))
    return [runs[key] for key in matching if not isnan(runs[key].f1)]


def markdown(runs: Runs, keys: Sequence[Key]) -> str:
    """Mean F1 by learner and setting, for keys of one mechanism. A star marks a stopped run."""
    settings = list(dict.fromkeys((key.network, key.ratio) for key in keys))
    seeds = len({key.seed for key in keys})
    names = [f"{network} {ratio:g}" for network, ratio in settings]
    lines = [["learner", *names, "mean", "s.e.", "most rounds"]]
    for learner in dict.fromkeys(key.learner for key in keys):
        groups = [finished(runs, learner, setting, keys) for setting in settings]
        line = [learner]
        for group in groups:
            mean = f"{fmean(run.f1 for run in group):.2f}" if group else ""
            line.append(mean + "*" * (len(group) < seeds))
        if all(len(group) == seeds for group in groups):
            by_seed = [fmean(run.f1 for run in of_seed) for of_seed in zip(*groups, strict=True)]
            rounds = max(run.rounds for group in groups for run in group)
            line.append(f"{fmean(by_seed):.3f}")
            line.append(f"{stdev(by_seed) / seeds**0.5:.3f}" if seeds > 1 else "")
            line.append(f"{rounds:.0f}" if rounds else "")
        lines.append(line + [""] * (len(lines[0]) - len(line)))
    return as_markdown(lines)
