"""`fedcd learn`, `init` and `check` as a user runs them, and the stored result."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support import CLINIC_EDGES, ROOT, cli, clinic, clinics, learn, pairs, write_csvs

from fedcd import FedcdError, InputError, Result


def test_learn_writes_a_result_and_never_replaces_it_unasked(tmp_path):
    files, out = write_csvs(tmp_path, clinics(2)), tmp_path / "out"
    done = cli("learn", *files, "--out", out, "--mixture", "gw")
    assert done.returncode == 0, done.stderr
    assert "Round 1" in done.stderr
    assert done.stdout.startswith("3 edges")
    stored = json.loads((out / "result.json").read_text())
    assert [(e["from"], e["to"], e["settled"]) for e in stored["edges"]] == [
        (*e, True) for e in CLINIC_EDGES
    ]
    assert stored["sites"] == [{"name": "site0", "rows": 400}, {"name": "site1", "rows": 400}]
    assert (stored["format_version"], stored["settings"]["mixture"]) == (1, "GW")
    assert stored["versions"]["flwr"].startswith("1.42")
    assert (out / "graph.png").read_bytes().startswith(b"\x89PNG")

    again = cli("learn", files[0], "--out", out)
    assert (again.returncode, "--overwrite" in again.stderr, "Round" in again.stderr) == (
        2,
        True,
        False,
    )
    assert json.loads((out / "result.json").read_text()) == stored
    assert cli("learn", files[0], "--out", out, "--overwrite").returncode == 0
    assert Result.load(out).sites == {"site0": 400}


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    (file,) = write_csvs(tmp_path, clinics(1))
    for arguments, message in (([tmp_path / "x.csv"], "no file"), ([file, file], "given twice")):
        done = cli("learn", *arguments, "--out", tmp_path / "out")
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (
            2,
            True,
            False,
        )
    assert not (tmp_path / "out").exists()


def test_a_failed_write_leaves_the_earlier_result_whole(tmp_path, monkeypatch):
    learn(clinic(0), out=tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    other, calls = learn(clinic(1).drop(columns="sex")), iter(range(2))

    def disk_fills(_descriptor):
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_fills)
    with pytest.raises(FedcdError, match="No space left"):
        other.save(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_result_reloads_whole_and_a_newer_one_is_refused(tmp_path):
    result = learn(clinics(), out=tmp_path)
    assert Result.load(tmp_path).to_dict() == result.to_dict()
    (tmp_path / "result.json").write_text(json.dumps({**result.to_dict(), "format_version": 99}))
    with pytest.raises(InputError, match="Upgrade fedcd"):
        Result.load(tmp_path)


def test_a_draft_is_a_valid_study_that_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    frame = clinic(0).assign(id=[f"QZ{i:04}" for i in range(400)])
    frame['odd "name"\\'] = rng.choice(['say "a"', "b\\", "é"], 400)
    frame["age"] = np.r_[[999] * 4, rng.integers(30, 90, 396)]
    (file,), study = write_csvs(tmp_path, {"site": frame}), tmp_path / "study.toml"
    assert cli("init", file, cwd=tmp_path).returncode == 0
    text = study.read_text("utf-8")
    assert ('# missing = ["999"]' in text, "QZ" in text) == (True, False)
    study.write_text(text.replace('# missing = ["999"]', 'missing = ["999"]'), "utf-8")
    drafted, plain = learn(file, study=study), learn(file, study={"missing": [999]})
    assert (drafted.levels, drafted.edges) == (plain.levels, plain.edges)
    assert cli("check", file, "--study", study).returncode == 0
    assert cli("init", file, cwd=tmp_path).returncode == 2


def test_check_lists_every_problem_with_its_value(tmp_path):
    (tmp_path / "a.csv").write_text("age,sex,smoker\n50,m,no\nold,f,\n61,x,\n70,y,yes\n")
    (tmp_path / "s.toml").write_text(
        "[variables]\nage.bins = [60]\nsex.levels = ['m', 'f']\nsmokr.levels = ['no']"
    )
    done = cli("check", "a.csv", "--study", "s.toml", cwd=tmp_path)
    assert done.returncode == 2
    for line in ("2 problems", "column 'age', row 3", "row 3: 'old'", "row 4: 'x'", "row 5: 'y'"):
        assert line in done.stderr
    for line in ("50.0%", "4 rows, of which 2 complete", "Did you mean 'smoker'"):
        assert line in done.stdout


def test_the_heart_example_uses_every_row(tmp_path, real_data, heart_study):
    download = [sys.executable, ROOT / "examples/heart/download.py", "--out", tmp_path]
    subprocess.run([*download, "--source", real_data / "heart"], check=True)
    result = learn({file.stem: file for file in tmp_path.iterdir()}, study=heart_study)
    assert result.sites == {"cleveland": 303, "hungarian": 294, "switzerland": 123, "va": 200}
    assert len(result.variables) == 14
    assert {("age", "num"), ("sex", "num"), ("num", "cp"), ("num", "ca")} <= set(pairs(result))
    assert any("switzerland: no usable value of 'chol'" in notice for notice in result.notices)


def test_a_download_with_the_wrong_checksum_is_not_saved(tmp_path):
    (tmp_path / "processed.cleveland.data").write_text("1,2,3\n")
    download = [sys.executable, ROOT / "examples/heart/download.py", "--out", tmp_path / "out"]
    done = subprocess.run([*download, "--source", tmp_path], capture_output=True, text=True)
    assert (done.returncode, "wrong checksum" in done.stderr) == (1, True)
    assert not (tmp_path / "out").exists()
