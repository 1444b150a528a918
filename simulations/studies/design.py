"""Which runs a grid consists of (Zanga et al. 2025, Section 5.1)."""

from collections.abc import Generator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.sums.criteria import CRITERIA
from simulations.networks import PAPER_NETWORKS

SITES = 5

POOLED = "pooled"
"""The paper's baseline: all the rows at one site, as if their holes had one mechanism."""
COMPLETE = "complete"
"""The same pooled rows before any cell was hidden."""


class Cell(NamedTuple):
    """One draw of a federation. Its runs share their rows, so they can be compared in pairs."""

    network: str
    missingness: str
    ratio: float
    seed: int


class Learner(NamedTuple):
    strategy: str
    score: str
    method: str
    """A mixture, or one of the two baselines."""


class Scores(NamedTuple):
    rows: int
    edges: int
    precision: float
    recall: float
    f1: float
    shd: int
    rounds: int
    """Those of learning, set-up included."""


class Run(NamedTuple):
    """The fields of a cell and of a learner, which together name one row of the grid's table."""

    network: str
    missingness: str
    ratio: float
    seed: int
    strategy: str
    score: str
    method: str


Runs = dict[Run, Scores]
Job = tuple[Cell, list[Learner]]
Finished = Generator[tuple[Job, list[Scores]], None, None]


@dataclass(frozen=True)
class Design:
    """The defaults are the paper's grid. The paper does not say how often it drew each cell."""

    networks: tuple[str, ...] = PAPER_NETWORKS
    mechanisms: tuple[str, ...] = ("MCAR", "MAR", "MNAR")
    ratios: tuple[float, ...] = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
    seeds: int = 10
    strategies: tuple[str, ...] = ("fed-hc-aipw", "fed-hc-ipw")
    scores: tuple[str, ...] = tuple(CRITERIA)
    mixtures: tuple[str, ...] = tuple(MIXTURES)

    @property
    def methods(self) -> tuple[str, ...]:
        return (*self.mixtures, POOLED, COMPLETE)

    def cells(self) -> list[Cell]:
        """Seed by seed, so that an interrupted grid has whole replicates."""
        axes = product(range(self.seeds), self.networks, self.ratios, self.mechanisms)
        return [Cell(network, mechanism, ratio, seed) for seed, network, ratio, mechanism in axes]

    def learners(self) -> list[Learner]:
        return [Learner(*each) for each in product(self.strategies, self.scores, self.methods)]

    def jobs(self, done: Runs) -> list[Job]:
        """The runs that are still to do, by cell."""
        learners = self.learners()
        jobs = [
            (cell, [learner for learner in learners if Run(*cell, *learner) not in done])
            for cell in self.cells()
        ]
        return [(cell, left) for cell, left in jobs if left]


PRESETS = {
    "paper": Design(),
    "quick": Design(seeds=6, strategies=("fed-hc-aipw",), scores=("bic",)),
}
