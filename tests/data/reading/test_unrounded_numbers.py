"""Columns with very many different values are packed, and must read as any other."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fedcd.data.cells import select
from fedcd.data.reading import read_table
from fedcd.data.remarks import sentinel_notice
from fedcd.study.study_file import load_study

MANY = 2_000


@pytest.mark.parametrize("form", ["frame", "csv", "commas", "parquet"])
def test_every_number_arrives_in_its_row(tmp_path, form):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(6 * MANY, 2)), columns=["x", "y"])
    frame.loc[rng.random(len(frame)) < 0.1, "x"] = np.nan
    frame.loc[[7, 5 * MANY], "y"] = 999
    frame.loc[[9, 5 * MANY + 1, 5 * MANY + 2], "x"] = -99
    source = tmp_path / "site"
    if form == "parquet":
        frame.to_parquet(source)
    elif form == "commas":
        frame.to_csv(source, index=False, sep=";", decimal=",", na_rep=" NA ")
    else:
        frame.to_csv(source, index=False)
    table = read_table(frame if form == "frame" else source)
    found, _ = select(table, load_study({"variables": {"x": {"missing": ["-99.00"]}}}))
    for name, cells in found.items():
        expected = frame[name].replace(-99, np.nan)
        np.testing.assert_array_equal(cells.numbers()[cells.column.index], expected)
        assert cells.observed == expected.count()
        assert len(cells.column.values) == frame[name].nunique(dropna=False)
    assert "'999'" in sentinel_notice(found["y"], least=2)[0].text
    assert not sentinel_notice(found["y"], least=3)


def test_no_string_is_kept_for_each_number(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3 * MANY, 4))).add_prefix("v")
    frame.to_csv(tmp_path / "site.csv", index=False)
    read_table(tmp_path / "site.csv")
    tracemalloc.start()
    try:
        table = read_table(tmp_path / "site.csv")
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert table.rows == len(frame)
    assert kept / frame.size < sys.getsizeof(table.columns[0].values[0])


def test_words_long_codes_and_grouped_digits_among_many_numbers(tmp_path):
    numbers = np.random.default_rng(0).normal(size=3 * MANY).round(7)
    odd = {2_500: "<5", 2_501: "inf", 2_502: '"1,234.5"', 2_503: " 7 ", 2_504: "NA"}
    rows = (f"{odd.get(at, x)},{10**17 + at},{at:06}\n" for at, x in enumerate(numbers))
    (tmp_path / "site.csv").write_text("x,long,padded\n" + "".join(rows))
    x, long, padded = (
        [c.values[at] for at in c.index] for c in read_table(tmp_path / "site.csv").columns
    )
    assert x[2_500:2_505] == ["<5", "inf", "1234.5", "7", "NA"]
    assert list(map(float, x[2_505:])) == numbers[2_505:].tolist()
    assert (long[1], padded[1]) == ("100000000000000001", "000001")
