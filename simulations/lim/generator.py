"""Random linear mixed models and their rows (Zeng et al. 2022, Section 5.1)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedcd.study.arrays import Floats2
from simulations.masks import HIGH_RATE, LOW_RATE, draw_causes
from simulations.metrics import Accuracy, compare_marks


@dataclass(frozen=True)
class Model:
    weights: Floats2
    """`weights[parent, child]`. Parents come first."""
    binary: NDArray[np.bool_]
    names: list[str]
    """In random order, or breaking ties by name would leak the true one."""

    @classmethod
    def random(cls, size: int, rng: np.random.Generator, binary: int | None = None) -> Self:
        """It has size - 1 to 2 size - 1 edges, and 1 to size - 1 binary variables."""
        pairs = np.array(list(combinations(range(size), 2)))
        edges = min(int(rng.integers(size - 1, 2 * size)), len(pairs))
        weights = np.zeros((size, size))
        sizes = rng.uniform(1, 2, edges) * rng.choice([-1, 1], edges)
        weights[tuple(rng.permutation(pairs)[:edges].T)] = sizes
        count = rng.integers(1, size) if binary is None else binary
        return cls(
            weights, rng.permutation(size) < count, [f"x{n:03}" for n in rng.permutation(size)]
        )

    @property
    def edges(self) -> list[tuple[str, str]]:
        return [(self.names[a], self.names[b]) for a, b in np.argwhere(self.weights)]

    def sample(
        self, rows: int, rng: np.random.Generator, noise: str = "laplace", intercepts: bool = False
    ) -> pd.DataFrame:
        """`noise` names a distribution of `rng`. Intercepts are 0, or else between -1 and 1."""
        values = np.zeros((rows, len(self.names)))
        for child, binary in enumerate(self.binary):
            mean = values @ self.weights[:, child] + (rng.uniform(-1, 1) if intercepts else 0)
            if binary:
                values[:, child] = mean + rng.logistic(size=rows) > 0
            else:
                values[:, child] = mean + getattr(rng, noise)(size=rows)
        return pd.DataFrame(values, columns=self.names).sort_index(axis=1)

    def mask(self, table: pd.DataFrame, mechanism: str, rng: np.random.Generator) -> pd.DataFrame:
        """As `simulations.masks`. A continuous cause has the high rate above its median."""
        parents = [np.flatnonzero(column).tolist() for column in self.weights.T]
        masked = table.copy()
        for variable, cause in draw_causes(parents, mechanism, rng).items():
            if cause is None:
                rate = np.asarray(rng.uniform(LOW_RATE, HIGH_RATE))
            else:
                own = table[self.names[cause]]
                high = own == own.mode()[0] if self.binary[cause] else own > own.median()
                rate = np.where(high, HIGH_RATE, LOW_RATE)
            masked.loc[rng.random(len(table)) < rate, self.names[variable]] = np.nan
        return masked


def split(table: pd.DataFrame, sites: int = 5) -> dict[str, pd.DataFrame]:
    return {f"site-{site + 1}": table.iloc[site::sites] for site in range(sites)}


def directed(learned: Iterable[tuple[str, str]], true: Iterable[tuple[str, str]]) -> Accuracy:
    """An edge counts only with the right direction."""
    return compare_marks({frozenset(e): e[1] for e in learned}, {frozenset(e): e[1] for e in true})
