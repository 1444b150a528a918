"""Sites that disagree in ordinary ways, and columns that must stay at home."""

import numpy as np
import pandas as pd
import pytest
from support import CLINIC_EDGES, climb, clinic, clinics, learn, pairs

from fedcd import InputError
from fedcd.site.gate import Site
from fedcd.study.text import nearly_equal


def notices(result):
    return "\n".join(result.notices)


@pytest.fixture
def sent(monkeypatch):
    """Every header that any site sends."""
    headers, handle = [], Site.handle

    def spy(site, packet):
        reply = handle(site, packet)
        headers.append(reply[0].tobytes().decode())
        return reply

    monkeypatch.setattr(Site, "handle", spy)
    return headers


def test_case_padding_order_and_number_spelling_are_merged_and_reported():
    sites = clinics()
    messy = sites["site1"].assign(
        sex=lambda f: " " + f.sex.str.upper(), stage=lambda f: f.stage.map("{:.1f}".format)
    )
    sites["site1"] = messy.rename(columns={"smoker": " Smoker "}).iloc[:, ::-1]
    result = learn(sites)
    assert pairs(result) == CLINIC_EDGES
    assert result.levels == learn(clinics()).levels
    for merged in (
        "'Smoker', 'smoker' were merged",
        "'FEMALE', 'female' as 'female'",
        "'1', '1.0' as '1'",
    ):
        assert merged in notices(result)


def test_a_site_abstains_on_what_it_lacks_and_counts_in_the_rest():
    large, small = clinic(0, 3_000).drop(columns="outcome"), clinic(1, 150)
    small["smoker"] = None
    for mixture in ("LS", "GS", "GW", "LW"):
        result = learn({"large": large, "small": small}, mixture=mixture)
        assert pairs(result) == CLINIC_EDGES
    assert result.sites == {"large": 3_000, "small": 150}
    assert "Site large: no usable value of 'outcome'" in notices(result)


def test_default_missing_codes_and_real_levels():
    frame = pd.DataFrame({"x": ["", " ", "NA", "n/a", "?", ".", "None", "no", "yes"] * 3})
    assert climb(frame).levels == {"x": ("no", "None", "yes")}
    study = {"variables": {"x": {"levels": ["NA", "None", "no", "yes"]}}}
    assert climb(frame[frame.x == "NA"], study=study).notices == ()


def test_levels_that_differ_only_by_case_can_be_declared():
    genes = ["AA", "Aa", "aa"] * 40
    frame = pd.DataFrame({"gene": genes, "trait": [g.count("A") for g in genes]})
    assert pairs(climb(frame)) == []
    study = {"variables": {"gene": {"levels": ["AA", "Aa", "aa"]}}}
    assert pairs(climb(frame, study=study)) == [("gene", "trait")]


def test_aliases_and_recoding_join_different_codebooks():
    sites = clinics(2)
    sites["site1"] = sites["site1"].assign(sex=lambda f: (f.sex == "male") + 1)
    with pytest.raises(InputError, match="write 'sex' with different codes"):
        learn(sites)
    sites["site1"] = sites["site1"].rename(columns={"sex": "gender"})
    study = {"variables": {"sex": {"aliases": ["Gender"], "recode": {"1": "female", "2": "male"}}}}
    result = learn(sites, study=study)
    assert (pairs(result), result.levels["sex"]) == (CLINIC_EDGES, ("female", "male"))


def test_value_labels_meet_plain_codes_through_the_study(tmp_path):
    import pyreadstat

    coded = clinic(1).assign(sex=lambda f: (f.sex == "male") + 1.0)
    labels = {"sex": {1: "Frau", 2: "Mann"}}
    pyreadstat.write_sav(coded, tmp_path / "b.sav", variable_value_labels=labels)
    study = {"variables": {"sex": {"recode": {"1": "female", "2": "male"}}}}
    result = learn({"a": clinic(0), "b": tmp_path / "b.sav"}, study=study)
    assert (pairs(result), result.levels["sex"]) == (CLINIC_EDGES, ("female", "male"))


def test_sentinels_and_near_identical_labels_are_pointed_out_and_kept():
    frame = clinic(0).assign(age=np.random.default_rng(0).integers(30, 100, 400))
    frame.loc[:5, "stage"], frame.loc[:5, "age"], frame.loc[:5, "sex"] = 9, 999, "femal"
    with pytest.raises(InputError, match=r"missing = \[999\]"):
        learn(frame)
    result = learn(frame, study={"variables": {"age": {"range": [0, 1000]}}})
    for notice in ("'stage' holds '9'", "'femal' and 'female'"):
        assert notice in notices(result)
    assert "9" in result.levels["stage"]
    assert "holds" not in notices(learn(frame, study={"missing": [9, 999]}))


def test_deliberate_series_do_not_count_as_typos():
    assert (
        nearly_equal(
            ["stage I", "stage II", "grade 1", "grade 2", "HER2+", "HER2-", "type A", "type B"]
        )
        == []
    )
    assert nearly_equal(["non-smoker", "non smoker", "Zürich", "Zurich"]) == [
        ("Zurich", "Zürich"),
        ("non smoker", "non-smoker"),
    ]


