"""A synthetic federation: sites that share a network, each with its own size and its own holes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fedcd.data.reading.table import Column, Table
from fedcd.study.arrays import Bytes2
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.schema import MISSING
from fedcd.study.settings import PAPER_SETTINGS, choose
from simulations.masks import MECHANISMS, MUTUAL_RATES, draw_causes, mask
from simulations.networks import Network, load_network

if TYPE_CHECKING:
    import pandas as pd

RUN_CONFIG = PAPER_SETTINGS | {"network": "alarm", "ratio": 2.0, "missingness": "MNAR"}
"""The run-config keys of the synthetic experiment, with their defaults."""


@dataclass(frozen=True)
class Federation:
    network_name: str = "alarm"
    ratio: float = 2.0
    """A site's rows for each parameter of the network, on average."""
    mechanism: str = "MNAR"
    seed: int = 0
    rows: int | None = None
    """The rows at every site, in place of `ratio`."""

    @classmethod
    def from_run_config(cls, config: Mapping[str, Any]) -> Self:
        ratio = config["ratio"]
        if type(ratio) not in (int, float) or not 0 < ratio <= 10_000:
            raise InputError("`ratio` in the run config must be a number above 0, up to 10000.")
        load_network(str(config["network"]))
        mechanism = choose("missingness", str(config["missingness"]), MECHANISMS)
        return cls(config["network"], ratio, mechanism, int(config["seed"]))

    @property
    def network(self) -> Network:
        return load_network(self.network_name)

    @cached_property
    def names(self) -> list[str]:
        """Random names. With the true ones, breaking ties by name would leak the true order."""
        order = np.random.default_rng([self.seed, 0]).permutation(len(self.network.names))
        return [f"V{number:03}" for number in order]

    @property
    def true_edges(self) -> list[tuple[str, str]]:
        families = enumerate(self.network.parents)
        return [(self.names[p], self.names[child]) for child, parents in families for p in parents]

    def codes(self, site: int) -> Bytes2:
        """One site's rows. With the same seed, every mechanism hides cells of the same rows."""
        rng = np.random.default_rng([self.seed, 1, site])
        drawn = round(self.network.parameters * self.ratio * rng.uniform(0.5, 1.5))
        complete = self.network.sample(self.rows or max(drawn, 1), rng)
        if self.mechanism == "MUTUAL":  # All sites share the causes, so no bias averages out.
            shared = np.random.default_rng([self.seed, 2])
            causes = draw_causes(self.network.parents, self.mechanism, shared)
            return mask(complete, causes, rng, MUTUAL_RATES)
        return mask(complete, draw_causes(self.network.parents, self.mechanism, rng), rng)

    def frames(self, sites: int = 5) -> "dict[str, pd.DataFrame]":
        """The first argument of `fedcd.learn`."""
        import pandas as pd

        return {
            site_name(site): pd.DataFrame(
                {
                    name: pd.Categorical.from_codes(column.view(np.int8), _labels(levels))
                    for name, column, levels in zip(
                        self.names, self.codes(site), self.network.levels, strict=True
                    )
                }
            )
            for site in range(sites)
        }


def site_name(site: int) -> str:
    return f"site-{site + 1}"


def _labels(levels: int) -> list[str]:
    return [f"s{level}" for level in range(levels)]


@dataclass(frozen=True)
class SyntheticSource:
    """One site of a federation, drawn where it is needed."""

    federation: Federation
    site: int

    def read(self, options: FileOptions) -> Table:
        labels, columns = [*_labels(MISSING), ""], []
        codes = self.federation.codes(self.site)
        for name, own in zip(self.federation.names, codes, strict=True):
            used, index = np.unique(own, return_inverse=True)
            columns.append(Column(name, tuple(labels[c] for c in used), index.astype(np.uint8)))
        return Table(site_name(self.site), tuple(columns), np.arange(1, codes.shape[1] + 1))

    def fingerprint(self) -> bytes:
        return repr(self).encode()
