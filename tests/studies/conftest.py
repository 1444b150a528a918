import numpy as np
import pytest

from fedcd import Edge, Result


@pytest.fixture(scope="session")
def result_of():
    """Makes a result by hand. Tables that are not given are drawn at random."""

    def make(levels, edges=(), tables=None, seed=0, **fields):
        rng, edges, stored = np.random.default_rng(seed), [Edge(*edge) for edge in edges], {}
        for name, own in levels.items():
            parents = [edge.source for edge in edges if edge.target == name]
            rows = np.prod([max(len(levels[parent]), 1) for parent in parents], dtype=int)
            drawn = rng.dirichlet(np.full(max(len(own), 1), 0.3), rows).tolist()
            stored[name] = {"parents": parents, "probabilities": (tables or {}).get(name, drawn)}
        costs = ("rounds", "total_rounds", "seconds", "bytes_to_sites", "bytes_from_sites")
        defaults = {
            **dict.fromkeys(costs, 1),
            "tiers": (),
            "sites": {"a": 1},
            "equations": None,
            "notices": (),
            "settings": {},
            "study": {},
            "versions": {},
            "tables": stored,
        }
        levels = {name: tuple(own) for name, own in levels.items()}
        return Result(
            variables=tuple(levels), edges=tuple(edges), levels=levels, **defaults | fields
        )

    return make