@pytest.mark.parametrize("scale", [1e-4, 1, 1e7])
def test_quantile_bins_are_those_of_the_pooled_rows_however_they_are_split(scale):
    values = pd.DataFrame(
        {"x": np.sort(np.random.default_rng(0).lognormal(size=3_000) - 1) * scale}
    )
    result = learn({"low": values[:500], "high": values[500:]})
    assert result.levels == learn(values).levels
    cuts = [float(level[1:].split(",")[0]) for level in result.levels["x"][1:]]
    assert [(values.x <= cut).mean() for cut in cuts] == pytest.approx([1 / 3, 2 / 3], abs=0.03)
    assert "cut at shared quantiles" in notices(result)


def test_a_mostly_zero_measurement_keeps_zero_apart():
    dose = np.r_[np.zeros(700), np.random.default_rng(0).uniform(1, 50, 300)]
    assert learn(pd.DataFrame({"dose": dose})).levels["dose"] == ("(-inf, 0]", "(0, inf)")


@pytest.mark.parametrize(("closed", "high"), [("right", [6, 7]), ("left", [5, 6, 7])])
def test_a_value_on_a_cut_goes_to_the_closed_side(closed, high):
    frame = pd.DataFrame({"x": [4, 5, 6, 7] * 50})
    study = {"variables": {"x": {"bins": [5], "closed": closed}}}
    network = climb(frame.assign(y=frame.x.isin(high)), study=study).network()
    assert network.tables[1] == pytest.approx(np.eye(2), abs=0.02)


PRIVATE = {
    "patient": lambda i: f"QZ{i:05}",
    "MRN": lambda i: 7_340_000 + 37 * i,
    "row": lambda i: 55_000 + i,
    "admitted": lambda i: f"2019-{i % 12 + 1:02}-17",
    "seen": lambda i: pd.Timestamp("2018-03-01") + pd.Timedelta(days=i % 3),
    "contact": lambda i: f"qz{i % 4}@example.org",
    "notes": lambda i: f"QZ complains of pain on day {i}",
}


@pytest.mark.parametrize("rows", [2, 300])
def test_identifiers_dates_and_text_are_left_out_and_never_sent(sent, rows):
    sites = {"large": clinic(0), "other": clinic(1, rows)}
    for frame in sites.values():
        for name, make in PRIVATE.items():
            frame[name] = [make(i) for i in range(len(frame))]
    result = learn(sites)
    assert result.variables == ("outcome", "sex", "smoker", "stage")
    assert all(f"{name!r} seems to hold" in notices(result) for name in PRIVATE)
    assert not any(mark in "".join(sent).upper() for mark in ("QZ", "7340", "5500", "2019", "2018"))


def test_identifiers_stay_home_when_every_site_is_tiny(sent):
    sites = {f"s{n}": clinic(n, 2).assign(code=[f"QZ{n}041", f"QZ{n}042"]) for n in range(3)}
    assert "code" not in learn(sites).variables
    assert "QZ" not in "".join(sent)


def test_calling_an_identifier_categorical_does_not_release_it(sent):
    frame = clinic(0, 100).assign(id=[f"QZ{i}" for i in range(100)])
    with pytest.raises(InputError, match="'id', which seems to hold identifiers"):
        learn(frame, study={"variables": {"id": {"type": "categorical"}}})
    assert "QZ" not in "".join(sent)


def test_a_stray_word_among_measurements_is_refused_by_row_without_its_value(sent):
    frame = clinic(0).assign(crp=[f"{i / 7:.1f}" for i in range(400)])
    frame.loc[[3, 10], "crp"] = "QZ<5"
    with pytest.raises(InputError, match="column 'crp', rows 4, 11: the value is not a number"):
        learn(frame)
    assert "QZ" not in "".join(sent)
    assert "crp" in learn(frame, study={"variables": {"crp": {"recode": {"QZ<5": 2.5}}}}).variables


def test_a_site_column_splits_one_table():
    sites = {**clinics(2), "tiny": clinic(5, 2)}
    whole = pd.concat([frame.assign(Hospital=name) for name, frame in sites.items()])
    result = learn(whole.sample(frac=1, random_state=0), site_column="hospital", mixture="GS")
    assert result.sites == {"site0": 400, "site1": 400, "tiny": 2}
    assert result.edges == learn(sites, mixture="GS").edges
    drafted = {"variables": {"Hospital": {"levels": list(sites)}}}
    assert learn(whole, site_column="Hospital", study=drafted).variables == result.variables
    with pytest.raises(InputError, match="Did you mean 'Hospital'"):
        learn(whole, site_column="hospitl")


def test_rows_with_no_site_need_a_decision():
    whole = clinic(0).assign(centre=["a", "b"] * 199 + [None, "?"])
    with pytest.raises(InputError, match=r"rows 399, 400: no site is given.*--blank-site"):
        learn(whole, site_column="centre")
    assert learn(whole, site_column="centre", blank_site="other").sites == {
        "a": 199,
        "b": 199,
        "other": 2,
    }


def test_limits_name_the_variable():
    with pytest.raises(InputError, match="column 'drug': 201 levels, and the limit is 200"):
        learn(pd.DataFrame({"drug": [f"d{i}" for i in range(201)] * 10}))
    wide = pd.DataFrame({f"v{i:04}": ["a", "b", "a"] for i in range(2_001)})
    with pytest.raises(InputError, match=r"2,001 variables.*'v2000'"):
        learn(wide)


def test_wide_letters_are_read_and_units_in_cells_are_named_as_the_cause():
    frame = pd.DataFrame(
        {"x": ["1", "１", "−2"] * 20, "weight": [f"{50 + i}.5 kg" for i in range(60)]}
    )
    result = learn(frame)
    assert result.levels == {"x": ("-2", "1")}
    assert "'weight' seems to hold numbers with units" in notices(result)
