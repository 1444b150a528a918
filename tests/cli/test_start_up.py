"""What a user waits for, and what they see when the machine runs short."""

import os
import subprocess
import sys
import time

from fedcd.core import progress

ROWS = "a,b\n" + "1,x\n2,y\n" * 20
LEARN = "import sys, fedcd; fedcd.learn(sys.argv[1], out=sys.argv[2], overwrite=True); print(*sys.modules)"


def test_a_local_run_imports_no_heavy_library_that_it_does_not_use(tmp_path):
    (tmp_path / "a.csv").write_text(ROWS)
    command = [sys.executable, "-c", LEARN, tmp_path / "a.csv", tmp_path / "out"]
    loaded = subprocess.check_output(command, text=True).split()
    assert not {"flwr", "ray", "pandas", "matplotlib", "numba"}.intersection(loaded)


WORKERS = """
import sys, numpy as np
from fedcd.core.likelihood import gains_kernel, likelihood_gains
from fedcd.core.native_workers import make_ready
make_ready([], print, later=[gains_kernel])
gain = likelihood_gains(np.array([2.0, 0, 0, 2]), np.array([[2, 1, 2]]))[0][0]
print(round(gain / np.log(2), 9), "numba" in sys.modules)
"""


def test_workers_compile_in_the_background_and_say_so_once(tmp_path):
    environment = os.environ | {"FEDCD_CACHE": str(tmp_path / "new")}
    first, second = (
        subprocess.check_output([sys.executable, "-c", WORKERS], env=environment, text=True)
        for _ in range(2)
    )
    assert first == "Compiling 1 numeric kernel, once for this machine\n4.0 False\n"
    assert second == "4.0 False\n"


def test_a_long_step_is_repeated(monkeypatch):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.01)
    lines = []
    with progress.never_silent(lines.append, "Starting") as say:
        say("Round 1")
        while not lines[-1].startswith("  Round 1 ("):
            time.sleep(0.01)
    assert lines[-1].endswith(" s so far)")
