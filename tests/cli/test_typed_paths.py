"""Paths and study files as users type and save them."""

from typer.testing import CliRunner

import fedcd
from fedcd.cli.main import app
from fedcd.study.study_file import load_study

ROWS = "a,b\n" + "1,x\n2,y\n" * 20


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(ROWS)
    for command in (
        "init ~/a.csv --out=~/study.toml",
        "check ~/a.csv --study=~/study.toml",
        "learn ~/a.csv --study=~/study.toml --out=~/out",
        "predict ~/out ~/a.csv --target=b --out=~/scores.csv",
    ):
        assert CliRunner().invoke(app, command.split()).exit_code == 0
    assert len(fedcd.learn("~/a.csv", study="~/study.toml", progress=False).edges) == 1
    assert {file.name for file in tmp_path.iterdir()} >= {"study.toml", "out", "scores.csv"}
    assert not (tmp_path / "~").exists()


def test_a_study_that_is_not_utf8_is_named_in_a_note_and_not_in_its_dump(tmp_path):
    (tmp_path / "a.csv").write_text(ROWS)
    study = tmp_path / "study.toml"
    study.write_bytes('missing = ["błąd"]'.encode("cp1250"))
    result = fedcd.learn(tmp_path / "a.csv", study=study, site_variable="site", progress=False)
    checked = CliRunner().invoke(app, ["check", str(tmp_path / "a.csv"), "--study", str(study)])
    for text in (" ".join(result.notices), checked.stdout):
        assert "study.toml is not UTF-8, and was read as Windows-1252" in text
    assert "UTF-8" not in load_study(study).model_dump_json()
