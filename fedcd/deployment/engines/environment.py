"""The environment in which Flower and Ray make no connection that the user did not ask for."""

import contextlib
import os
import shutil
import site
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fedcd.study.errors import FedcdError
from fedcd.sums.compiler.kernel import CACHE_VARIABLE, cache_folder

QUIET = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on the loopback address on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ADDRESS": "local",
}
_LONGEST_PARENT = 16
"""Ray puts sockets deep inside its folder, and their paths may not pass about 100 characters."""


@contextlib.contextmanager
def private_home() -> Iterator[Path]:
    """A temporary folder that only this user can read."""
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_PARENT else "/tmp"
    with tempfile.TemporaryDirectory(
        prefix="fedcd-", dir=parent, ignore_cleanup_errors=True
    ) as name:
        # Without this file, Ray asks cloud metadata addresses what it is running on.
        Path(name, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield Path(name)


def _search_path() -> str:
    """Flower starts its own programs by name, and this Python's may not be on the PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    return os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])


def program(name: str) -> str:
    path = shutil.which(name, path=_search_path())
    if path is None:
        raise FedcdError(f"Cannot find Flower's program {name}. Install fedcd again.")
    return path


def quiet_environment(home: Path) -> dict[str, str]:
    """The environment for processes that belong to a `private_home`."""
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return {
        **inherited,
        **QUIET,
        "HOME": str(home),
        "FLWR_HOME": str(home / "flwr"),
        "RAY_TMPDIR": str(home),
        "PATH": _search_path(),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        # These would otherwise move with HOME.
        "PYTHONUSERBASE": site.getuserbase(),
        "MPLCONFIGDIR": os.environ.get("MPLCONFIGDIR", str(cache_folder() / "matplotlib")),
        CACHE_VARIABLE: str(cache_folder()),
    }
