"""Kernels are compiled once, and later processes run them without numba."""

import os
import subprocess
import sys

import numpy as np
import pytest

from fedcd.core.likelihood import likelihood_gains

PROGRAM = """
import sys, numpy as np
from fedcd.core.likelihood import likelihood_gains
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
