"""A SuperLink, its proxy and the sites' nodes as real processes on loopback, from a kit."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
import tomllib
from datetime import UTC, datetime, timedelta

import httpx
import pandas as pd
import psutil
import pytest
from support import ROOT, cli, clinics, learn, marked_processes, write_csvs
from test_kit_commands import here

from fedcd import FedcdError, InputError, Result
from fedcd.deployment import coordinator
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.engines.environment import private_home
from fedcd.deployment.engines.flower import Control, free_port, write_app
from fedcd.deployment.engines.flower_internals import ControlApi, LinkError
from fedcd.deployment.kit import Kit
from fedcd.deployment.node import open_node
from fedcd.deployment.rehearsal import PROXY, SUPERLINK, rehearsal
from fedcd.site.config import SiteConfig

deployment, slow = pytest.mark.deployment, pytest.mark.slow
DEFAULT_POLICY = ROOT / "tests/formats/1/site.toml"


@deployment
def test_the_heart_hospitals_over_tls_give_the_local_graph(tmp_path, heart_files, heart_study):
    done = cli("rehearse", *heart_files.values(), "--study", heart_study, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    named = {file.stem: file for file in heart_files.values()}
    deployed, local = Result.load(tmp_path), learn(named, study=heart_study, policy=DEFAULT_POLICY)
    assert (deployed.edges, deployed.rounds) == (local.edges, local.rounds)
    assert (deployed.settings["engine"], deployed.settings["masked"]) == ("superlink", True)
    assert not (tmp_path / "checkpoint").exists()
    for site in deployed.sites:
        lines = (tmp_path / "audit" / f"{site}.jsonl").read_text().splitlines()
        assert {json.loads(line)["released"] for line in lines} == {"description", "masked sums"}
        assert all(json.loads(line)["peers_pinned"] for line in lines)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return {file.stem: file for file in write_csvs(tmp_path_factory.mktemp("sites"), clinics())}


@pytest.fixture(scope="module")
def stage(files):
    with rehearsal(files, {}, print) as running:
        yield running


@pytest.fixture(scope="module")
def em_edges(files):
    return learn(files, strategy="fed-em", policy=DEFAULT_POLICY).edges


def submit(stage, out, *flags, **options):
    command = [sys.executable, "-m", "fedcd", "submit", stage.kit.folder, "--out", out, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def reach(run, round_number):
    assert any(
        line.startswith(f"Round {round_number}:") and "checkpoint" not in line
        for line in run.stderr
    )


def finish(run):
    with run:
        return run.stderr.read(), run.wait()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def processes_of(stage, name):
    return psutil.Process(stage.processes[name].pid).children(recursive=True)


def server_apps(stage):
    found = []
    for process in processes_of(stage, SUPERLINK):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] * any(word.endswith("flwr-serverapp") for word in process.cmdline())
    return found


@deployment
def test_the_proxy_refuses_everything_but_the_nodes_routes(stage):
    assert PROXY in stage.processes, "nginx is not installed"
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
        through_proxy = {**stage.kit.connection, "address": f"127.0.0.1:{stage.port}"}
        with pytest.raises(FedcdError, match="`flwr run` failed"):
            Control(home, through_proxy).run(write_app(home / "app"), {}, print)


@deployment
def test_a_site_joins_and_leaves_with_no_new_kit(stage):
    kit, peers = stage.kit, stage.kit.coordinator / "peers.toml"
    link = ControlApi(kit.connection["address"], kit.coordinator / "ca.crt", 60)
    nodes, pinned = link.node_ids(), peers.read_text()
    assert here("register", kit.folder, "east", "--add").exit_code == 0
    try:
        assert here("register", kit.folder, "east", make_node_key(kit.site("east"))).exit_code == 0
        assert set(tomllib.loads(peers.read_text())["sites"]) == {*kit.sites, "east"}
        assert len(link.node_ids() - nodes) == 1
    finally:
        done = here("register", kit.folder, "east", "--remove")
    assert (done.exit_code, f"Now send {peers}" in done.output) == (0, True)
    assert (Kit.open(kit.folder), link.node_ids(), peers.read_text()) == (kit, nodes, pinned)
    assert coordinator.restore(kit) == list(kit.sites) and not kit.public_key("east").exists()
    assert isinstance(here("register", kit.folder, "east", "--remove").exception, InputError)


@contextlib.contextmanager
def running_here(node):
    thread = threading.Thread(target=node.run)
    thread.start()
    try:
        yield node
    finally:
        node.stop()
        thread.join()


@deployment
def test_a_node_says_why_it_is_turned_away(stage, files, tmp_path, caplog, monkeypatch):
    for name in ("ca.crt", "site.toml"):
        shutil.copy(stage.kit.site("site0") / name, tmp_path)
    make_node_key(tmp_path)
    with running_here(open_node(tmp_path / "site.toml", None)) as stranger:
        assert eventually(lambda: "has not registered its key" in caplog.text)

    ahead = datetime.now(UTC) + timedelta(seconds=90)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: ahead)
    monkeypatch.setattr("time.time", ahead.timestamp)
    with pytest.raises(LinkError, match=r"clock is about \d\d seconds ahead of the coordinator's"):
        stranger._fleet.activate()


@deployment
def test_a_node_opens_no_port_and_runs_only_once(stage):
    assert eventually(lambda: "Connected" in stage.log("site0").read_text())
    (node,) = processes_of(stage, "site0")
    assert {each.status for each in node.net_connections()} == {psutil.CONN_ESTABLISHED}
    with pytest.raises(InputError, match="already running"):
        open_node(stage.kit.site("site0") / "site.toml", None).run()


@deployment
def test_a_marker_in_a_bad_cell_reaches_no_message_or_server_log(stage, files, tmp_path):
    original, marker = files["site1"].read_text(), "QZ-MARKER-71"
    (tmp_path / "s.toml").write_text("variables.sex.levels = ['female', 'male']")
    for site in files:
        SiteConfig.load(stage.kit.site(site) / "site.toml").approve(tmp_path / "s.toml")
    files["site1"].write_text(original.replace("female", marker, 5))
    try:
        log, status = finish(submit(stage, tmp_path / "out", "--study", tmp_path / "s.toml"))
    finally:
        files["site1"].write_text(original)
    assert (status, "Site site1: site1.csv, column 'sex'" in log, marker in log) == (2, True, False)
    # The audit log holds all the text that a site sent.
    sent = (stage.kit.site("site1") / "audit.jsonl").read_bytes()
    kept = [*stage.kit.coordinator.rglob("*"), stage.log(SUPERLINK), *tmp_path.rglob("*")]
    content = b"".join(path.read_bytes() for path in kept if path.is_file())
    assert b"column 'sex'" in sent and marker.encode() not in content + sent
    assert eventually(lambda: "copy of the rows are gone" in stage.log("site1").read_text())


@deployment
def test_one_run_outlasts_ctrl_c_a_killed_superlink_and_a_failing_node(
    stage, tmp_path, em_edges, monkeypatch, caplog
):
    flags = ("--strategy", "fed-em")
    marked = {**os.environ, "FEDCD_TEST_MARK": str(tmp_path)}
    run = submit(
        stage,
        tmp_path,
        *flags,
        env=marked,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    reach(run, 4)
    os.killpg(run.pid, signal.SIGINT)
    log, status = finish(run)
    assert (status, "Add --resume" in log) == (130, True), log
    assert not marked_processes(str(tmp_path)) and eventually(lambda: not server_apps(stage), 10)
    assert finish(submit(stage, tmp_path, *flags))[1] == 2

    run = submit(stage, tmp_path, *flags, "--resume")
    assert any("tables of completed rows" in line for line in run.stderr)
    stage.kill(SUPERLINK)
    log, status = finish(run)
    assert (status, "Add --resume" in log) == (1, True), log
    assert not (tmp_path / "result.json").exists()
    stage.start_superlink()

    run = submit(stage, tmp_path, *flags, "--resume", "--run-config", "patience=90")
    assert any("tables of completed rows" in line for line in run.stderr)
    stage.kill("site2")
    # Its successor has a web proxy that is down. It loses the reply that holds its third message,
    # and gets HTTP 500 for every fifth call of the other kinds.
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    send, calls, paths = httpx.HTTPTransport.handle_request, itertools.count(), set()
    messages = itertools.count(1)

    def flaky(transport, request):
        paths.add(request.url.path)
        if request.url.path == "/v1/fleet/pull-messages":
            response = send(transport, request)
            if response.is_success and response.read() and next(messages) == 3:
                raise httpx.ReadError("The connection was reset.")
            return response
        return httpx.Response(500) if next(calls) % 5 == 4 else send(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", flaky)
    with running_here(open_node(stage.kit.site("site2") / "site.toml", None)):
        log, status = finish(run)
    stage.start_node("site2")
    assert (status, log.count("Trying again, with new keys")) == (0, 2), log
    assert "A reply of the SuperLink was lost" in caplog.text and "no answer in" not in log
    assert Result.load(tmp_path).edges == em_edges
    assert "/v1/fleet/pull-object" in paths and "/v1/fleet/get-fab" not in paths


@deployment
def test_flowers_own_node_gives_the_same_graph_from_a_split_file(files, tmp_path):
    pd.read_csv(files["site0"]).assign(centre="north").to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "site.toml").write_text("[policy]\nvariables = ['stage', 'outcome']")
    study = tmp_path / "study.toml"
    study.write_text(
        "variables.stage.levels = [1, 2, 3]\nvariables.outcome.levels = ['alive', 'dead']\n"
        "variables.centre.levels = ['north']"
    )
    flags = ("--study", study, "--mixture", "GS", "--out", tmp_path / "out")
    proxied = {**os.environ, "http_proxy": f"http://127.0.0.1:{free_port()}"}
    flags += ("--site-column", "centre", "--site-file", tmp_path / "site.toml")
    done = cli("rehearse", tmp_path / "all.csv", "--node", "flower", *flags, env=proxied)
    assert done.returncode == 0, done.stderr
    allowed = pd.read_csv(files["site0"])[["stage", "outcome"]]
    local, deployed = learn({"north": allowed}, mixture="GS"), Result.load(tmp_path / "out")
    assert local.edges and (deployed.edges, list(deployed.sites)) == (local.edges, ["north"])


@deployment
@slow
@pytest.mark.parametrize("round_number", [1, 2, 3, 9])
@pytest.mark.parametrize("victim", ["site2", PROXY, SUPERLINK, "ServerApp", "submit"])
def test_any_process_can_be_killed_at_any_round(stage, tmp_path, em_edges, victim, round_number):
    run = submit(stage, tmp_path, "--strategy", "fed-em")
    reach(run, round_number)
    if victim in ("ServerApp", "submit"):
        (run if victim == "submit" else server_apps(stage)[0]).kill()
    else:
        stage.kill(victim)
        restart = {PROXY: stage.start_proxy, SUPERLINK: stage.start_superlink}
        restart.get(victim, lambda: stage.start_node(victim))()
    log, status = finish(run)
    if victim == "submit":
        assert eventually((tmp_path / "result.json").exists) and eventually(
            lambda: not server_apps(stage)
        )
    elif victim in (SUPERLINK, "ServerApp"):
        assert status == 1, log
        resume = ["--resume"] * ("--resume" in log)
        log, status = finish(submit(stage, tmp_path, "--strategy", "fed-em", *resume))
    assert victim == "submit" or status == 0, log
    assert Result.load(tmp_path).edges == em_edges
