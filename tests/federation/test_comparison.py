"""Exports that disagree, or whose codes mislead: each stops, and its remedy gives the right value.

The files are made up. The right values are those of statsmodels on the corrected, pooled rows.
"""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedcd
from fedcd.cli.main import app
from fedcd.data.faults import wild_values
from fedcd.study.missing_codes import missing_numbers
from simulations.agreement import FAULTS, hospital, is_stopped

CASES = Path(__file__).with_name("cases")
DEATH = {"treatment": "drug", "outcome": "died"}
SURVIVAL = {"treatment": "arm", "outcome": "dead", "horizon": 730, "randomised": True}


def files(case, *sites):
    return {site: CASES / case / f"{site}.csv" for site in sites}


def effect(sites, measure=None, **asked):
    effects = fedcd.effect(sites, progress=False, **asked).effects
    return next(each.estimate for each in effects if measure in (None, each.measure))


def stop(sites, **asked):
    with pytest.raises(fedcd.InputError) as stopped:
        effect(sites, **asked)
    return str(stopped.value)


def advised(message, block=0):
    """The study that consists of one of the message's blocks of indented lines."""
    blocks = "".join(f"{s}\n" if s.startswith("    ") else "\0" for s in message.splitlines())
    return tomllib.loads([lines for lines in blocks.split("\0") if lines][block])


def at_site(site, variable, **coding):
    return {"sites": {site: {"variables": {variable: coding}}}}


def check(file):
    done = CliRunner().invoke(app, ["check", str(file)])
    return f"{done.stdout}{done.exception or ''}"


@pytest.mark.parametrize("masked", [False, True])
def test_a_laboratory_value_in_another_unit(masked, tmp_path):
    sites = files("lab-unit-differs-by-site", "north", "south", "west")
    asked = DEATH | {"adjust": "age,creatinine"}
    if masked:
        asked["policy"] = tmp_path / "policy.toml"
        asked["policy"].write_text("[policy]\n")
    message = stop(sites, **asked)
    assert "Site west: the values of 'creatinine' are about 90 times larger" in message
    assert advised(message) == at_site("west", "creatinine", factor=0.011)
    assert effect(sites, study=advised(message), **asked) == pytest.approx(0.003, abs=0.01)


def test_a_graph_is_stopped_too_until_the_difference_is_confirmed():
    sites = files("lab-unit-differs-by-site", "north", "south", "west")
    with pytest.raises(fedcd.InputError, match="another unit") as stopped:
        fedcd.learn(sites, progress=False)
    confirmed = advised(str(stopped.value), 1)
    assert confirmed == {"variables": {"creatinine": {"sites_differ": True}}}
    assert "creatinine" in fedcd.learn(sites, study=confirmed, progress=False).variables


def test_a_time_in_another_unit():
    sites = files("time-unit-differs-by-site", "north", "south")
    asked = SURVIVAL | {"time": "time", "horizon": 36.5}
    assert "'time' are about 27 times" in stop(sites, **asked)
    study = at_site("north", "time", factor=1 / 30.4375)
    assert effect(sites, study=study, **asked) == pytest.approx(-0.205, abs=0.005)


@pytest.mark.parametrize("words", [False, True])
def test_an_outcome_with_other_codes(words):
    sites = {s: pd.read_csv(f) for s, f in files("outcome-coded-by-site", "north", "south").items()}
    event, recode = "1", {1: 0, 2: 1}
    if words:
        sites["north"]["died"] = sites["north"].died.map({0: "Alive", 1: "Dead"})
        sites["south"]["died"] = sites["south"].died.map({1: "Alive", 2: "Deceased"})
        event, recode = "Dead", {"Deceased": "Dead"}
    asked = DEATH | {"adjust": "age,z", "event": event}
    assert "write 'died' with different codes" in stop(sites, **asked)
    study = at_site("south", "died", recode=recode)
    assert effect(sites, study=study, **asked) == pytest.approx(-0.063, abs=0.005)


def test_a_large_site_that_never_has_the_event():
    sites = {s: pd.read_csv(f) for s, f in files("outcome-coded-by-site", "north", "south").items()}
    sites["south"]["died"] = 0
    assert "Site south: the outcome 'died' lacks a level" in stop(sites, randomised=True, **DEATH)


def test_a_column_the_other_way_round():
    file, asked = CASES / "one-site-reverses-codes" / "site.csv", DEATH | {"site_column": "site"}
    message = stop(file, adjust="creatinine", **asked)
    assert message.startswith("Site C: 'died' runs the other way") and "'drug'" not in message
    assert stop(file, randomised=True, **asked) == message
    estimate = effect(file, study=advised(message), adjust="creatinine", **asked)
    assert estimate == pytest.approx(-0.075, abs=0.006)


