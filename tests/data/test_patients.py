"""One row a patient, against pandas and against REDCap exports that are worked out by hand."""

import io

import numpy as np
import pandas as pd
import pytest
from support import learn

from fedcd import InputError
from fedcd.data.patients import one_row_each
from fedcd.data.reading import read_table
from fedcd.study.file_options import FileOptions


def reduced(frame, **options):
    table = one_row_each(read_table(frame), FileOptions(**options))
    return pd.DataFrame({c.name: [c.values[i] for i in c.index] for c in table.columns})


def warned(frame):
    return any(
        n.severity == "warning" for n in one_row_each(read_table(frame), FileOptions()).notices
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_rule_agrees_with_pandas(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"subject": rng.integers(12, size=60), "day": rng.permutation(60)})
    frame["visit"] = frame.groupby("subject").cumcount()
    frame["x"] = np.where(rng.random(60) < 0.5, np.nan, rng.integers(9, size=60))
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.day, "D")
    by_day = frame.sort_values("day").groupby("subject", as_index=False)
    for options, expected in (
        ({"one_row": "first"}, frame.groupby("subject").head(1)),
        ({"one_row": "last"}, frame.groupby("subject").tail(1)),
        ({"one_row": "last", "order_by": "day"}, by_day.tail(1)),
        ({"one_row": "first", "order_by": "date"}, by_day.head(1)),
        ({"one_row": "merged", "order_by": "day"}, by_day.first()),
        ({"event": 1}, frame[frame.visit == 1]),
        ({"one_row": "all"}, frame),
    ):
        found = reduced(frame, **options)[["subject", "day", "x"]].apply(pd.to_numeric)
        np.testing.assert_array_equal(
            found.sort_values("day"), expected[["subject", "day", "x"]].sort_values("day")
        )


REDCAP = pd.read_csv(
    io.StringIO("""\
study_no,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,sex,entry_complete,sign___1,kg,exam_complete
A,enrol,,,f,2,0,,
A,year_1,exam,1,,,0,70,2
A,year_1,exam,2,,,1,72,2
B,enrol,,,m,2,0,,
C,enrol,,,m,2,0,,
C,year_1,exam,1,,,0,,1
C,year_2,exam,1,,,0,90,2
D,enrol,,,f,2,0,,
""")
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"one_row": "first"}, ["A f 0 70", "B m  ", "C m 0 ", "D f  "]),
        ({"one_row": "last"}, ["A f 1 72", "B m  ", "C m 0 90", "D f  "]),
        ({"one_row": "merged"}, ["A f 1 70", "B m  ", "C m 0 90", "D f  "]),
        ({"event": "year_1"}, ["A  0 70", "C  0 "]),
        ({"event": ["enrol", "year_2"]}, ["A f  ", "B m  ", "C m 0 90", "D f  "]),
    ],
)
def test_redcaps_events_instruments_and_checkboxes(options, expected):
    found = reduced(REDCAP, **options)[["study_no", "sex", "sign___1", "kg"]]
    assert [" ".join(row) for row in found.to_numpy()] == expected


def test_redcaps_own_fields_are_no_variables():
    assert learn(REDCAP, study={"file": {"one_row": "merged"}}).variables == (
        "kg",
        "sex",
        "sign___1",
    )


def test_wrong_options_name_their_remedy():
    for options, message in (
        ({"event": "year_9"}, "no row is of the event 'year_9'"),
        ({"patient_id": "study"}, "Correct `patient_id`"),
        ({"one_row": "last", "order_by": "sex"}, "needs a column of numbers"),
    ):
        with pytest.raises(InputError, match=message):
            reduced(REDCAP, **options)


def test_only_a_column_of_patients_raises_the_warning():
    rng, runs = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    for name in ("patient_id", "USUBJID", "Record ID", "id", "ptid", "PT", "PatNr"):
        assert warned(pd.DataFrame({"x": 1, name: runs}))
    assert warned(pd.DataFrame({"who": [f"P{number:03}" for number in runs]}))
    for name in ("hospital_id", "age", "visit_no"):
        assert not warned(pd.DataFrame({name: runs}))
    assert not warned(pd.DataFrame({"PT": rng.integers(10, 40, 120), "case": runs % 2}))
    assert not warned(pd.DataFrame({"patient_id": [1, 2, 3, 4, None, None]}))


def test_of_several_stays_the_first_counts_and_the_run_goes_on():
    patients = ["002-10", "002-10", "002-11", "002-12", "002-12", "002-13"]
    stays = pd.DataFrame(
        {"patientunitstayid": range(141764, 141770), "uniquepid": patients, "hospitalid": 59}
    ).assign(x=[0, 1, 1, 1, 0, 0])
    assert list(reduced(stays).x) == ["0", "1", "1", "0"]
    result = learn(stays)
    assert result.rows == 4 and "first-stay-kept" in [n.code for n in result.notice_details]
    assert len(reduced(stays, one_row="all")) == len(reduced(stays.drop(columns="uniquepid"))) == 6
    assert warned(stays.assign(patientunitstayid=[1, 1, 2, 3, 4, 5]))  # Parts of one stay.


def test_a_rule_that_cannot_be_applied_stops_the_run():
    frame = pd.DataFrame({"who": [1, 1, 2, 2], "x": [0, 0, 1, 1]})
    with pytest.raises(InputError, match=r"no column is known to name the patient.*`patient_id`"):
        learn(frame, study={"file": {"one_row": "first"}})
    assert learn(frame, study={"file": {"one_row": "first", "patient_id": "who"}}).rows == 2


def test_sites_of_one_table_may_each_number_their_patients_from_one():
    frame = pd.DataFrame({"site": [*"aaaaabbbbb"], "id": [*range(5)] * 2, "x": [0, 1] * 5})
    assert "Warning" not in " ".join(learn(frame, site_column="site").notices)
    twice = learn(pd.concat([frame] * 2), site_column="site", study={"file": {"one_row": "first"}})
    assert twice.sites == {"a": 5, "b": 5}
