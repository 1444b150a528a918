"""Making a kit, and what `rehearse` and `submit` decide before any process starts."""

import os
import shutil
import stat
import time

import pandas as pd
import pytest
from support import ROOT, cli, clinics, learn, write_csvs
from typer.testing import CliRunner

import fedcd
from fedcd import FedcdError, InputError
from fedcd.cli.main import app
from fedcd.deployment import coordinator
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.kit import write_kit
from fedcd.deployment.rehearsal import shared_tables, split_file
from fedcd.site.config import SiteConfig
from fedcd.site.policy import Policy


def test_a_kit_gives_each_site_a_policy_and_no_secret(tmp_path):
    done = cli(
        "kit", "kit", "--host", "link.example.org", "--site", "a", "--site", "b", cwd=tmp_path
    )
    assert done.returncode == 0
    site = tmp_path / "kit/sites/a"
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in site.iterdir())
    assert SiteConfig.load(site / "site.toml").policy == Policy()
    assert SiteConfig.load(site / "site.toml").superlink == "link.example.org:9443"
    assert cli("keygen", site).returncode == 0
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


def test_a_file_is_split_as_the_site_file_reads_it(tmp_path):
    (tmp_path / "all.csv").write_text("a;1,250\nb;2,500\n;3,750\n")
    (tmp_path / "site.toml").write_text(
        "[file]\ncolumns = ['centre', 'dose']\ndelimiter = ';'\ndecimal = ','\none_row = 'all'"
    )
    own = shared_tables(tmp_path / "site.toml")["file"]
    sites, _ = split_file(tmp_path / "all.csv", "centre", "b", None, own, tmp_path)
    doses = {site: pd.read_csv(file)["dose"].tolist() for site, file in sites.items()}
    assert (doses, own) == ({"a": [1.25], "b": [2.5, 3.75]}, {"one_row": "all"})


def here(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("fault", [FedcdError("The SuperLink is gone."), KeyboardInterrupt()])
@pytest.mark.parametrize("finished", [True, False])
def test_submit_tells_a_finished_run_from_one_to_resume(tmp_path, monkeypatch, fault, finished):
    kit, _ = write_kit(tmp_path / "kit", "localhost", ["a"], 1, 2)
    out, runs = tmp_path / "out", []
    out.mkdir()
    (out / "result.json").write_text(
        learn(clinics(), strategy="fed-em").to_json()
    )  # An earlier run's.
    os.utime(out / "result.json", (0, 0))

    def fail_late(*arguments):
        runs.append(arguments)
        shutil.copytree(ROOT / "tests/formats/1/checkpoint", out / "checkpoint", dirs_exist_ok=True)
        if finished:
            os.utime(out / "result.json", (time.time() + 1,) * 2)
        raise fault

    monkeypatch.setattr(coordinator, "submit", fail_late)
    done = here("submit", kit.folder, "--out", out, "--overwrite")
    said = f"{done.output}{done.exception}"
    assert (f"its result is in {out}" in said, "--resume" in said) == (finished, not finished)
    if isinstance(fault, FedcdError):
        assert (done.exit_code == 0, coordinator.has_checkpoint(out)) == (finished, not finished)
    again = here("submit", kit.folder, "--out", out, "--resume")
    assert ("is finished" in again.output, len(runs)) == (finished, 1 if finished else 2)


@pytest.mark.parametrize(
    ("job", "asked", "other"),
    [
        ("learn", {"strategy": "fed-hc-aipw"}, ("--seed", "1")),
        ("regress", {"outcome": "outcome", "terms": "sex"}, ("--terms", "smoker")),
    ],
)
def test_resume_does_not_pass_off_the_result_of_another_run(tmp_path, job, asked, other):
    kit, _ = write_kit(tmp_path / "kit", "localhost", ["a"], 1, 2)
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text('site_variable = "place"\nexclude = ["stage"]')
    result = getattr(fedcd, job)(clinics(), study=study, progress=False, **asked)
    out.mkdir()
    (out / result.file_name).write_text(result.to_json())
    resume = ("submit", kit.folder, "--out", out, "--resume")
    same = (*resume, *(f"--{key}={value}" for key, value in asked.items()))
    assert "is finished" in here(*same, "--study", study).output
    assert "differs in the study" in str(here(*same).exception)
    assert f"differs in {other[0][2:]}." in str(here(*same, "--study", study, *other).exception)
    assert "differs in the job" in str(here(*resume, "--by", "sex").exception)
