"""Kernels are compiled once, and later processes run them without numba."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from fedcd.sums.compiler import kernel as native
from fedcd.sums.tables.likelihood import gains_kernel, likelihood_gains

PROGRAM = """
import sys, numpy as np
from fedcd.sums.tables.likelihood import likelihood_gains
gain = likelihood_gains(np.array([2.0, 0, 0, 2]), np.array([[2, 1, 2]]))[0][0]
print(round(gain / np.log(2), 9), "numba" in sys.modules)
"""


def test_the_cache_spares_numba_and_survives_damage(tmp_path):
    def run():
        environment = {**os.environ, "FEDCD_CACHE": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)

    assert [run(), run()] == ["4.0 True\n", "4.0 False\n"]
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert run() == "4.0 True\n"


def test_arrays_of_the_wrong_kind_never_reach_machine_code():
    with pytest.raises(TypeError, match="contiguous float64"):
        likelihood_gains(np.ones(4, np.float32), np.array([[2, 1, 2]]))
    with pytest.raises(ValueError, match="stated shapes"):
        likelihood_gains(np.ones(3), np.array([[2, 1, 2]]))


KERNEL = """
import numpy as np
from constants import {name}
from fedcd.study.arrays import Floats
from fedcd.sums.compiler.kernel import Kernel

@Kernel
def add(out: Floats) -> None:
    out[0] += {use}

out = np.zeros(1)
add(out)
print(out[0])
"""


@pytest.mark.parametrize(
    ("name", "use", "definition"),
    [("STEP", "STEP", "STEP = {}"), ("step", "step()", "def step(): return {}")],
)
def test_a_change_in_another_module_is_not_served_from_the_cache(tmp_path, name, use, definition):
    (tmp_path / "kernel.py").write_text(KERNEL.format(name=name, use=use))
    environment = {**os.environ, "FEDCD_CACHE": str(tmp_path)}
    for step in (1.0, 2.5):
        (tmp_path / "constants.py").write_text(definition.format(step))
        command = [sys.executable, "-B", tmp_path / "kernel.py"]
        assert float(subprocess.check_output(command, env=environment)) == step


def test_the_key_follows_the_versions_of_the_compilers(tmp_path, monkeypatch):
    keys = {native._cache_key(gains_kernel.function, "cpu")}
    monkeypatch.setattr("llvmlite.__version__", "0.1")
    keys.add(native._cache_key(gains_kernel.function, "cpu"))
    (tmp_path / "_version.py").write_text("version = '0.1'")
    older = SimpleNamespace(origin=tmp_path / "__init__.py")
    monkeypatch.setattr(native, "find_spec", lambda _name: older)
    keys.add(native._cache_key(gains_kernel.function, "cpu"))
    assert len(keys) == 3
