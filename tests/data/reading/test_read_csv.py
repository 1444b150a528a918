import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcd.data.reading import read_table
from fedcd.study import limits
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions

CLEAN = "âge,sex,weight\n61,M,70.5\n47,F,\n58,F,81.25\n"
EXPECTED = {"âge": ["61", "47", "58"], "sex": ["M", "F", "F"], "weight": ["70.5", "", "81.25"]}
SECRET = "Zebulon"


def cells(table):
    return {c.name: [c.values[i] for i in c.index] for c in table.columns}


@pytest.fixture
def read(tmp_path):
    def read(content, name="site.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, FileOptions(**options))
        assert SECRET not in " ".join(map(str, table.notices))
        return table

    return read


@pytest.fixture
def refusal(read, tmp_path):
    def refusal(content, name="site.csv", **options):
        with pytest.raises(InputError) as caught:
            read(content, name, **options)
        message = str(caught.value)
        assert name in message
        assert SECRET not in message
        assert str(tmp_path) not in message
        assert caught.value.__cause__ is None
        return message

    return refusal


def test_a_clean_file_has_no_notices(read):
    table = read(CLEAN)
    assert cells(table) == EXPECTED
    assert (table.origin, table.lines.tolist(), table.notices) == ("site.csv", [2, 3, 4], ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_dialects(read, encoding, end, delimiter):
    text = CLEAN.replace(",", delimiter).replace("\n", end)
    table = read(text.encode(encoding), "site.data")
    assert cells(table) == EXPECTED
    assert any("site.data is not UTF-8" in n.text for n in table.notices) == (
        encoding != "utf-8-sig"
    )


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), "'weight'"),
        (f"{SECRET} ward\n" + CLEAN, "line 1, above"),
        (f"{SECRET} ward,,\n,,\n" + CLEAN, "line 1, above"),
        (f"{SECRET} ward, March\nExported:,2024-01-01\n" + CLEAN, "lines 1, 2, above"),
        (f"{SECRET}, ward, March\n\n" + CLEAN, "line 1, above"),
        (CLEAN.replace("47", "\n,,\n47"), "lines 3, 4, with nothing"),
        (CLEAN.replace("47", "âge,sex,weight\n47"), "line 3, where the header"),
        (CLEAN.replace("47", "\ufeffâge,sex,weight\n47"), "line 3, where the header"),
        (CLEAN + "Total,,151.75\n", "line 5, taken for a total"),
        (CLEAN + "\n(3 rows affected)\n", "line 6, taken for a footer"),
        (CLEAN + f",,\nChecked by {SECRET},,\n", "line 6, taken for a total or a footer"),
        (",âge,sex,weight\n0,61,M,70.5\n1,47,F,\n2,58,F,81.25\n", "left out column 1"),
        ('"âge","sex","weight"\n"1",61,M,70.5\n"2",47,F,\n"3",58,F,81.25\n', "left out column 1"),
    ],
)
def test_what_is_not_data_is_skipped_with_a_notice(read, text, notice):
    table = read(text)
    assert cells(table) == EXPECTED
    assert notice in " ".join(map(str, table.notices))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace("weight,", "weight"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("M", ' "M" '),
        CLEAN.rstrip(),
    ],
)
def test_padding(read, text):
    assert cells(read(text)) == EXPECTED


def test_cells_are_not_interpreted(read):
    column = ["None", "NA", "no", "007", "1.0", "(0, 5]", "=1+1", 'a "b"\nc', "x"]
    text = io.StringIO()
    csv.writer(text).writerows([("n", "label"), *enumerate(column)])
    table = read(text.getvalue())
    assert cells(table)["label"] == column
    assert table.lines.tolist()[-2:] == [9, 11]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nx\ny\n", {"a": ["x", "y"]}),
        ("kg\n70,5\n80\n", {"kg": ["70.5", "80"]}),
        ('a\n"x, y"\n"x; z"\n', {"a": ["x, y", "x; z"]}),
        ("a,b\nx,y\n", {"a": ["x"], "b": ["y"]}),
        (",a\n0,x\n1,y\n", {"a": ["x", "y"]}),
        ("Ward\n,a,b\n,1,2\n,3,4\n", {"a": ["1", "3"], "b": ["2", "4"]}),
        ("kg, net;m, net\n1,5;2,5\n", {"kg, net": ["1.5"], "m, net": ["2.5"]}),
        ("smoker,age\nsmoker,1\nnever,2\n", {"smoker": ["smoker", "never"], "age": ["1", "2"]}),
        ("hip,age\nPartial,1\nTotal,2\n", {"hip": ["Partial", "Total"], "age": ["1", "2"]}),
        ("id,a\n1,x\n2,\n", {"id": ["1", "2"], "a": ["x", ""]}),
        ("NA,K\n140,4\n135,5\n", {"NA": ["140", "135"], "K": ["4", "5"]}),
    ],
)
def test_small_tables(read, text, expected):
    assert cells(read(text)) == expected


