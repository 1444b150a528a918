"""A SuperLink, its proxy and SuperNodes as real processes on loopback, started from a kit."""

import contextlib
import json
import shutil
import ssl
import stat
import subprocess
import sys
import time

import httpx
import psutil
import pytest
from support import ROOT, SCRIPTS, cli, clinics, learn, write_csvs

from fedcd import FedcdError, InputError, Result
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.kit import write_kit
from fedcd.deployment.rehearsal import PROXY, SUPERLINK, has_nginx, rehearsal
from fedcd.engines.environment import private_home
from fedcd.engines.flower import Control, write_app
from fedcd.site.config import SiteConfig
from fedcd.site.policy import Policy

deployment, slow = pytest.mark.deployment, pytest.mark.slow


def test_a_kit_gives_each_site_a_policy_and_no_secret(tmp_path):
    done = cli(
        "kit", "kit", "--host", "link.example.org", "--site", "a", "--site", "b", cwd=tmp_path
    )
    assert done.returncode == 0
    site = tmp_path / "kit/sites/a"
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in site.iterdir())
    assert SiteConfig.load(site / "site.toml").policy == Policy()
    assert "--superlink link.example.org:9443" in (site / "start-node.sh").read_text()
    subprocess.run([site / "make-key.sh"], env={"PATH": f"{SCRIPTS}:/usr/bin:/bin"}, check=True)
    for secret in (site / "node.key", tmp_path / "kit/coordinator/server.key"):
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    with pytest.raises(InputError, match="exists"):
        make_node_key(site)
    with pytest.raises(InputError, match="exists"):
        write_kit(tmp_path / "kit", "localhost", ["a"], 1, 2)
    done = cli("submit", "kit", "--out", "out", cwd=tmp_path)
    assert (done.returncode, "Sites a, b: not registered" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("host", "site"), [("a; b", "a"), ("host:1", "a"), ("host", "../a"), ("host", "$(a)")]
)
def test_a_kit_takes_only_plain_words(tmp_path, host, site):
    with pytest.raises(InputError):
        write_kit(tmp_path / "kit", host, [site], 1, 2)
    assert not any(tmp_path.iterdir())


def test_a_rehearsal_leaves_a_real_runs_checkpoint_alone(tmp_path):
    stored = shutil.copytree(ROOT / "tests/formats/1/checkpoint", tmp_path / "out/checkpoint")
    done = cli("rehearse", *write_csvs(tmp_path, clinics()), "--out", tmp_path / "out")
    assert (done.returncode, "unfinished run" in done.stderr) == (2, True)
    assert (stored / "checkpoint.json").exists()