def test_a_family_of_missing_codes():
    file = CASES / "castor-missing-codes" / "site.csv"
    asked = {"treatment": "arm", "outcome": "qol", "randomised": True}
    assert "missing = [-99, -98, -97, -96, -95]" in stop(file, **asked)
    study = {"missing": list(range(-99, -94))}
    assert effect(file, study=study, **asked) == pytest.approx(4.88, abs=0.3)


def test_a_word_for_missing_is_not_taken_for_survival():
    frame = pd.read_csv(CASES / "castor-missing-codes" / "words.csv", sep=";")
    asked = DEATH | {"adjust": "age", "event": "1"}
    assert effect(frame, **asked) == pytest.approx(0.384 - 0.230, abs=0.015)
    for code in ("unknown", "9", "-99"):
        coded = frame.assign(died=frame.died.where(frame.died.isin(["0", "1"]), code))
        assert advised(stop(coded, **asked)) == {"variables": {"died": {"missing": [code]}}}


@pytest.mark.parametrize("name", ["site", "outcome"])
def test_a_flag_that_is_yes_or_blank(name):
    file = CASES / "flag-or-blank-not-adjusted" / f"{name}.csv"
    asked = DEATH | {"adjust": "age,diabetes"}
    study = advised(stop(file, **asked))
    assert effect(file, study=study, **asked) == pytest.approx(-0.082, abs=0.005)


def test_a_graph_does_not_take_a_flag_of_ones_for_a_constant():
    frame = pd.read_csv(CASES / "flag-or-blank-not-adjusted" / "site.csv")
    frame["diabetes"] = frame.diabetes.map({"Y": 1})
    with pytest.raises(fedcd.InputError, match="'1' or blank") as stopped:
        fedcd.learn(frame, progress=False)
    result = fedcd.learn(frame, study=advised(str(stopped.value)), progress=False)
    assert any("diabetes" in (edge.source, edge.target) for edge in result.edges)


def test_a_number_that_only_sorts_the_labels_does_not_hide_their_meaning():
    frame = pd.read_csv(CASES / "flag-or-blank-not-adjusted" / "site.csv")
    labelled = frame.assign(
        drug=frame.drug.map({0: "0_placebo", 1: "1_aspirin"}),
        died=frame.died.map({1: "1 = yes", 0: "2 = no"}),
    )
    asked = DEATH | {"adjust": "age", "auxiliary": "none"}
    assert effect(labelled, **asked) == pytest.approx(effect(frame, **asked))


@pytest.mark.parametrize("wild", [70_000, 999, 0])
def test_a_wild_value_does_not_flatten_the_slope_of_a_regression(wild):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kg": rng.normal(75, 10, 400).round(1)})
    frame["sbp"] = 90 + 0.5 * frame.kg + rng.normal(0, 5, 400)
    frame.loc[[3, 50], "kg"] = wild
    asked = {"outcome": "sbp", "terms": "kg", "progress": False}
    with pytest.raises(fedcd.InputError, match="'kg' has values far beyond"):
        fedcd.regress(frame, **asked)
    result = fedcd.regress(frame, study={"variables": {"kg": {"range": [30, 250]}}}, **asked)
    slope = np.polyfit(*frame.drop([3, 50]).to_numpy().T, 1)[0]
    assert result.coefficients[0].adjusted.estimate == pytest.approx(slope, abs=0.01)


def test_a_flag_at_one_site_alone():
    frame = pd.read_csv(CASES / "flag-or-blank-not-adjusted" / "site.csv")
    sites = {"a": frame[:450].fillna("N"), "b": frame[450:]}
    message = stop(sites, adjust="age,diabetes", **DEATH)
    assert advised(message) == at_site("b", "diabetes", recode={"": "N"})


def test_an_indicator_that_marks_censoring():
    file = CASES / "cnsr-taken-as-event" / "adtte.csv"
    asked = SURVIVAL | {"treatment": "TRT01P", "outcome": "CNSR", "time": "AVAL"}
    assert "marks censoring" in stop(file, **asked)
    assert effect(file, "hazard_ratio", event="0", **asked) == pytest.approx(0.707, abs=0.002)


def test_a_time_that_only_the_dead_have():
    sites = files("time-blank-when-censored", "north", "south")
    assert "Site south: the patients whose 'dead' is '0' have no 'days'" in stop(
        sites, time="days", **SURVIVAL
    )
    frame = pd.read_csv(CASES / "time-blank-when-censored" / "site.csv")
    asked = SURVIVAL | {"outcome": "vital_status", "time": "days_to_death"}
    assert "have no 'days_to_death'" in stop(frame, **asked)
    frame["days_to_death"] = frame.days_to_death.fillna(frame.days_to_last_follow_up)
    assert effect(frame, "hazard_ratio", **asked) == pytest.approx(0.615, abs=0.002)


