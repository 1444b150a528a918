"""Punch holes in complete rows, after the protocol of Liu and Constantinou (2022)."""

from collections.abc import Sequence

import numpy as np

from fedcd.study.arrays import Bytes2
from fedcd.study.schema import MISSING

MECHANISMS = ("none", "MCAR", "MAR", "MNAR", "MUTUAL")
LOW_RATE, HIGH_RATE = 0.1, 0.6
MUTUAL_RATES = 0.05, 0.8
"""Under MUTUAL, three in four variables have holes, and the cause of each has holes itself."""


def draw_causes(
    parents: Sequence[Sequence[int]], mechanism: str, rng: np.random.Generator
) -> dict[int, int | None]:
    """A random half of the variables, each with the cause of its holes (None under MCAR)."""
    size = len(parents)
    count = {"none": 0, "MUTUAL": 3 * size // 4}.get(mechanism, size // 2)
    partial = sorted(rng.permutation(size)[:count].tolist())
    causes: dict[int, int | None] = dict.fromkeys(partial)
    for variable in partial if mechanism != "MCAR" else ():
        hidden = mechanism == "MNAR" and len(partial) > 1 and rng.random() < 0.5
        hidden = hidden or mechanism == "MUTUAL"
        pool = [v for v in range(size) if (v in causes) == hidden and v != variable]
        near = [v for v in pool if v in parents[variable] or variable in parents[v]]
        causes[variable] = int(rng.choice(near or pool))
    return causes


def mask(
    complete: Bytes2,
    causes: dict[int, int | None],
    rng: np.random.Generator,
    rates: tuple[float, float] = (LOW_RATE, HIGH_RATE),
) -> Bytes2:
    """The rate of holes is high where the cause has its most common value, and low elsewhere."""
    masked = complete.copy()
    for variable, cause in causes.items():
        if cause is None:
            rate = np.asarray(rng.uniform(LOW_RATE, HIGH_RATE))
        else:
            common = complete[cause] == np.bincount(complete[cause]).argmax()
            rate = np.where(common, rates[1], rates[0])
        masked[variable, rng.random(complete.shape[1]) < rate] = MISSING
    return masked
