"""Count tables from a site's encoded rows, with deletion and inverse probability weights."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fedcd.core.native import Bytes2, Floats, Ints, cores
from fedcd.core.schema import MISSING
from fedcd.protocol.batch import Batch
from fedcd.protocol.families import Weighting
from fedcd.site import counting_kernel as kernel

Causes = Mapping[int, Sequence[int]]
"""The causes of missingness of partly observed variables."""

_WEIGHTINGS = {"pairwise": kernel.PAIRWISE, "ipw": kernel.IPW, "aipw": kernel.AIPW}
_SHARE = 50_000_000
"""The rows times queries that are worth handing to a thread."""
_MOST_THREADS = 8


def weight_factor(codes: Bytes2, variable: int, causes: Sequence[int]) -> Floats:
    """For each row, the rows that share its values of the causes, over those that hold `variable`.

    It is meaningless in rows that miss the variable or a cause, which are never weighted.
    """
    stratum, strata = np.zeros(codes.shape[1], np.int64), 1
    for cause in causes:
        stratum, strata = stratum * 256 + codes[cause], strata * 256
        if strata > 2**16:
            found, stratum = np.unique(stratum, return_inverse=True)
            strata = len(found)
    sizes = np.bincount(stratum)
    holding = np.bincount(stratum[codes[variable] != MISSING], minlength=len(sizes))
    return np.asarray((sizes / np.maximum(holding, 1))[stratum])


class Counter:
    """Answers batches of queries about `codes`, which has a row for each variable."""

    def __init__(self, codes: Bytes2, levels: Ints, causes: Causes | None = None) -> None:
        self.codes, self.levels = codes, levels
        self._words = -(-codes.shape[1] // 64)
        first = np.cumsum(levels) - levels
        self._level_bits = np.zeros((levels.sum(), self._words), np.uint64)
        self._observed = np.zeros((len(levels), self._words), np.uint64)
        kernel.index_rows(codes, levels, first, self._level_bits, self._observed)
        self.observed_rows: Ints = np.bitwise_count(self._observed).sum(axis=1, dtype=np.int64)

        causes = {variable: own for variable, own in (causes or {}).items() if own}
        self._about = np.zeros((len(levels), 6), np.int64)
        self._about[:, kernel.LEVELS] = levels
        self._about[:, kernel.FIRST_LEVEL] = first
        self._about[:, kernel.PARTIAL] = self.observed_rows < codes.shape[1]
        self._about[:, kernel.FACTOR] = -1
        self._factors = np.empty((len(causes), codes.shape[1]))
        flat: list[int] = []
        for place, (variable, own) in enumerate(causes.items()):
            self._factors[place] = weight_factor(codes, variable, own)
            self._about[variable, kernel.FACTOR :] = place, len(flat), len(flat) + len(own)
            flat += own
        self._causes = np.array(flat, np.int64)

    def count(
        self, batch: Batch, weighting: Weighting = "pairwise", weigh: bool = True
    ) -> tuple[Floats, Ints]:
        """The tables of a checked batch, end to end, and the rows kept for each query.

        Without `weigh`, the same rows are kept and each counts once.
        """
        tables, rows = np.zeros(batch.cells.sum()), np.zeros(len(batch), np.int64)
        queries = np.concatenate(([0], np.cumsum(batch.groups[:, 2])))
        cells = np.concatenate(([0], np.cumsum(batch.cells)))[queries]

        def fill(first: int, last: int) -> None:
            kernel.count_batch(
                self.codes,
                self._level_bits,
                self._observed,
                self._about,
                self._causes,
                self._factors,
                _WEIGHTINGS[weighting],
                weigh,
                batch.groups[first:last],
                batch.variables[batch.starts[first] :],
                np.empty((kernel.BIT_FAMILY_CELLS, self._words), np.uint64),
                np.empty(self.codes.shape[1], np.uint32),
                np.empty((2, self._words), np.uint64),
                np.empty((2, len(self.levels)), np.int64),
                tables[cells[first] :],
                rows[queries[first] :],
            )

        if (shares := len(batch) * self.codes.shape[1] // _SHARE) < 2 or cores() == 1:
            fill(0, len(batch.groups))
        else:
            # One thread counts a whole table, so the sums do not depend on the cores.
            ends = np.unique(np.searchsorted(queries, np.linspace(0, len(batch), shares + 1)))
            with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
                list(pool.map(fill, ends[:-1], ends[1:]))
        return tables, rows
