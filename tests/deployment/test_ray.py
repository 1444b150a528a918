"""Real Flower simulations on Ray."""

import os
import re
import shutil
import signal
import subprocess
import time
import tomllib

import psutil
import pytest
from support import ROOT, SCRIPTS, cli, clinic, learn, marked_processes, pairs, write_csvs

from fedcd import Result
from fedcd.deployment.engines.run_config import DEFAULTS
from simulations.federation import RUN_CONFIG, Federation
from simulations.metrics import compare

SIMULATION = [str(SCRIPTS / "flower-simulation"), "--app", str(ROOT), "--num-supernodes", "5"]


def test_pyproject_declares_every_run_config_key_and_the_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["tool"]["flwr"]["app"]["config"] == DEFAULTS | RUN_CONFIG
    assert cli("--version").stdout == f"fedcd {project['project']['version']}\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--run-config", 'mixtrue="GW"'], "Did you mean 'mixture'"),
        (["--run-config", "mixture=GW"], "invalid format"),
        (["--run-config", 'network="alram"'], "Did you mean 'alarm'"),
        (["--backend-config", "{"], "takes JSON"),
    ],
)
def test_bad_flags_are_refused_before_anything_starts(flags, message):
    done = subprocess.run([*SIMULATION, *flags], capture_output=True, text=True)
    assert (done.returncode, message in done.stderr, "Starting" in done.stderr) == (2, True, False)


@pytest.mark.ray
def test_the_simulation_gives_the_local_graph_and_stays_on_loopback(tmp_path):
    trace, traced = tmp_path / "trace", []
    if shutil.which("strace") and not subprocess.run(["strace", "-o", trace, "true"]).returncode:
        traced = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect", "-o", trace]
    config = 'strategy="fed-hc-ipw" mixture="GW" seed=4 out="out" masking="on"'
    done = subprocess.run(
        [*traced, *SIMULATION, "--run-config", config],
        cwd=tmp_path,
        env={**os.environ, "FEDCD_TEST_MARK": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert not marked_processes(str(tmp_path))
    federation = Federation(seed=4)
    local = learn(federation.frames(), strategy="fed-hc-ipw", mixture="GW")
    assert Result.load(tmp_path / "out").edges == local.edges
    assert str(compare(pairs(local), federation.true_edges)) in done.stdout
    if traced:
        reached = set(
            re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', trace.read_text())
        )
        assert reached
        assert reached <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.ray
def test_the_ray_engine_gives_the_local_graph_from_files_and_frames(heart_files, heart_study):
    import pandas as pd

    columns = tomllib.loads(heart_study.read_text())["file"]["columns"]
    sites = {**heart_files, "va": pd.read_csv(heart_files["va"], names=columns, na_values="?")}
    on_ray, local = (learn(sites, study=heart_study, engine=engine) for engine in ("ray", "local"))
    assert (on_ray.edges, on_ray.rounds, on_ray.sites) == (local.edges, local.rounds, local.sites)
    assert on_ray.settings["engine"] == "ray"


@pytest.mark.ray
def test_a_sites_bad_input_becomes_the_exit_status(tmp_path):
    files = write_csvs(tmp_path, {"good": clinic(0), "bad": clinic(1).replace("male", "QZ")})
    (tmp_path / "s.toml").write_text("variables.sex.levels = ['female', 'male']")
    done = cli("learn", *files, "--study", "s.toml", "--engine", "ray", "--out", "o", cwd=tmp_path)
    assert done.returncode == 2
    assert "Site bad: bad.csv, column 'sex'" in done.stderr
    assert "QZ" not in done.stderr


@pytest.mark.ray
@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_no_process_outlives_an_interrupted_simulation(tmp_path, number):
    with subprocess.Popen(
        [*SIMULATION, "--run-config", 'network="win95pts" score="aic"'],
        env={**os.environ, "FEDCD_TEST_MARK": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        assert any(line.startswith("Round 2") for line in run.stderr)
        started = marked_processes(str(tmp_path))
        assert any("raylet" in process.name() for process in started)
        (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
        assert run.wait(60) == (130 if number == signal.SIGINT else -9)
    deadline = time.monotonic() + (30 if number == signal.SIGKILL else 0)
    while (alive := [p for p in started if is_alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not alive


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