@deployment
def test_the_heart_hospitals_over_tls_give_the_local_graph(tmp_path, heart_files, heart_study):
    done = cli("rehearse", *heart_files.values(), "--study", heart_study, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    deployed, local = Result.load(tmp_path), learn(heart_files, study=heart_study)
    assert (deployed.edges, deployed.rounds) == (local.edges, local.rounds + 1)
    assert (deployed.settings["engine"], deployed.settings["masked"]) == ("superlink", True)
    assert not (tmp_path / "checkpoint").exists()
    for site in deployed.sites:
        lines = (tmp_path / "audit" / f"{site}.jsonl").read_text().splitlines()
        assert {json.loads(line)["released"] for line in lines} == {"description", "masked sums"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return {file.stem: file for file in write_csvs(tmp_path_factory.mktemp("sites"), clinics())}


@pytest.fixture(scope="module")
def stage(files):
    with rehearsal(files, {}, print) as running:
        yield running


def submit(stage, out, *flags):
    command = [sys.executable, "-m", "fedcd", "submit", stage.kit.folder, "--out", out, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(run):
    with run:
        return run.stderr.read(), run.wait()


@deployment
@pytest.mark.skipif(not has_nginx(), reason="nginx is not installed")
def test_the_proxy_refuses_everything_but_the_nodes_routes(stage):
    trust = ssl.create_default_context(cafile=stage.kit.coordinator / "ca.crt")
    with httpx.Client(
        base_url=f"https://127.0.0.1:{stage.port}", verify=trust, trust_env=False
    ) as client:
        for path in (
            "control/start-run",
            "fleet/register-node",
            "fleet/%2e%2e/control/start-run",
            "runtime/x",
        ):
            assert client.post(f"/v1/{path}").status_code == 403
        passed_on = client.post("/v1/fleet/pull-messages")
        assert passed_on.status_code < 500
        assert "nginx" not in passed_on.text
    with private_home() as home:
        through_proxy = Control(
            home, {**stage.kit.connection, "address": f"127.0.0.1:{stage.port}"}
        )
        with pytest.raises(FedcdError, match="`flwr run` failed"):
            through_proxy.submit(write_app(home / "app"), {})
        assert Control(home, stage.kit.connection).ask("ls")["runs"] == []
    assert stage.processes[PROXY].poll() is None


@deployment
def test_an_unregistered_node_is_refused(stage, tmp_path):
    for name in ("ca.crt", "site.toml", "start-node.sh"):
        shutil.copy(stage.kit.site("site0") / name, tmp_path)
    make_node_key(tmp_path)
    stage.start("stranger", tmp_path / "start-node.sh", *stage.node_options())
    stage.processes["stranger"].wait(120)
    assert "Failed to activate SuperNode" in stage.log("stranger").read_text()
    with private_home() as home:
        assert len(Control(home, stage.kit.connection).ask("supernode", "ls")["nodes"]) == 3


@deployment
@slow
def test_a_marker_in_a_bad_cell_reaches_no_message_or_server_log(stage, files, tmp_path):
    original, marker = files["site1"].read_text(), "QZ-MARKER-71"
    (tmp_path / "s.toml").write_text("variables.sex.levels = ['female', 'male']")
    files["site1"].write_text(original.replace("female", marker, 5))
    try:
        log, status = finish(submit(stage, tmp_path / "out", "--study", tmp_path / "s.toml"))
    finally:
        files["site1"].write_text(original)
    assert (status, "Site site1: site1.csv, column 'sex'" in log, marker in log) == (2, True, False)
    # The SuperLink's database holds the run's log, and the audit log all text that a site sent.
    kept = [*stage.kit.coordinator.rglob("*"), stage.log(SUPERLINK), *tmp_path.rglob("*")]
    content = b"".join(path.read_bytes() for path in kept if path.is_file())
    assert b"column 'sex'" in content
    assert marker.encode() not in content + (stage.kit.site("site1") / "audit.jsonl").read_bytes()


def restart_node(stage, site):
    """Flower turns a killed node away until its last heartbeat has expired."""
    for _ in range(10):
        stage.start_node(site)
        with contextlib.suppress(subprocess.TimeoutExpired):
            stage.processes[site].wait(25)
            stage.kill(site)
            continue
        return


def kill_server_app(stage):
    for process in psutil.Process(stage.processes[SUPERLINK].pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if any(word.endswith("flwr-serverapp") for word in process.cmdline()):
                process.kill()


@deployment
@slow
@pytest.mark.parametrize("victim", ["site2", "ServerApp", SUPERLINK])
def test_a_run_resumes_after_a_kill(stage, files, tmp_path, victim):
    run = submit(stage, tmp_path)
    assert any(line.startswith("Round 5") for line in run.stderr)
    kill_server_app(stage) if victim == "ServerApp" else stage.kill(victim)
    log, status = finish(run)
    assert (status, "--resume" in log) == (1, True), log
    assert not (tmp_path / "result.json").exists()
    if victim == SUPERLINK:
        stage.start_superlink()
        time.sleep(5)
    elif victim == "site2":
        assert "Site site2: lost" in log
        restart_node(stage, victim)

    assert finish(submit(stage, tmp_path))[1] == 2
    log, status = finish(submit(stage, tmp_path, "--resume", "--score", "aic"))
    assert (status, "other settings" in log) == (2, True)
    log, status = finish(submit(stage, tmp_path, "--resume"))
    assert status == 0, log
    assert log.count("taken from the checkpoint") >= 3
    assert Result.load(tmp_path).edges == learn(files).edges
