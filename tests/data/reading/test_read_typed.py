import datetime
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fedcd.data.reading import read_table
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions

DAY = datetime.date(2024, 3, 1)
TYPES = {
    "float": (pd.Series([1.0, np.nan, 1.234]), ["1", "", "1.234"]),
    "float32": (pd.Series([0.1, np.nan, 2], dtype="float32"), ["0.1", "", "2"]),
    "float16": (pd.Series([0.1, np.nan, 2], dtype="float16"), ["0.1", "", "2"]),
    "nullable": (pd.Series([0.1, None, 2], dtype="Float32"), ["0.1", "", "2"]),
    "Int64": (pd.Series([2**60 + 1, None, 2], dtype="Int64"), [str(2**60 + 1), "", "2"]),
    "boolean": (pd.Series([True, None, False], dtype="boolean"), ["true", "", "false"]),
    "string": (pd.Series([" None", None, "NA"], dtype="string"), ["None", "", "NA"]),
    "category": (pd.Series(pd.Categorical(["b", None, "a"], list("abc"))), ["b", "", "a"]),
    "decimal": (pd.Series([Decimal("1.5"), None, Decimal("2.0")]), ["1.5", "", "2.0"]),
    "commas": (pd.Series(["1,5", None, "2"]), ["1.5", "", "2"]),
    "nothing": (pd.Series([None] * 3), [""] * 3),
    "timestamp": (pd.Series(pd.to_datetime([DAY, None, DAY])), ["2024-03-01", "", "2024-03-01"]),
    "date": (pd.Series([DAY, None, DAY]), ["2024-03-01", "", "2024-03-01"]),
}


def cells(table):
    return {c.name: [c.values[i] for i in c.index] for c in table.columns}


@pytest.mark.parametrize("form", ["frame", "parquet"])
def test_every_type(tmp_path, form):
    source = pd.DataFrame({name: series for name, (series, _) in TYPES.items()})
    if form == "parquet":
        pytest.importorskip("pyarrow")
        source.to_parquet(tmp_path / "site.bin", row_group_size=2)
        source = tmp_path / "site.bin"
    table = read_table(source)
    assert cells(table) == {name: texts for name, (_, texts) in TYPES.items()}
    assert [c.name for c in table.columns if c.dated] == ["timestamp", "date"]
    assert all(sorted(c.values) == sorted(set(cells(table)[c.name])) for c in table.columns)
    assert table.lines.tolist() == [1, 2, 3]


def test_objects_and_names_of_any_kind():
    frame = pd.DataFrame(
        {
            0: [True, 1, 1.0, [1], pd.NA, pd.NaT],
            ("a", "b"): pd.cut([1, 1, 1, 1, 7, 99], [0, 5, 10]),
            " c ": pd.arrays.SparseArray([0, 0, 0, 0, 1, np.nan]),
        }
    )
    table = read_table(frame)
    assert table.origin == "DataFrame"
    assert cells(table) == {
        "0": ["true", "1", "1", "[1]", "", ""],
        "a b": ["(0, 5]"] * 4 + ["(5, 10]", ""],
        "c": ["0", "0", "0", "0", "1", ""],
    }


def test_an_index_is_left_out_with_a_notice():
    table = read_table(pd.DataFrame({"id": [1], "Unnamed: 0": [0], "a": [2]}).set_index("id"))
    assert cells(table) == {"a": ["2"]}
    assert len(table.notices) == 2


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (pd.DataFrame({"a": []}), "no rows"),
        ([[1, 2]], "not list"),
    ],
)
def test_refused_frames(source, reason):
    with pytest.raises(InputError, match=reason):
        read_table(source)


def workbook(path, **sheets):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_with_titles_and_margins(tmp_path):
    rows = [
        [],
        [None, "Ward report"],
        [None, "n", "dose", "typed", "day", "ok"],
        [None, 1, 1.234, "1,5", DAY, True],
        [],
        [None, 2, 0.1 + 0.2, "1.500", DAY, False],
        [None, "Total", 1.534],
    ]
    table = read_table(workbook(tmp_path / "site.xls", data=rows))
    assert cells(table) == {
        "n": ["1", "2"],
        "dose": ["1.234", "0.3"],
        "typed": ["1.5", "1500"],
        "day": ["2024-03-01"] * 2,
        "ok": ["true", "false"],
    }
    assert table.lines.tolist() == [4, 6]
    assert [c.name for c in table.columns if c.dated] == ["day"]
    assert "Ward" not in " ".join(map(str, table.notices))