def test_a_sum_without_a_label_is_pointed_out(read):
    table = read("a,b\n" + "".join(f"x,{n}\n" for n in range(1, 13)) + ",78\n")
    assert "line 14, which may be a total" in table.notices[0].text


@pytest.mark.parametrize(
    "text",
    [
        "1,0,1\n0,0,1\n1,1,0\n",
        "yes,low\nno,high\nyes,high\n",
        "yes,low\nno,high\n",
        "".join(f"{SECRET}{'a' * n},note{'b' * n}\n" for n in range(40)),
        "yes,low\nno,high\nyes,low\nno,high\n",
        f"{SECRET},61,M\nAda,47,F\n",
        f"{SECRET},2024-01-02\nAda,2024-03-04\n",
        f"{SECRET},P001\nAda,P002\n",
        f"name\n{SECRET}, Jo\nDoe, Al\n",
        f"Title\n{SECRET},61\nAda,47\n",
    ],
)
def test_data_is_never_taken_for_a_header(refusal, text):
    assert "columns = " in refusal(text)


def test_names_can_be_given(read, refusal):
    body = CLEAN.partition("\n")[2]
    assert cells(read(body, columns=tuple(EXPECTED))) == EXPECTED
    assert cells(read(CLEAN.upper(), columns=tuple(EXPECTED))) == EXPECTED
    assert cells(read(CLEAN, columns=("sex", "weight", "âge"))) == EXPECTED
    assert cells(read("x,y,z\n" + body, columns=tuple(EXPECTED), header_row=1)) == EXPECTED
    assert "differs from `columns`" in refusal("x,y,z\n" + body, columns=tuple(EXPECTED))
    assert "2 fields" in refusal(body, columns=("a", "b"))


def test_the_header_row_can_be_given(read, refusal):
    assert cells(read('"Title\n1,2\n3,4\n', header_row=2)) == {"1": ["3"], "2": ["4"]}
    assert "header_row" in refusal(CLEAN, header_row=9)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (f"a,b\n1,2\n{SECRET}\n3,4\n5,6,7\n8,9\n1,2\n", "lines 3, 5"),
        (f'a,b\n1,2\n3,"{SECRET}\n5,6\n', "line 3: a quote"),
        (f'a,b\n1,"{SECRET}\n3,"x"\n', "line 2: a quote"),
        (f"{SECRET},{SECRET}\nx,y\n", "columns 1, 2"),
        ("age,weight\nyears,kg\n1,2\n3,4\n", "lines 1 and 2"),
        (f"{SECRET} ward\n\nkg\n70\n80\n", "lines 1 and 3"),
        (f'"{SECRET}" ward\n' + CLEAN, "header_row"),
        ("a b c\nx y z\n", "spaces"),
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("a,b\n", "no rows"),
        (f'[{{"a": "{SECRET}", "b": 2}},\n{{"a": 1, "b": 2}}]', "not a table"),
        ("<html><table><tr><td>a,b", "not a table"),
        (bytes(range(256)), "not a table"),
        (b"\x80\x04\x95", "pickle"),
        (b"\x1f\x8b\x08", "damaged"),
        (b"7z\xbc\xaf", "Unpack"),
        (CLEAN.encode("utf-16-le"), 'encoding = "utf-16-le"'),
    ],
)
def test_refusals(refusal, content, reason):
    assert reason in refusal(content)


def test_the_encoding_can_be_given(read, refusal):
    assert cells(read("a\nŁódź\n".encode("cp1250"), encoding="cp1250")) == {"a": ["Łódź"]}
    assert cells(read(CLEAN.encode("utf-16-be"), encoding="UTF-16-BE")) == EXPECTED
    assert cells(read(CLEAN.encode("utf-8-sig"), encoding="cp1250")) == EXPECTED
    assert "unknown" in refusal(CLEAN, encoding="zip")
    assert "not valid" in refusal(CLEAN, encoding="ascii")


