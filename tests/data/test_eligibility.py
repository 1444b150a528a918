"""Eligibility, days between dates, a site's unit and a plausible range, against pandas."""

import numpy as np
import pandas as pd
import pytest
from support import clinic, learn, pairs, run_at, site_of

from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import run_plan
from fedcd.federation.agreement.flow import patient_flow
from fedcd.federation.cost import Cost
from fedcd.site.data import SiteData
from fedcd.site.policy import OPEN, Policy
from fedcd.site.private.rows import private_codes
from fedcd.site.sources import TableSource
from fedcd.study.errors import InputError
from fedcd.study.study_file import load_study

CRITERIA = {"eligibility": {"age": {"min": 18, "max": 85}, "stage": [2, 3]}}


def hospital(seed, rows=300):
    rng = np.random.default_rng(seed)
    age = np.where(rng.random(rows) < 0.05, np.nan, rng.integers(10, 95, rows))
    return clinic(seed, rows).assign(age=age)


def eligible(frame):
    return frame[frame.age.between(18, 85) & frame.stage.isin([2, 3])]


def opened(frame, study, policy=OPEN, name="west"):
    return SiteData(name, TableSource(read_table(frame)), policy, load_study(study), {})


def numbers(data, name):
    cells = data.cells(name)
    return cells.numbers()[cells.column.index].tolist()


def flow(frames, study):
    sites, cost = [site_of(name, frame) for name, frame in frames.items()], Cost()
    steps = run_plan(patient_flow(load_study(study)), sites, cost, lambda _line: None)
    return [(step.reason, step.excluded, step.left) for step in steps]


def test_the_flow_counts_each_criterion_in_order():
    frames = {name: hospital(seed) for seed, name in enumerate("abc")}
    pooled = pd.concat(frames.values())
    known, adults = int(pooled.age.notna().sum()), int(pooled.age.between(18, 85).sum())
    left = len(eligible(pooled))
    assert flow(frames, CRITERIA) == [
        ("Rows read", 0, 900),
        ("age is missing", 900 - known, known),
        ("age is under 18 or over 85", known - adults, adults),
        ("stage is not 2 or 3", adults - left, left),
    ]


def test_the_flow_counts_further_rows_and_costs_no_round_without_any_rule():
    frame = hospital(0).assign(patient_id=np.arange(300) // 2)
    assert flow({"a": frame}, {"file": {"one_row": "first"}})[1][1:] == (150, 150)
    assert list(patient_flow(load_study(None))) == []


@pytest.mark.parametrize("strategy", ["fed-hc-aipw", "fed-em", "fed-lim"])
def test_a_graph_is_that_of_the_eligible_rows_even_if_a_site_has_none(strategy):
    frames = {name: hospital(seed) for seed, name in enumerate("abc")}
    children = hospital(4, 40).assign(age=np.arange(40) % 17)
    restricted = learn(frames | {"d": children}, study=CRITERIA, strategy=strategy)
    by_hand = learn({name: eligible(f) for name, f in frames.items()}, strategy=strategy)
    assert pairs(restricted) == pairs(by_hand)
    assert [e.confidence for e in restricted.edges] == pytest.approx(
        [e.confidence for e in by_hand.edges], abs=0.02
    )


def test_under_the_default_policy_the_pooled_counts_stay_exact():
    frames = {name: hospital(seed) for seed, name in enumerate("abcd")}
    frames["d"] = frames["d"].assign(age=[50, 60] + [12] * 298, stage=2)
    sites = [site_of(name, frame, policy=Policy()) for name, frame in frames.items()]
    result = run_at(sites, masked=True, study=CRITERIA)
    by_hand = learn({name: eligible(frames[name]) for name in "abc"})
    assert pairs(result) == pairs(by_hand)


def test_what_a_site_says_in_clear_does_not_single_out_a_patient():
    frame = hospital(0).assign(weight=np.arange(300) / 4 + 50.1)

    def said(highest):
        data = opened(frame, {"eligibility": {"weight": {"max": highest}}}, Policy())
        return data.stated_rows, data.profiles

    assert said(50) == said(50.2) == said(50.4)  # No patient, one and two.
    assert said(57.4) == said(57.7)  # 30 patients and 31.


@pytest.mark.parametrize("policy", [Policy(), Policy(variables=("age",))])
def test_a_column_that_the_policy_keeps_back_is_no_criterion(policy):
    frame = hospital(0).assign(patient_id=np.arange(300))
    with pytest.raises(InputError, match="no column 'patient_id' that may be used"):
        opened(frame, {"eligibility": {"patient_id": {"max": 7}}}, policy).table  # noqa: B018


def test_a_site_is_not_excluded_for_spelling_the_levels_another_way():
    study = {"eligibility": {"stage": ["II", "III"]}}
    with pytest.raises(InputError, match="no row has a level that"):
        opened(hospital(0), study).table  # noqa: B018
    study["variables"] = {"stage": {"recode": {2: "II", 3: "III"}}}
    assert opened(hospital(0), study).table.rows == (hospital(0).stage > 1).sum()


def test_a_private_run_takes_the_eligible_patients():
    levels = {"variables": {"stage": {"levels": [1, 2, 3]}}, "only_declared": True}
    source = TableSource(read_table(hospital(0)))
    codes = private_codes("a", source, OPEN, load_study(CRITERIA | levels))
    assert (codes[0] + 1).tolist() == eligible(hospital(0)).stage.tolist()


@pytest.mark.parametrize("policy", [OPEN, Policy()])
def test_days_between_two_dates_replace_the_dates(policy):
    start = pd.date_range("2020-02-01", periods=40)
    end = start + pd.to_timedelta(np.arange(40) ** 2, "D")
    frame = pd.DataFrame({"entry": start, "seen": end.strftime("%d/%m/%Y")})
    study = {"variables": {"days": {"days_between": ["entry", "seen"]}}}
    with pytest.raises(InputError, match=r"not a date like 2024-03-31.*date_format"):
        opened(frame, study, policy).table  # noqa: B018
    study["sites"] = {"west": {"variables": {"days": {"date_format": "%d/%m/%Y"}}}}
    data = opened(frame, study, policy)
    assert numbers(data, "days") == [day**2 for day in range(40)]
    assert list(data.profiles) == ["days"]


def test_missing_codes_come_before_the_unit_and_the_range_after_it():
    frame = pd.DataFrame({"temperature": [98.6, 104, -9, 32, 212]})
    study = {
        "variables": {"temperature": {"missing": [-9], "range": [25, 45]}},
        "sites": {"west": {"variables": {"temperature": {"factor": 5 / 9, "offset": -160 / 9}}}},
    }
    assert numbers(opened(frame, study), "temperature") == pytest.approx(
        [37, 40, np.nan, np.nan, np.nan], nan_ok=True
    )


def test_a_list_stands_for_its_members():
    study = load_study({"lists": {"baseline": ["age", "sex"]}})
    assert study.expand(["stage", "Baseline", "AGE"]) == ["stage", "age", "sex"]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"eligibility": {"age": {}}}, "needs min, max or both"),
        ({"eligibility": {"age": {"minimum": 1}}}, "unknown key. Did you mean 'min'"),
        ({"eligibility": {"stage": "II"}}, "must be a list"),
        ({"eligibility": {"a": ["x"]}, "variables": {"a": {"levels": ["y"]}}}, "not among"),
        ({"lists": {"age": ["age"]}}, "Rename the list"),
        ({"variables": {"age": {"range": [9, 1]}}}, "lowest, highest"),
    ],
)
def test_a_wrong_study_is_refused(study, message):
    with pytest.raises(InputError, match=message):
        load_study(study)
