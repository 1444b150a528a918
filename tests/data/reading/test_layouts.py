"""Workbooks, survey exports and REDCap forms as people make them, and files beyond the limits."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fedcd
from fedcd.data.reading import formats, read_table
from fedcd.study.file_options import FileOptions
from fedcd.study.study_file import load_study

CASES = Path(__file__).with_name("cases")
NAMES = ["Name", "Unit", "Age", "Smoker", "Born", "Admitted"]
PATIENTS = [
    [f"Patient {letter}", ("medical", "surgical")[k % 2], 50 + k, k % 3 == 0, day, day]
    for k, letter in enumerate("ABCDEFGHIJ")
    for day in [datetime.date(1940 + k, 1, 3)]
]


def cells(source, **options):
    table = read_table(source, FileOptions(**options))
    return {c.name: [c.values[i] for i in c.index] for c in table.columns if not c.holds}


def workbook(folder, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells_range in merged:
        book.active.merge_cells(cells_range)
    book.save(folder / "site.xlsx")
    return folder / "site.xlsx"


def spread(*lines):
    return [[cell or None for cell in line.split("|")] for line in lines]


@pytest.mark.parametrize(
    "above",
    [
        spread("Ward audit", "kept by the|||||night team", "do|not|edit||or|sort", "ask|first"),
        spread("For the sake", "of order|||||in the layout,", "I keep my notes|||||up here."),
    ],
)
@pytest.mark.parametrize(
    "below",
    [
        spread("Figures", "|still to be checked", "||against the|register,", "|||||thanks"),
        spread("That", "|is all for 2024, and", "||we sign", "||||off|now!"),
    ],
)
def test_prose_around_a_table(above, below, tmp_path):
    read = cells(workbook(tmp_path, [*above, NAMES, *PATIENTS, *below]))
    assert list(read) == NAMES
    assert read["Age"] == [str(age) for age in range(50, 60)]


def test_last_patients_with_few_values_are_no_prose(tmp_path):
    rows = [NAMES, *PATIENTS, ["Patient K", "medical"], ["Patient L", None, "unknown", True]]
    assert len(cells(workbook(tmp_path, rows))["Name"]) == 12


def test_a_cell_merged_down_holds_for_each_row(tmp_path):
    rows = [["ward", "age"], ["north", 50], [None, 51], [None, 52], ["south", 53], [None, 54]]
    read = cells(workbook(tmp_path, rows, ["A2:A4"]))
    assert read["ward"] == ["north", "north", "north", "south", ""]


def test_merged_names(tmp_path):
    body = [[50 + k, 120 + k, 80 + k] for k in range(12)]
    rows = [["age", "pressure"], [None, "systolic", "diastolic"], *body]
    assert list(cells(workbook(tmp_path, rows, ["A1:A2", "B1:C1"]))) == [
        "age",
        "systolic",
        "diastolic",
    ]
    with pytest.raises(fedcd.InputError, match="merged over the columns 2 to 3"):
        cells(workbook(tmp_path, [rows[0], *body], ["B1:C1"]))


def test_formulas_that_were_never_calculated(tmp_path):
    rows = [["weight", "pounds"], *([70 + k, f"=A{k + 2}*2.2"] for k in range(5))]
    with pytest.raises(fedcd.InputError, match="formulas in column B have no stored value"):
        cells(workbook(tmp_path, rows))


@pytest.mark.parametrize("options", [{}, {"header_row": 1}, {"header_row": 3}])
def test_qualtrics(options, tmp_path):
    file = CASES / "qualtrics-three-headers" / "survey.csv"
    read, expected = cells(file, **options), pd.read_csv(file, skiprows=[1, 2], dtype=str)
    assert read == expected.to_dict("list")
    without_codes = pd.read_csv(file, skiprows=[2], header=None).to_numpy().tolist()
    assert cells(workbook(tmp_path, without_codes)) == read
    (tmp_path / "titled.csv").write_text(f"Leaflet survey,,,,,,,\n{file.read_text()}")
    assert cells(tmp_path / "titled.csv") == read


def test_redcap_boxes_of_a_form_that_nobody_opened_are_missing():
    file = CASES / "redcap-forms" / "never_opened.csv"
    assert cells(file)["ae___1"] == ["", "1"] * 20
    opened = pd.read_csv(file).assign(grade=1)
    assert cells(opened)["ae___1"] == ["0", "1"] * 20


def test_a_field_named_like_the_state_of_a_form_is_read_as_it_stands():
    file = CASES / "redcap-forms" / "own_field.csv"
    read, written = cells(file), pd.read_csv(file, dtype=str).fillna("")
    assert all(read[name] == list(written[name]) for name in ("comorb___1", "chemo_complete"))


def test_redcaps_box_for_unknown_makes_the_question_missing():
    read = cells(CASES / "redcap-forms" / "unknown_box.csv")
    assert (read["sx___1"], "sx___unk" in read) == (["", "1"] * 20, False)


@pytest.mark.parametrize("text", ["a = " + "[" * 5000 + "]" * 5000, "a." * 20_000 + "a = 1"])
def test_a_deeply_nested_study_is_refused(text, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(fedcd.InputError, match="nests its keys or lists"):
        load_study(tmp_path / "study.toml")


def test_a_deeply_nested_result_is_refused(tmp_path):
    (tmp_path / "result.json").write_text("[" * 100_000)
    with pytest.raises(fedcd.InputError, match="is not a result"):
        fedcd.Result.load(tmp_path)


def test_parquet_and_workbooks_have_a_limit_once_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", 10_000)
    pd.DataFrame({"x": np.zeros(100_000)}).to_parquet(tmp_path / "site.parquet")
    for file in (tmp_path / "site.parquet", workbook(tmp_path, [["x"], *[[0]] * 500])):
        assert file.stat().st_size < 10_000
        with pytest.raises(fedcd.InputError, match="unpacks to more than"):
            read_table(file)
