"""The keyed noise that a site adds to pooled tables, so that no small count is seen exactly.

No site knows a pooled count, so every site adds its share to every cell, the empty ones too. The
noise has two layers. One depends only on the cell's name, so no way of asking again averages it
away. The other also depends on what the site's table holds, so the difference between two tables
on nearly the same rows is not exact either.
"""

import math
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.ciphers.modes import ECB

from fedcd.study.arrays import Ints
from fedcd.sums.blocks import Lengths
from fedcd.sums.noise import Names
from fedcd.sums.wire import FIXED_POINT_UNIT

POOLED_VARIANCE = 1.0
"""In squared patients, over all sites and both layers."""
_WORDS = 8
"""A site's noise is the sum of this many uniform numbers of 32 bits, half for each layer."""
_CELLS_AT_A_TIME = 2**14
_IGNORED_BITS = 20
"""Weighted counts that differ only by the rounding of their sums hold the same."""


@dataclass(frozen=True)
class Noise:
    key: bytes
    """32 bytes, which only the site knows and which last from run to run."""
    variance: float
    """The site's share of `POOLED_VARIANCE`."""

    def added(self, values: Ints, lengths: Lengths, names: Names) -> Ints:
        """Tables in fixed point, with noise in each cell that has a name."""
        sizes = np.asarray(lengths)
        sizes = sizes if sizes.ndim else np.full(len(values) // sizes, sizes)
        coarse = (values + (1 << _IGNORED_BITS - 1) >> _IGNORED_BITS).view(np.uint64)
        totals = np.concatenate(([np.uint64(0)], np.cumsum(coarse * names)))
        contents = np.repeat(np.diff(totals[np.cumsum([0, *sizes.tolist()])]) | np.uint64(1), sizes)

        # AES serves as a keyed hash of 16 bytes, of which millions are needed in a round.
        keyed = Cipher(AES(self.key), ECB()).encryptor()
        scale = FIXED_POINT_UNIT * math.sqrt(12 * self.variance / _WORDS) / 2**32
        noisy = values.copy()
        for start in range(0, len(values), _CELLS_AT_A_TIME):
            part = slice(start, start + _CELLS_AT_A_TIME)
            named = names[part]
            layers = np.column_stack((named, np.zeros_like(named), named, contents[part]))
            words = np.frombuffer(keyed.update(layers.tobytes()), "<i4").reshape(-1, _WORDS)
            noisy[part] += np.rint(words @ np.full(_WORDS, scale)).astype(np.int64) * (named != 0)
        return noisy
