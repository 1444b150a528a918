"""Small files as SAS, SPSS, REDCap and R export them, each with its right answer."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import learn, pairs
from typer.testing import CliRunner

import fedcd
from fedcd.cli.main import app
from fedcd.data.reading import formats, read_table
from fedcd.study import limits
from fedcd.study.file_options import FileOptions

CASES = Path(__file__).with_name("cases")


def cells(source, **options):
    table = read_table(source, FileOptions(**options))
    return {c.name: [c.values[i] for i in c.index] for c in table.columns}


def check(*arguments):
    done = CliRunner().invoke(app, ["check", *map(str, arguments)])
    assert done.exit_code == 0, done.exception
    return done.stdout


def refusal_of_check(file):
    error = CliRunner().invoke(app, ["check", str(file)]).exception
    assert isinstance(error, fedcd.InputError)
    return str(error)


def notes(result):
    return "\n".join(result.notices)


def test_repeated_rows_stop_a_run_and_can_be_reduced():
    folder = CASES / "repeat-rows-false-edges"
    with pytest.raises(fedcd.InputError, match=r"600 rows hold 60 patients.*one_row"):
        learn(folder / "visits.csv")
    assert "600 rows hold 60 patients" in refusal_of_check(folder / "visits.csv")
    assert "Warning" not in notes(learn(folder / "once.csv"))
    for rule in ("first", "last", "merged"):
        result = learn(folder / "visits.csv", study={"file": {"one_row": rule}})
        assert (pairs(result), result.sites) == ([], {"visits": 60})


def test_redcaps_repeating_layout_is_joined():
    file = CASES / "repeat-rows-lose-edges" / "site.csv"
    assert "REDCap puts each event" in refusal_of_check(file)
    result = learn(file, study={"file": {"one_row": "all"}})
    assert result.variables == ("cough", "smoker")
    assert "never share a row" in notes(result)
    for rule in ("first", "last", "merged"):
        joined = learn(file, study={"file": {"one_row": rule}})
        assert [set(pair) for pair in pairs(joined)] == [{"cough", "smoker"}]
        assert "never share" not in notes(joined)


def share_of_men(result):
    return fedcd.query(result, "sex")["male"]


def test_a_recode_for_all_sites_does_not_swap_value_labels():
    folder = CASES / "recode-overrides-value-labels"
    sites = {"north": folder / "north.csv", "south": folder / "south.sav"}
    result = learn(sites, study=folder / "study.toml")
    assert share_of_men(result) == pytest.approx(0.75, abs=0.01)
    assert "Site south: In 'sex', the study's `recode` contradicts" in notes(result)
    own = {"north": {"variables": {"Sex": {"recode": {"0": "female", "1": "male"}}}}}
    result = learn(sites, study={"sites": own})
    assert share_of_men(result) == pytest.approx(0.75, abs=0.01)
    assert "recode" not in notes(result)
    swapped = {"south": {"variables": {"sex": {"recode": {"0": "female", "1": "male"}}}}}
    assert share_of_men(learn(sites, study={"sites": own | swapped})) == pytest.approx(
        0.5, abs=0.01
    )


def test_a_recode_for_one_site_is_checked():
    frame, coding = pd.DataFrame({"sex": [0, 1]}), {"recode": {"0": "mael"}}
    study = {"sites": {"data": {"variables": {"sex": coding}}}}
    with pytest.raises(fedcd.InputError, match="Did you mean 'male'"):
        learn(frame, study=study | {"variables": {"sex": {"levels": ["male", "1"]}}})
    with pytest.raises(fedcd.InputError, match="no site has that variable"):
        learn(frame.rename(columns={"sex": "x"}), study=study)
    with pytest.raises(fedcd.InputError, match="may be meant for 'other'"):
        learn({"other": frame}, study=study)
    study["sites"]["other"] = {}
    assert "'data', which is not in this run" in notes(learn({"other": frame}, study=study))


@pytest.mark.parametrize(
    "file",
    [
        "month-dates-not-withheld/site.sav",
        "month-dates-not-withheld/site.xpt",
        "far-date-refuses-file/site.sav",
    ],
)
def test_dates_of_any_format_are_withheld(file):
    assert learn(CASES / file).variables == ("x",)


def test_a_laboratory_value_and_a_duration_are_numbers():
    result = learn(CASES / "lab-named-pt-dropped" / "site.csv")
    assert result.variables == ("bleed", "days_since_index_date", "PT")


def test_a_star_is_a_likely_code_for_missing():
    assert "holds '*', often a code for missing" in check(CASES / "star-missing-unnoticed/site.csv")
    assert "missing" not in notes(learn(pd.DataFrame({"stain": ["-", "+", "++"] * 9})))


def test_single_precision_gives_the_levels_that_were_typed():
    folder = CASES / "float-noise-splits-levels"
    result = learn({"north": folder / "north.csv", "south": folder / "south.sav"})
    assert result.levels["dose"] == ("0.1", "0.3", "2.5")


def test_noise_is_removed_however_it_was_written_and_digits_are_not(tmp_path):
    noisy = ["0.10000000149011612", "0.100000001490116", "0.1000000015", "0.09999999999999999"]
    meant = ["0.1000001", "0.123456789012", "16777217", "1234567.125", "0.10000001234"]
    (tmp_path / "a.csv").write_text("\n".join(["x", *noisy, *meant]))
    assert cells(tmp_path / "a.csv")["x"] == ["0.1"] * len(noisy) + meant
    typed = np.arange(1, 5_000) / 100
    widened = pd.DataFrame({"x": typed.astype(np.float32).astype(float)})
    assert list(map(float, cells(widened)["x"])) == typed.tolist()


def test_redcaps_label_export_is_read():
    folder = CASES / "redcap-label-export-refused"
    for study in (folder / "study.toml", None):
        result = learn(folder / "site.csv", study=study)
        assert result.variables == ("Smoker?", "Symptom (choice=Cough)")


def test_duplicate_names_are_refused_unless_they_are_excluded():
    frame = pd.DataFrame([[1, 2, 3], [2, 1, 3]], columns=["Age", "b", " age"])
    with pytest.raises(fedcd.InputError, match=r"duplicate.*'Age' \(columns 1, 3\)"):
        learn(frame)
    assert learn(frame, study={"exclude": ["age"]}).variables == ("b",)


def test_tables_written_by_r(tmp_path):
    named = cells(CASES / "r-write-table-refused" / "named_rows.txt")
    assert {name: own[1] for name, own in named.items()} == {
        "dose": "2.5",
        "grade": "1",
        "score": "11",
    }
    default = cells(CASES / "r-write-table-refused" / "default.txt")
    assert {name: own[:3] for name, own in default.items()} == {
        "arm": ["a", "b", "a"],
        "score": ["0", "1", "2"],
    }
    (tmp_path / "aligned.txt").write_text('  n   kg arm\n  1 70.5 "a  b"\n 20   NA c  \n')
    assert cells(tmp_path / "aligned.txt") == {
        "n": ["1", "20"],
        "kg": ["70.5", "NA"],
        "arm": ["a  b", "c"],
    }


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_compressed_text_is_read_up_to_a_limit(tmp_path, monkeypatch, packer):
    text = gzip.decompress((CASES / "gzip-refused" / "site.csv.gz").read_bytes())
    (tmp_path / "plain").write_bytes(text)
    (tmp_path / "packed").write_bytes(packer.compress(text))
    assert cells(tmp_path / "packed") == cells(tmp_path / "plain")
    assert len(text) < limits.MAX_UNPACKED_BYTES
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", len(text) - 1)
    with pytest.raises(fedcd.InputError, match="limit"):
        cells(tmp_path / "packed")


def test_commands_work_in_an_ascii_locale(tmp_path):
    file = CASES / "ascii-locale-crash" / "site.csv"
    learn(file).save(tmp_path)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for arguments in (["check", file], ["query", tmp_path, "--target=x", "--given=status=décédé"]):
        printed = subprocess.check_output(
            [sys.executable, "-m", "fedcd", *arguments], env=ascii_only
        )
        assert "décédé" in printed.decode()


PROSE = [
    "These data come from the registry of the northern region.",
    "Each row is one patient, and all values were checked twice.",
    "Do not pass this file on without the consent of the board.",
]


@pytest.mark.parametrize("names", [["age"], ["age", "kg"], ["age", "kg", "cm", "bp"]])
@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("form", ["xlsx", "csv"])
def test_prose_above_the_header_is_skipped_and_the_header_is_shown(tmp_path, names, rows, form):
    path, body = tmp_path / f"site.{form}", [[50 + row % 7] * len(names) for row in range(rows)]
    sheet = pd.DataFrame(
        [*([line] + [None] * (len(names) - 1) for line in PROSE), names, *body], dtype=object
    )
    (sheet.to_excel if form == "xlsx" else sheet.to_csv)(path, header=False, index=False)
    assert f" 4: {', '.join(map(repr, names))}\n" in check(path)


def test_a_header_that_reads_like_a_sentence_is_doubted(tmp_path):
    path = tmp_path / "site.csv"
    path.write_text(f"{PROSE[0]}\n1\n2\n3\n")
    assert "line 1 reads like a sentence" in refusal_of_check(path)
    path.write_text(f"{PROSE[0]}\n{PROSE[2]}\nAsk us\n")
    with pytest.raises(fedcd.InputError, match="reads like a sentence"):
        cells(path)
    path.write_text("Did the patient smoke at any time in the last year?,age\n1,50\n0,60\n")
    assert "No problem found." in check(path)
