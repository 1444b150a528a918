"""Means over a grid's runs, with 95% intervals. The seed is the unit that is replicated."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import t

from fedcd.study.arrays import Floats
from simulations.experiment import as_csv, as_markdown
from simulations.studies.design import POOLED, Design, Learner, Run, Runs


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    """Both ends are NaN with a single seed."""


def estimate(values: Floats) -> Estimate:
    mean, size = float(values.mean()), len(values)
    half = t.ppf(0.975, size - 1) * values.std(ddof=1) / np.sqrt(size) if size > 1 else np.nan
    return Estimate(mean, float(mean - half), float(mean + half))


def f1_by_seed(runs: Runs, design: Design, method: str) -> Floats:
    """Each seed's mean over everything else in the design."""
    learners = [Learner(*each, method) for each in product(design.strategies, design.scores)]
    f1 = [runs[Run(*cell, *learner)].f1 for cell in design.cells() for learner in learners]
    return np.asarray(np.reshape(f1, (design.seeds, -1)).mean(axis=1))


def against_pooling(runs: Runs, design: Design, method: str) -> Estimate:
    """The gain in F1 over the pooled baseline, paired on the same rows."""
    return estimate(f1_by_seed(runs, design, method) - f1_by_seed(runs, design, POOLED))


_AXES = {
    "networks": "network",
    "mechanisms": "missingness",
    "ratios": "ratio",
    "strategies": "strategy",
    "scores": "score",
}


def _scenarios(design: Design, *axes: str) -> Iterator[tuple[tuple[object, ...], Design]]:
    """The design, cut into one for each combination of the values on these axes."""
    for values in product(*(getattr(design, axis) for axis in axes)):
        fixed = {axis: (value,) for axis, value in zip(axes, values, strict=True)}
        yield values, replace(design, **fixed)  # type: ignore[arg-type]


def summary_csv(runs: Runs, design: Design) -> bytes:
    rows = []
    for (values, part), method in product(_scenarios(design, *_AXES), design.methods):
        numbers = (*estimate(f1_by_seed(runs, part, method)), *against_pooling(runs, part, method))
        texts = ("" if np.isnan(number) else f"{number:.4f}" for number in numbers)
        rows.append((*values, method, design.seeds, *texts))
    measures = (f"{name}{end}" for name in ("f1", "gain") for end in ("", "_low", "_high"))
    return as_csv((*_AXES.values(), "method", "seeds", *measures), rows)


def overview(runs: Runs, design: Design) -> str:
    """A Markdown table of mean F1 along each axis, and of each mixture's gain over pooling."""
    parts = [("all", design)] + [
        (f"{name} {values[0]}", part)
        for axis, name in _AXES.items()
        if len(getattr(design, axis)) > 1
        for values, part in _scenarios(design, axis)
    ]
    gains = [f"{mixture} - {POOLED}" for mixture in design.mixtures]
    rows = [["mean F1", *design.methods, *gains]]
    for label, part in parts:
        means = [f"{f1_by_seed(runs, part, method).mean():.3f}" for method in design.methods]
        gains = [_with_margin(against_pooling(runs, part, each)) for each in design.mixtures]
        rows.append([label, *means, *gains])
    return as_markdown(rows)


def _with_margin(gain: Estimate) -> str:
    margin = "" if np.isnan(gain.high) else f" ± {gain.high - gain.mean:.3f}"
    return f"{gain.mean:+.3f}{margin}"


def verdicts(runs: Runs, design: Design) -> str:
    """How often a mixture's interval lies above or below the pooled baseline."""
    lines = []
    for mixture in design.mixtures:
        gains = [against_pooling(runs, part, mixture) for _, part in _scenarios(design, *_AXES)]
        lines.append(
            f"{mixture} is better than pooling in {sum(gain.low > 0 for gain in gains)} of "
            f"{len(gains)} scenarios, and worse in {sum(gain.high < 0 for gain in gains)}."
        )
    return "\n".join(lines)
