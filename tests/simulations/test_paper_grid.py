"""The simulation grid: its design, its numbers, resuming, and Ray."""

import csv
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats

import fedcd
from fedcd.deployment.engines.environment import QUIET, private_home, quiet_environment
from fedcd.deployment.engines.supervisor import supervised
from simulations.experiment import Experiment
from simulations.federation import Federation
from simulations.metrics import compare
from simulations.studies import grid as command
from simulations.studies.cell import run_cell
from simulations.studies.design import PRESETS, Cell, Design, Learner, Run, Scores
from simulations.studies.grid_figure import grid_figure
from simulations.studies.summary import summary_csv, verdicts
from simulations.studies.tasks import driver_environment, on_ray

SMALL = {"preset": "quick", "network": ["asia"], "ratio": [2.0], "mixture": ["LS"], "seeds": 2}
FLAGS = ["--preset=quick", "--network=asia", "--ratio=2", "--mixture=LS", "--seeds=2"]


def load_runs(out):
    return Experiment(out / "runs.csv", Run, Scores).runs


def test_the_default_is_the_papers_grid():
    paper = PRESETS["paper"]
    assert len(set(paper.cells())) == 4 * 6 * 3 * paper.seeds
    assert len(set(paper.learners())) == 5 * 2 * (4 + 2)
    assert set(paper.networks) == {"alarm", "insurance", "hailfinder", "win95pts"}
    assert paper.ratios == (0.1, 0.2, 0.5, 1, 2, 5)


def test_a_cell_scores_what_learn_finds_on_the_same_rows():
    federation = Federation("alarm", 0.5, "MNAR", 3)
    frames, whole = federation.frames(), Federation("alarm", 0.5, "none", 3).frames()
    pooled, complete = (pd.concat(each.values(), ignore_index=True) for each in (frames, whole))
    assert pooled.isna().any().any()
    assert pooled.fillna(complete).equals(complete)
    inputs = {
        Learner("fed-hc-ipw", "hqc", "GW"): (frames, "GW"),
        Learner("fed-hc-aipw", "bic", "LS"): (frames, "LS"),
        Learner("fed-hc-aipw", "bic", "pooled"): (pooled, "LS"),
        Learner("fed-hc-ipw", "bic", "complete"): (complete, "LS"),
    }
    found = run_cell(Cell("alarm", "MNAR", 0.5, 3), list(inputs))
    for scores, ((strategy, score, _), (sites, mixture)) in zip(found, inputs.items(), strict=True):
        result = fedcd.learn(sites, strategy=strategy, score=score, mixture=mixture, progress=False)
        expected = compare([(e.source, e.target) for e in result.edges], federation.true_edges)
        assert (scores.rows, scores.shd) == (len(pooled), expected.shd)
        comparing_sites = 2 * (sites is frames)  # The study of the paper has no need of it.
        assert scores.rounds + comparing_sites == result.rounds
        assert scores.f1 == pytest.approx(expected.f1, abs=1e-6)


def test_intervals_are_over_seeds_and_gains_are_paired():
    design = Design(("alarm",), ("MAR",), (1.0, 2.0), 4, ("fed-hc-ipw",), ("bic",), ("LS",))
    pooled, gain = np.array([0.2, 0.8, 0.4, 0.6]), np.array([0.01, 0.02, 0.03, 0.02])
    f1 = {"pooled": pooled, "LS": pooled + gain, "complete": pooled}
    runs = {
        Run(*cell, *learner): Scores(1, 1, 0, 0, f1[learner.method][cell.seed], 0, 1)
        for cell in design.cells()
        for learner in design.learners()
    }
    row = next(csv.DictReader(summary_csv(runs, design).decode().splitlines()))
    assert [float(row[key]) for key in ("f1_low", "f1_high", "gain_low", "gain_high")] == (
        pytest.approx(
            [
                *stats.ttest_1samp(f1["LS"], 0).confidence_interval(),
                *stats.ttest_rel(f1["LS"], pooled).confidence_interval(),
            ],
            abs=1e-4,
        )
    )
    assert (
        verdicts(runs, design) == "LS is better than pooling in 2 of 2 scenarios, and worse in 0."
    )
    line, _, (bars,) = grid_figure(runs, design).axes[0].containers[0]
    assert list(line.get_ydata()) == pytest.approx([0.52, 0.52])
    ends = [float(row["f1_low"]), float(row["f1_high"])]
    assert bars.get_segments()[0][:, 1] == pytest.approx(ends, abs=1e-4)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    command.grid(out, engine="local", **SMALL)
    return out


