"""Identifiers are told by their values as well as their names, and notes are few and true."""

import numpy as np
import pandas as pd
import pytest
from support import clinic, learn

from fedcd.data.cells import as_read
from fedcd.data.reading import read_table
from fedcd.data.screening import profile
from fedcd.study.notices import MOST_PRINTED, note, printed, ranked, routine, warning
from fedcd.study.text import nearly_equal

RNG = np.random.default_rng(0)
SPARSE = RNG.choice(900_000, 300, replace=False) + 1_000


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("ptid", SPARSE, "identifiers"),
        ("SEQN", SPARSE, "identifiers"),
        ("randno", SPARSE, "identifiers"),
        ("x", RNG.choice(1_000, 300, replace=False), "identifiers"),
        ("pt", RNG.permutation(300), "identifiers"),
        ("cost", SPARSE, None),
        ("PT", RNG.integers(10, 30, 300), None),
        ("PT", RNG.normal(12, 1, 300), None),
        ("lipid", RNG.integers(100, 300, 300), None),
        ("days_since_index_date", RNG.integers(0, 4_000, 300), None),
        ("visit_date", RNG.integers(43_000, 45_000, 300), "dates"),
        *(
            ("x", [text, text.replace("19", "18")] * 150, "dates")
            for text in ("2019Q1", "2019m3", "Q1 2019", "2019-W05")
        ),
    ],
)
def test_what_is_withheld(name, values, kind):
    table = read_table(pd.DataFrame({"first": 0, name: values}))
    assert profile(as_read(table.columns[1], table)).withheld == kind


def test_other_words_that_are_spelled_alike_are_no_slips():
    words = ["LACS", "PACS", "TACS", "POCS", "STEMI", "NSTEMI", "typical", "atypical", "Iceland"]
    assert nearly_equal([*words, "Ireland", "hospital E", "hospital F", "north", "forth"]) == []
    for slip in (("anaemia", "anemia"), ("mael", "male"), ("randomised", "randomized")):
        assert nearly_equal(slip) == [slip]


def test_the_stroke_trial_gets_few_notes(real_data):
    result = learn(real_data / "ist.csv", site_column="COUNTRY", site_variable="COUNTRY")
    assert len(result.notices) <= 5
    assert "look alike" not in " ".join(result.notices)


def test_notes_do_not_grow_with_sites_and_columns(tmp_path):
    sites = {}
    for number in range(12):
        frame = clinic(number, 60).assign(**{f"constant_{k}": 1 for k in range(6)})
        frame[f"own_{number}"] = [0, 1, 99] * 20
        sites[f"ward {number}"] = path = tmp_path / f"{number}.csv"
        path.write_text("Export\n" * (number + 1) + frame.to_csv(index=False))
    _, *notices = learn(sites).notices  # The first asks for tiers.
    assert len(notices) <= 5
    assert all(f"'own_{number}' holds '99'" in notices[0] for number in range(12))


def test_no_note_says_that_a_value_of_a_column_that_was_left_out_was_kept():
    large = clinic(0).assign(code=[f"Q{row}" for row in range(400)])
    text = " ".join(learn({"a": large, "b": clinic(1, 9).assign(code="unknown")}).notices)
    assert "'code' seems to hold identifiers" in text and "was kept" not in text


def test_warnings_come_first_and_the_rest_are_counted():
    decisions = [note("decide", f"decide {n}") for n in range(MOST_PRINTED)]
    notes = ranked([routine("binned", "binned"), *decisions, warning("x", "x")])
    assert [str(notes[n]) for n in (0, 1, -1)] == ["Warning: x", "decide 0", "binned"]
    *shown, last = printed(notes)
    assert (len(shown), shown[1]) == (MOST_PRINTED, "Note: decide 0")
    assert "2 more notes" in last
