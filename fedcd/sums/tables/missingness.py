"""Learn why values are missing at this site (Zanga et al. 2025, Algorithm 1)."""

import math
from collections.abc import Iterator
from itertools import combinations, compress, islice

import numpy as np
from scipy.special import chdtrc

from fedcd.study.arrays import Bytes2, Floats, Ints
from fedcd.study.limits import MAX_TABLE_CELLS
from fedcd.study.schema import MISSING
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.likelihood import likelihood_gains

_WAVE_GROWTH, _LARGEST_WAVE = 4, 256
"""Subsets are tested in growing waves, as the first few usually remove most candidates."""
_MOST_SUBSETS = 1_000
"""The most subsets of one size that are tried. With a hidden common cause there are millions."""


def learn_causes(
    codes: Bytes2, levels: Ints, alpha: float, max_conditioning: int
) -> dict[int, list[int]]:
    """The causes of missingness of each partly observed variable.

    A candidate is removed when a G² test finds it independent of the indicator, given some subset
    of the candidates that were left when subsets of that size began. So the order of the tests
    changes nothing, and the strongest candidates, which remove the most, are tried first.
    """
    holes = [int(np.count_nonzero(column == MISSING)) for column in codes]
    seen = [v for v, count in enumerate(holes) if count < codes.shape[1]]
    partial = [v for v in seen if holes[v]]
    if not partial or len(seen) < 2:
        return {variable: [] for variable in partial}
    # Each indicator becomes one more variable, so that a test is an ordinary query.
    counter = Counter(
        np.concatenate((codes, (codes[partial] == MISSING).view(np.uint8))),
        np.concatenate((levels, np.full(len(partial), 2))),
    )
    groups = [
        Group(len(levels) + place, (), [v for v in seen if v != variable])
        for place, variable in enumerate(partial)
    ]
    statistics, p_values = (a.reshape(len(groups), -1).tolist() for a in _test(counter, groups))
    candidates = {
        group.child: [
            v for _, v, p in sorted(zip(g2, group.candidates, ps, strict=True))[::-1] if p <= alpha
        ]
        for group, g2, ps in zip(groups, statistics, p_values, strict=True)
    }
    for size in range(1, min(max_conditioning, len(levels)) + 1):
        _eliminate(counter, candidates, size, alpha)
    return {v: sorted(left) for v, left in zip(partial, candidates.values(), strict=True)}


def _eliminate(counter: Counter, candidates: dict[int, list[int]], size: int, alpha: float) -> None:
    """Remove the candidates that some subset of `size` others separates from their indicator."""
    if not (crowded := {i: left for i, left in candidates.items() if len(left) > size}):
        return
    levels = counter.levels.tolist()
    strongest = max(n for n in range(size, len(levels) + 1) if math.comb(n, size) <= _MOST_SUBSETS)
    subsets: dict[int, Iterator[tuple[int, ...]]] = {
        indicator: combinations(left[:strongest], size) for indicator, left in crowded.items()
    }
    wave = 1
    while subsets:
        groups = []
        for indicator in list(subsets):
            taken = list(islice(subsets[indicator], wave))
            if len(taken) < wave or not candidates[indicator]:
                del subsets[indicator]
            for given in taken:
                room = MAX_TABLE_CELLS // (2 * math.prod(levels[v] for v in given))
                tested = [v for v in candidates[indicator] if v not in given and levels[v] <= room]
                if tested:
                    groups.append(Group(indicator, given, tested))
        if groups:
            pairs = ((group.child, v) for group in groups for v in group.candidates)
            for indicator, v in set(compress(pairs, (_test(counter, groups)[1] > alpha).tolist())):
                candidates[indicator].remove(v)
        wave = min(_WAVE_GROWTH * wave, _LARGEST_WAVE)


def _test(counter: Counter, groups: list[Group]) -> tuple[Floats, Floats]:
    """The G² statistic and the p-value of each query."""
    parts = [
        likelihood_gains(counter.count(piece)[0], piece.shapes)
        for piece in Batch.of(counter.levels, groups).pieces()
    ]
    gains, freedom = map(np.concatenate, zip(*parts, strict=True))
    statistics = np.maximum(2 * gains, 0)
    return statistics, np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), statistics), 1.0)