def test_follow_up_as_dates_or_as_a_duration(tmp_path):
    file = CASES / "time-as-dates-or-duration" / "dates.csv"
    assert "days_between" in stop(file, time="end_date", **SURVIVAL)
    study = {"variables": {"days": {"days_between": ["start_date", "end_date"]}}}
    frame = pd.read_csv(file, parse_dates=["start_date", "end_date"])
    frame["days"] = frame.pop("end_date") - frame.pop("start_date")
    frame.to_parquet(tmp_path / "duration.parquet")
    for data in (file, frame, tmp_path / "duration.parquet"):
        estimate = effect(data, "hazard_ratio", time="days", study=study, **SURVIVAL)
        assert estimate == pytest.approx(0.643, abs=0.002)


@pytest.mark.parametrize("wild", [68_000, -99])
def test_one_wild_outcome_stops_and_a_range_answers_it(wild, tmp_path):
    sites = {name: hospital(np.random.default_rng(0), 300) for name in "abc"}
    asked = {"treatment": "drug", "outcome": "weight", "randomised": True}
    sites["b"].loc[0, "weight"] = np.nan
    right = effect(sites, **asked)
    sites["b"].loc[0, "weight"] = wild
    (policy := tmp_path / "policy.toml").write_text("[policy]\n")
    assert "At 1 site, 'weight' has values far beyond" in stop(sites, policy=policy, **asked)
    study = {"variables": {"weight": {"range": [20, 300]}}}
    assert effect(sites, study=study, **asked) == pytest.approx(right)


def test_a_range_does_not_hide_another_unit():
    sites = files("lab-unit-differs-by-site", "north", "south", "west")
    study = {"variables": {"creatinine": {"range": [0.1, 25]}}}
    assert "most values lie outside" in stop(sites, study=study, adjust="creatinine", **DEATH)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("castor-missing-codes/site.csv", "as a code for missing is"),
        ("cnsr-taken-as-event/adtte.csv", "seems to mark censoring"),
        ("flag-or-blank-not-adjusted/site.csv", "is 'Y' or blank"),
        ("time-blank-when-censored/south.csv", "have no 'days'"),
    ],
)
def test_check_finds_what_one_file_shows(file, words):
    assert words in check(CASES / file) and "No problem found" not in check(CASES / file)


def test_check_does_not_send_its_user_to_check(tmp_path):
    hospital(np.random.default_rng(0), 100).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "site.toml").write_text("name = 'a'\ndata = 'a.csv'\n[policy]\n")
    shown = check(f"--site-file={tmp_path / 'site.toml'}")
    assert "min_count" in shown and "fedcd check" not in shown


def test_check_shows_wild_values_and_labels_that_look_alike(tmp_path):
    frame = hospital(np.random.default_rng(0), 500)[["creatinine", "male"]].dropna()
    frame.to_csv(tmp_path / "clean.csv", index=False)
    assert "No problem found" in check(tmp_path / "clean.csv")
    frame.iloc[:6, 0] *= 88.4
    frame["site"] = frame.pop("male").map({0: "St. Mary", 1: "St Mary"})
    frame.to_csv(tmp_path / "site.csv", index=False)
    shown = check(tmp_path / "site.csv")
    assert "(rows 2, 3, 4, 5, 6, 7)" in shown and "look alike" in shown
    assert list(fedcd.learn(frame, site_column="site", progress=False).sites) == ["St Mary"]


def test_long_tails_and_real_nineties_are_no_faults():
    rng = np.random.default_rng(0)
    costs = [rng.lognormal(0, 1.5, rows) for rows in (12, 40, 200, 2000) for _ in range(50)]
    assert not any(len(wild_values(each)) for each in costs)
    assert missing_numbers(np.arange(70.0, 100)) == []
    assert missing_numbers(np.r_[np.arange(30.0, 100), 998, 999]) == [998, 999]


def test_case_mix_passes_and_each_fault_stops():
    assert not any(map(is_stopped, range(6)))
    assert all(is_stopped(0, fault) for fault in FAULTS if fault != "none")


def test_levels_that_a_site_uses_side_by_side_are_no_other_codes():
    held = {"a": "xyz", "b": "xyz", "c": "xy", "d": "yz"}
    frames = {
        site: pd.DataFrame({"ward": [*levels * 150], "sex": ["f", "m"] * (75 * len(levels))})
        for site, levels in held.items()
    }
    assert fedcd.describe(frames, progress=False).patients == 1500
