"""Count tables from a site's encoded rows, with deletion and inverse probability weights."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fedcd.study.arrays import Bytes2, Floats, Ints
from fedcd.study.machine import cores
from fedcd.sums.tables import counting_kernel as kernel
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.weighting import WEIGHTING_RULES, Weighting, weight_factor

Causes = Mapping[int, Sequence[int]]
"""The causes of missingness of partly observed variables."""

_WORK_A_THREAD = 50_000_000
"""Handing queries to a thread pays from about this many rows times queries."""
_MOST_THREADS = 8
"""Each thread has scratch arrays as long as the table, so more would cost much memory."""
_ROWS_A_WORD = 64


class Counter:
    """Answers batches of queries about `codes`, which has a row for each variable."""

    def __init__(self, codes: Bytes2, levels: Ints, causes: Causes | None = None) -> None:
        self.codes, self.levels = codes, levels
        self._words = math.ceil(codes.shape[1] / _ROWS_A_WORD)
        first = np.cumsum(levels) - levels
        self._level_bits = np.zeros((levels.sum(), self._words), np.uint64)
        self._observed = np.zeros((len(levels), self._words), np.uint64)
        kernel.index_rows(codes, levels, first, self._level_bits, self._observed)
        self.observed_rows: Ints = np.bitwise_count(self._observed).sum(axis=1, dtype=np.int64)

        causes = {
            variable: its_causes for variable, its_causes in (causes or {}).items() if its_causes
        }
        self._about = np.zeros((len(levels), kernel.LAST_CAUSE + 1), np.int64)
        self._about[:, kernel.LEVELS] = levels
        self._about[:, kernel.FIRST_LEVEL] = first
        self._about[:, kernel.PARTIAL] = self.observed_rows < codes.shape[1]
        self._about[:, kernel.FACTOR] = -1
        self._factors = np.empty((len(causes), codes.shape[1]))
        flat: list[int] = []
        for place, (variable, its_causes) in enumerate(causes.items()):
            self._factors[place] = weight_factor(codes, variable, its_causes)
            self._about[variable, kernel.FACTOR :] = place, len(flat), len(flat) + len(its_causes)
            flat += its_causes
        self._causes = np.array(flat, np.int64)

    def count(
        self, batch: Batch, weighting: Weighting = "pairwise", weigh: bool = True
    ) -> tuple[Floats, Ints]:
        """The tables of a checked batch, end to end, and the rows kept for each query.

        Without `weigh`, the same rows are kept and each counts once.
        """
        rule = WEIGHTING_RULES[weighting]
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
                rule.deletes_for_causes,
                rule.weighs and weigh,
                batch.groups[first:last],
                batch.variables[batch.starts[first] :],
                np.empty((kernel.BIT_FAMILY_CELLS, self._words), np.uint64),
                np.empty(self.codes.shape[1], np.uint32),
                np.empty((2, self._words), np.uint64),
                np.empty((2, len(self.levels)), np.int64),
                tables[cells[first] :],
                rows[queries[first] :],
            )

        if (shares := len(batch) * self.codes.shape[1] // _WORK_A_THREAD) < 2 or cores() == 1:
            fill(0, len(batch.groups))
        else:
            # One thread counts a whole table, so the sums do not depend on the cores.
            ends = np.unique(np.searchsorted(queries, np.linspace(0, len(batch), shares + 1)))
            with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
                list(pool.map(fill, ends[:-1], ends[1:]))
        return tables, rows
