"""A site's folder and its node, with no SuperLink."""

import os
import socket
import subprocess
import sys
import threading
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from flwr.app import RecordDict
from flwr.client import NumPyClient
from support import ROOT, clinic
from typer.testing import CliRunner

from fedcd import InputError
from fedcd.cli.main import app
from fedcd.deployment.client_app import COMPACT, answer_records, compact_records, read_packet
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.engines.flower_internals import LinkError
from fedcd.deployment.kit import write_kit
from fedcd.deployment.node import open_node
from fedcd.site.config import SiteConfig
from fedcd.site.peers import PeersFile
from fedcd.site.policy import study_digest
from fedcd.study.study_file import load_study
from fedcd.study.toml_files import load_toml


@pytest.fixture
def folder(tmp_path):
    kit, _ = write_kit(tmp_path / "kit", "link.invalid", ["a"], 9443, 9093)
    clinic(0).to_csv(kit.site("a") / "data.csv", index=False)
    make_node_key(kit.site("a"))
    return kit.site("a")


def test_a_kit_carries_the_study_and_service_files(tmp_path, heart_study):
    kit, _ = write_kit(tmp_path / "kit", "link.invalid", ["a"], 9443, 9093, heart_study)
    site, study = kit.site("a"), load_study(heart_study)
    assert (site / "study.toml").read_bytes() == kit.study.read_bytes() == heart_study.read_bytes()
    own = SiteConfig.load(site / "site.toml")
    assert (own.superlink, own.file.columns) == ("link.invalid:9443", study.file.columns)
    assert own.policy_in_force().studies == (study_digest(study),)
    assert "fedcd node" in (site / "fedcd-node.service").read_text()
    assert ET.parse(site / "fedcd-node.xml").findtext(".//{*}Arguments").startswith("node ")


@pytest.mark.parametrize(
    ("value", "study", "advice"),
    [
        (0, "", "otherwise its `levels`"),
        (0, "levels = [0, 1, 2]", None),
        ("yes", "levels = ['no', 'yes']", "otherwise `sites_differ = true`"),
        ("yes", "levels = ['no', 'yes']\nsites_differ = true", None),
    ],
)
def test_check_asks_for_no_levels_that_the_study_declares(tmp_path, value, study, advice):
    file, study_file = tmp_path / "a.csv", tmp_path / "study.toml"
    clinic(0).assign(scan=pd.Series([value] * 40, dtype=object)).to_csv(file, index=False)
    study_file.write_text(f"[variables.scan]\n{study}")
    said = CliRunner().invoke(app, ["check", str(file), "--study", str(study_file)]).output
    assert (advice or "No problem found") in said


def test_the_first_peers_file_opens():
    assert list(load_toml(PeersFile, ROOT / "tests/formats/1/peers.toml", 1).sites) == ["north"]


@pytest.mark.parametrize(
    ("lost", "remedy"),
    [("node.key", "fedcd keygen"), ("data.csv", "`data`"), ("ca.crt", "the kit")],
)
def test_a_folder_that_lacks_a_file_is_refused_with_the_remedy(folder, lost, remedy):
    (folder / lost).unlink()
    with pytest.raises(InputError, match=f"{lost}.*{remedy}"):
        open_node(folder / "site.toml", None)


def test_a_site_file_of_the_first_release_needs_only_the_address(folder):
    (folder / "site.toml").write_bytes((ROOT / "tests/formats/1/site.toml").read_bytes())
    with pytest.raises(InputError, match="--superlink"):
        open_node(folder / "site.toml", None)
    open_node(folder / "site.toml", "link.invalid:9443")
    assert SiteConfig.load(folder / "site.toml").load_peers().pinned == {}


def test_a_node_goes_out_through_the_hospitals_proxy(folder, monkeypatch):
    asked = []
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def refuse():
            with proxy.accept()[0] as connection:
                asked.append(connection.recv(4096))
                connection.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

        threading.Thread(target=refuse, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with pytest.raises(LinkError, match=r"Cannot reach the SuperLink \(403"):
            open_node(folder / "site.toml", None)._fleet.activate()
    assert asked[0].startswith(b"CONNECT link.invalid:9443")


def test_a_node_needs_neither_ray_nor_the_modules_that_start_posix_processes(folder):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['ray', 'pty', "
        "'fedcd.deployment.engines.supervisor']));"
        "from fedcd.cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "node", "--check"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, "SHA256:" in done.stderr) == (0, True), done.stderr


def test_an_unwritable_cache_is_reported(tmp_path, monkeypatch, caplog):
    from fedcd.sums.compiler.kernel import Kernel
    from fedcd.sums.tables.counting_kernel import index_rows

    (tmp_path / "file").touch()
    monkeypatch.setenv("FEDCD_CACHE", str(tmp_path / "file" / "kernels"))
    Kernel(index_rows.function).load()
    assert "Cannot write to" in caplog.text and "FEDCD_CACHE" in caplog.text


@pytest.mark.parametrize(("numbers", "compact"), [(3, True), (1_000_000, False)])
def test_a_packet_crosses_in_either_form(numbers, compact):
    class Repeats(NumPyClient):
        def fit(self, parameters, config):
            return [parameters[0], np.resize(parameters[1], numbers)], 0, {}

    request = compact_records([np.frombuffer(b"{}", np.uint8), np.array([-1, 2**62])])
    answer = answer_records(Repeats(), request)
    header, sums = read_packet(answer, "fitres.parameters")
    assert (COMPACT in answer, header.tobytes(), len(sums)) == (compact, b"{}", numbers)
    assert sums[:3].tolist() == [-1, 2**62, -1]
    assert read_packet(RecordDict(), "fitres.parameters") == []
