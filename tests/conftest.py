import os
from pathlib import Path

import numpy as np
import pytest

from fedcd import Edge, Result

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(config, items):
    if not config.option.markexpr:
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a test may not pass for want of its tool or its data, so a skip is a failure there."""
    report = yield
    if report.skipped and os.environ.get("FEDCD_TEST_STRICT"):
        report.outcome, report.longrepr = "failed", f"A test was skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FEDCD_TEST_DATA"):
        pytest.skip("FEDCD_TEST_DATA does not name the folder of real data sets")
    return Path(os.environ["FEDCD_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def heart_files(real_data):
    sites = ("cleveland", "hungarian", "switzerland", "va")
    return {site: real_data / "heart" / f"processed.{site}.data" for site in sites}


@pytest.fixture(scope="session")
def heart_study():
    return ROOT / "examples" / "heart" / "study.toml"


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