def test_an_interrupted_grid_resumes_to_the_same_files(finished, tmp_path, monkeypatch):
    cells = []

    def interrupted_once(cell, learners):
        cells.append(cell)
        if len(cells) == 3:
            raise KeyboardInterrupt
        return run_cell(cell, learners)

    monkeypatch.setattr(command, "run_cell", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        command.grid(tmp_path, engine="local", **SMALL)
    assert len(load_runs(tmp_path)) == 2 * 3
    command.grid(tmp_path, engine="local", **SMALL)
    assert (len(cells), len(set(cells))) == (7, 6)
    for name in ("runs.csv", "summary.csv", "figure3.png"):
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()


def test_another_grid_adds_to_the_table_and_reports_only_its_own_runs(finished, tmp_path):
    shutil.copy(finished / "runs.csv", tmp_path)
    command.grid(tmp_path, engine="local", **SMALL | {"mixture": ["gs"], "seeds": 1})
    assert len(load_runs(tmp_path)) == 6 * 3 + 3
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert set(summary["method"]) == {"GS", "pooled", "complete"}
    assert summary["f1_low"].isna().all()


@pytest.mark.parametrize(("old", "new"), [("network,", "net,"), ("2.0", "two"), ("LS,", "")])
def test_a_foreign_table_is_left_alone(finished, tmp_path, old, new):
    text = (finished / "runs.csv").read_text().replace(old, new)
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(fedcd.InputError, match="not a table"):
        command.grid(tmp_path, engine="local", **SMALL)
    assert (tmp_path / "runs.csv").read_text() == text


def test_runs_of_another_version_are_not_mixed_in(finished, tmp_path):
    text = (finished / "runs.csv").read_text().replace(f",{fedcd.__version__}\n", ",0.0.1\n")
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(fedcd.InputError, match="must not mix"):
        load_runs(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": ["alarn"]}, "Did you mean 'alarm'"),
        ({"ratio": [float("nan")]}, "--ratio"),
        ({"strategy": ["lim"]}, "Unknown strategy"),
        ({"address": "auto"}, "HOST:PORT"),
        ({"address": "auto", "engine": "local"}, "Leave it out"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(fedcd.InputError, match=message):
        command.grid(tmp_path, **SMALL | options)


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(fedcd.InputError, match="Nothing answers"):
            command.grid(tmp_path, address=f"127.0.0.1:{ours.getsockname()[1]}", **SMALL)


def test_a_cluster_in_the_environment_is_not_joined_unasked(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "from the shell")
    assert QUIET.items() <= driver_environment(tmp_path, None).items()


def descendants():
    return [p for p in psutil.Process().children(recursive=True) if p.status() != "zombie"]


@pytest.mark.ray
def test_ray_gives_the_same_table_and_leaves_no_process(finished, tmp_path):
    before = descendants()
    command.grid(tmp_path, **SMALL)
    assert (tmp_path / "runs.csv").read_bytes() == (finished / "runs.csv").read_bytes()
    assert descendants() == before


HEAD = """
import pathlib, sys, time, ray
address = ray.init("local", num_cpus=1, include_dashboard=False).address_info["gcs_address"]
pathlib.Path(sys.argv[1] + ".draft").write_text(address)
pathlib.Path(sys.argv[1] + ".draft").rename(sys.argv[1])
time.sleep(600)
"""


@pytest.mark.ray
@pytest.mark.slow
def test_a_named_cluster_runs_the_tasks_and_stays_up(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with private_home() as home:
        named, head = home / "address", [sys.executable, "-c", HEAD, str(home / "address")]
        with supervised(head, quiet_environment(home), home / "log") as cluster:
            while not named.exists():
                assert cluster.poll() is None
                time.sleep(0.2)
            flags = [*FLAGS, f"--out={tmp_path}", f"--address={named.read_text()}"]
            subprocess.run([sys.executable, "-m", command.__name__, *flags], check=True)
            assert (tmp_path / "runs.csv").read_bytes() == (finished / "runs.csv").read_bytes()
            assert list(home.glob("ray/session_latest/logs/python-core-driver-02*"))

            broken = [(Cell("nowhere", "MAR", 1.0, 0), [Learner("fed-hc-ipw", "bic", "LS")])]
            with pytest.raises(fedcd.FedcdError, match=r"(?s)Ray stopped.*Unknown network"):
                list(on_ray(broken, named.read_text()))
            assert cluster.poll() is None
