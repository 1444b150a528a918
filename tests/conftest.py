import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(config, items):
    if not config.option.markexpr:
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: select it with -m"))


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