def test_paths_that_hold_no_table(tmp_path, refusal):
    with pytest.raises(InputError, match=r"^gone\.csv: there is no such file"):
        read_table(tmp_path / "gone.csv")
    with pytest.raises(InputError, match=r"^North is a folder"):
        read_table(tmp_path, origin="North")
    assert "R data" in refusal(b"\x1f\x8b\x08", "site.rds")


def test_too_many_columns(refusal):
    names = ",".join(f"c{n}" for n in range(limits.MAX_COLUMNS + 1))
    assert "limit" in refusal(f"{names}\n{names}\n")


@pytest.mark.parametrize(
    ("column", "other", "expected"),
    [
        (["1,5", "1.234,5", "1.234", "<5", "NA"], "x", ["1.5", "1234.5", "1234", "<5", "NA"]),
        (["1,234.5", "1,234", "1,234,567"], "x", ["1234.5", "1234", "1234567"]),
        (
            ["1 234,5", "1'234.5", "\u22120,5", "1,5E-3"],
            "x",
            ["1234.5", "1234.5", "-0.5", "1.5E-3"],
        ),
        (["1,234", "0,123"], "2.5", ["1.234", "0.123"]),
        (["1,234", "5"], "2,5", ["1.234", "5"]),
        (["1,234", "5"], "2.5", ["1234", "5"]),
        (["1,2", "1,2,3", "2"], "x", ["1,2", "1,2,3", "2"]),
        (["01.02.2024", "1.2.3"], "2,5", ["01.02.2024", "1.2.3"]),
    ],
)
def test_numbers(read, column, other, expected):
    assert cells(read("a;b\n" + "".join(f"{cell};{other}\n" for cell in column)))["a"] == expected


def test_ambiguous_numbers_need_the_option(read, refusal):
    text = "dose;b\n7;x\n1,234;y\n"
    message = refusal(text)
    assert "column 'dose' (line 3)" in message
    assert 'decimal = ","' in message
    assert "234" not in message
    assert cells(read(text, decimal=","))["dose"] == ["7", "1.234"]
    assert cells(read(text, decimal="."))["dose"] == ["7", "1234"]
    assert "decimal" in refusal("a;b\n1.234;x\n")
    assert cells(read("a,b\n1.234,x\n"))["a"] == ["1.234"]


def test_long_files_are_stored_compactly(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("n,a,b,c\n" + "".join(f"{n % 300},yes,low,{n % 2}\n" for n in range(60_000)))
    table = read_table(path)
    assert [c.index.dtype for c in table.columns] == [np.uint16, np.uint8, np.uint8, np.uint8]
    assert cells(table)["n"] == [str(n % 300) for n in range(60_000)]


def test_text_needs_no_heavy_library(tmp_path):
    path = tmp_path / "site.csv"
    path.write_text(CLEAN, encoding="utf-8")
    script = (
        "import sys; from fedcd.data.reading import read_table; read_table(sys.argv[1]); "
        "assert not {'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


LABELS = st.text("xyé€ ,;|\t\n\"'=", max_size=6).map(str.strip)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    rows=st.lists(st.tuples(st.integers(0, 999).map(str), LABELS, LABELS), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_round_trip(tmp_path_factory, rows, delimiter, encoding, quoting):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("n", "a", "b"), *rows])
    assert cells(read_table(path)) == dict(
        zip("nab", map(list, zip(*rows, strict=True)), strict=True)
    )


def test_lines_are_counted_through_blocks_blanks_and_cells_of_several_lines(read, monkeypatch):
    monkeypatch.setattr("fedcd.data.reading.parsing._BLOCK_BYTES", 256)
    rng, text, lines = np.random.default_rng(0), "n,label,\n", []
    for row in range(500):
        text += "\n" * (rng.random() < 0.1)
        lines.append(text.count("\n") + 1)
        label = rng.choice(["x", '"a\n\nb"', ' "c,d" ', "5'11\""])
        text += f"{row},{label}{',' * (rng.random() < 0.8)}\n"
    table = read(text)
    assert table.lines.tolist() == lines
    assert cells(table)["n"] == list(map(str, range(500)))
    assert set(cells(table)["label"]) == {"x", "a\n\nb", "c,d", "5'11\""}