def test_a_sheet_without_a_header(tmp_path):
    path = workbook(tmp_path / "site.xlsx", data=[[None, 1, 2], [None, 3, 4]])
    with pytest.raises(InputError, match="no header"):
        read_table(path)
    table = read_table(path, FileOptions(columns=("a", "b")))
    assert cells(table) == {"a": ["1", "3"], "b": ["2", "4"]}


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path / "site.xlsx", North=[["a"], [1]], South=[["a"], [2]])
    with pytest.raises(InputError, match=r"2 sheets.*`sheet = ") as caught:
        read_table(path)
    assert "North" in caught.value.private
    assert "North" not in str(caught.value)
    assert cells(read_table(path, FileOptions(sheet="south"))) == {"a": ["2"]}
    with pytest.raises(InputError, match="no sheet 'East'"):
        read_table(path, FileOptions(sheet="East"))
    with pytest.raises(InputError, match="empty"):
        read_table(path, FileOptions(sheet="Sheet"))


def test_opendocument(tmp_path):
    pytest.importorskip("python_calamine")
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in "axy")
    with zipfile.ZipFile(tmp_path / "site.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    assert cells(read_table(tmp_path / "site.ods")) == {"a": ["x", "y"]}


@pytest.fixture
def pyreadstat():
    return pytest.importorskip("pyreadstat")


@pytest.mark.parametrize(("name", "compress"), [("site.sav", False), ("site.zsav", True)])
def test_spss(tmp_path, pyreadstat, name, compress):
    frame = pd.DataFrame(
        {
            "sex": [1, 2, 9, 3],
            "ward": ["a", "b", "x", "a"],
            "kg": [70.5, -1, -8, 2],
            "day": [DAY] * 4,
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / name,
        compress=compress,
        variable_value_labels={"sex": {1: "male", 2: "female", 9: "unknown"}, "ward": {"a": "ICU"}},
        missing_ranges={"sex": [9], "ward": ["x"], "kg": [{"lo": -9, "hi": -1}]},
    )
    table = read_table(tmp_path / name)
    assert cells(table) == {
        "sex": ["male", "female", "", "3"],
        "ward": ["ICU", "b", "", "ICU"],
        "kg": ["70.5", "", "", "2"],
        "day": ["2024-03-01"] * 4,
    }
    assert table.columns[0].codes == {"male": "1", "female": "2"}
    assert table.columns[3].dated


def test_labels_neither_hide_a_measurement_nor_merge_codes(tmp_path, pyreadstat):
    frame = pd.DataFrame({"age": range(70, 91), "kind": [1, 2, 3] * 7})
    labels = {"age": {90: "90 or older"}, "kind": {1: "other", 2: "Other", 3: "main"}}
    pyreadstat.write_sav(frame, tmp_path / "site.sav", variable_value_labels=labels)
    table = read_table(tmp_path / "site.sav")
    assert cells(table)["age"][-1] == "90"
    assert "'age'" in table.notices[0].text
    assert cells(table)["kind"][:3] == ["other (1)", "Other (2)", "main"]


def test_stata(tmp_path, pyreadstat):
    pyreadstat.write_dta(
        pd.DataFrame({"sex": [1, "a", 2]}),
        tmp_path / "site.dta",
        variable_value_labels={"sex": {1: "male", 2: "female", "a": "refused"}},
        missing_user_values={"sex": ["a"]},
    )
    assert cells(read_table(tmp_path / "site.dta")) == {"sex": ["male", "", "female"]}
    narrow = pd.DataFrame({"x": np.float32([0.1, np.nan])})
    narrow.to_stata(tmp_path / "old.dta", write_index=False)
    assert cells(read_table(tmp_path / "old.dta")) == {"x": ["0.1", ""]}


@pytest.mark.parametrize(("name", "writer"), [("a.por", "write_por"), ("a.xpt", "write_xport")])
def test_transport_formats(tmp_path, pyreadstat, name, writer):
    getattr(pyreadstat, writer)(pd.DataFrame({"A": [1, None], "B": ["x", "y"]}), tmp_path / name)
    assert cells(read_table(tmp_path / name)) == {"A": ["1", ""], "B": ["x", "y"]}


def test_sas_labels_come_from_the_catalog(real_data):
    table = read_table(real_data / "haven" / "hadley.sas7bdat")
    assert cells(table)["workshop"][:4] == ["R", "SAS", "R", "SAS"]
    assert cells(table)["gender"][:4] == ["Female", "Female", "Female", ""]
    assert "labels for columns 'workshop', 'gender' from" in table.notices[0].text


def test_a_catalog_is_credited_only_with_what_it_gave(tmp_path, pyreadstat, real_data):
    frame, catalog = pd.DataFrame({"w": [1, 2]}), tmp_path / "formats.sas7bcat"
    catalog.write_bytes(next((real_data / "haven").glob("*.sas7bcat")).read_bytes())
    pyreadstat.write_xport(frame, tmp_path / "a.xpt", variable_format={"w": "WORKSHOP5."})
    assert cells(read_table(tmp_path / "a.xpt")) == {"w": ["R", "SAS"]}
    pyreadstat.write_xport(frame, tmp_path / "a.xpt")
    assert "gave no labels" in read_table(tmp_path / "a.xpt").notices[0].text
    catalog.write_bytes(b"damaged")
    with pytest.raises(InputError, match="catalog"):
        read_table(tmp_path / "a.xpt")


SPSS_DAY = (DAY - datetime.date(1582, 10, 14)).days * 86_400
SAS_DAY = (DAY - datetime.date(1960, 1, 1)).days


@pytest.mark.parametrize(
    ("kind", "display", "stored", "expected"),
    [
        *(("sav", name, SPSS_DAY, "2024-03-01") for name in ("MOYR8", "QYR8", "WKYR10", "EDATE10")),
        ("sav", "DATETIME20", SPSS_DAY + 3_661, "2024-03-01 01:01:01"),
        ("sav", "TIME8", 3_661, "01:01:01"),
        *(("xport", name, SAS_DAY, "2024-03-01") for name in ("MONYY7.", "YYQ6.", "YYMMDDS10.")),
        ("xport", "DTMONYY7.", SAS_DAY * 86_400, "2024-03-01"),
        ("dta", "%tdCCYY-NN", SAS_DAY, "2024-03-01"),
        ("dta", "%tc", SAS_DAY * 86_400_000, "2024-03-01"),
        ("dta", "%tm", 770, "770"),
        ("dta", "%tq", 256, "256"),
        *(("xport", name, 3, None) for name in ("BEST12.", "DOLLAR8.2", "DAYF.")),
        ("sav", "F8.2", 3, None),
        ("dta", "%9.0g", 3, None),
    ],
)
def test_the_class_of_a_format_tells_a_date(tmp_path, pyreadstat, kind, display, stored, expected):
    path = tmp_path / f"site.{kind}"
    frame = pd.DataFrame({"x": [float(stored), np.nan]})
    getattr(pyreadstat, f"write_{kind}")(frame, path, variable_format={"x": display})
    table = read_table(path)
    assert table.columns[0].dated == (expected is not None)
    assert cells(table)["x"][0] == (expected or "3")


def test_a_far_date_does_not_refuse_the_file(real_data):
    table = read_table(real_data / "haven" / "datetime.sav")
    assert cells(table)["date"] == ["2014-09-22", "2014-09-23"]
    assert cells(table)["time"] == ["12:11:10", "15:59:20"]
    assert all(column.dated for column in table.columns)


BINARY = [
    ("site.xlsx", "python_calamine"),
    ("site.parquet", "pyarrow.parquet"),
    *((f"site.{end}", "pyreadstat") for end in ("sav", "por", "dta", "sas7bdat", "xpt")),
]


@pytest.mark.parametrize(("name", "module"), BINARY)
def test_damaged_files_and_missing_libraries(tmp_path, monkeypatch, name, module):
    pytest.importorskip(module)
    path = tmp_path / name
    path.write_bytes((b"PK\x03\x04" if name.endswith("xlsx") else b"") + bytes(range(256)))
    with pytest.raises(InputError, match=f"^{name} cannot be read") as caught:
        read_table(path)
    assert str(tmp_path) not in str(caught.value)
    assert caught.value.__suppress_context__
    if name.endswith("parquet"):
        return  # Its library is not optional.
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"\.\[formats\]"):
        read_table(path)
