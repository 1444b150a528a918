"""What a user waits for, and what they see when the machine runs short."""

import os
import re
import resource
import subprocess
import sys
import time

import pytest

import fedcd
from fedcd.cli.main import main
from fedcd.deployment import progress

ROWS = "a,b\n" + "1,x\n2,y\n" * 20
LEARN = "import sys, fedcd; fedcd.learn(sys.argv[1], out=sys.argv[2]); print(*sys.modules)"


def test_a_local_run_imports_no_heavy_library_that_it_does_not_use(tmp_path):
    (tmp_path / "a.csv").write_text(ROWS)
    fedcd.learn(tmp_path / "a.csv", progress=False)  # Any kernel is compiled by now.
    command = [sys.executable, "-c", LEARN, tmp_path / "a.csv", tmp_path / "out"]
    loaded = subprocess.check_output(command, text=True).split()
    assert not {"flwr", "ray", "pandas", "matplotlib", "numba"}.intersection(loaded)


WORKERS = """
import sys, numpy as np
from fedcd.sums.tables.likelihood import gains_kernel, likelihood_gains
from fedcd.sums.compiler.workers import make_ready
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


@pytest.fixture
def limit_files():
    """Make the system refuse to write more than so many bytes to a file, as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_noticed_first_and_costs_no_finished_result(
    tmp_path, monkeypatch, capsys, limit_files
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "a.csv").write_text(ROWS)
    result = fedcd.learn(tmp_path / "a.csv", progress=False)
    limit_files(len(result.to_json().encode()))
    with pytest.raises(fedcd.InputError, match="no room for a result"):
        fedcd.learn(tmp_path / "a.csv", out=tmp_path / "out")
    with pytest.raises(fedcd.FedcdError, match="It is not lost") as raised:
        result.save(tmp_path / "out")
    limit_files(None)
    assert "Round" not in capsys.readouterr().err
    kept = re.search(r"is in (\S+)\. ", str(raised.value))[1]
    assert fedcd.Result.load(kept).edges == result.edges


@pytest.mark.parametrize("place", ["data.reading.parsing._parse", "report.picture.arrange"])
def test_running_out_of_memory_gives_one_line(tmp_path, monkeypatch, capsys, caplog, place):
    (tmp_path / "a.csv").write_text(ROWS)
    monkeypatch.setattr(f"fedcd.{place}", lambda *_: bytes(2**60))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.argv", ["fedcd", "learn", f"{tmp_path}/a.csv", f"--out={tmp_path}"])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert "not enough memory. Close" in capsys.readouterr().err.splitlines()[-1]
    assert not caplog.text
