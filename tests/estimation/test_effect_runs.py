"""`effect` under policies, masks and checkpoints, from the command, and on bad input."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import cli, learn, site_of, write_csvs

import fedcd
from fedcd import EffectResult, InputError
from fedcd.deployment.engines.local import run_job
from fedcd.federation.checkpoint import Checkpoint
from fedcd.site.policy import Policy
from fedcd.study.settings import EffectSettings
from fedcd.study.study_file import Study
from simulations.effects.generator import Observational

ASKED = {"treatment": "drug", "outcome": "outcome", "adjust": "age,marker,smoker", "imputations": 3}
TIMED = {**ASKED, "time": "time", "horizon": 1}


def by_site(frame):
    return {f"s{site}": own.drop(columns="site") for site, own in frame.groupby("site")}


@pytest.fixture(scope="module")
def frame():
    return Observational("survival", rows=900).frame()


def deployed(frames, policy, masked, folder=None, progress=lambda _line: None, **asked):
    study, settings = Study(), EffectSettings(**asked)
    sites = [site_of(name, own, policy=policy, secret=b"s") for name, own in frames.items()]
    checkpoint = folder and Checkpoint(folder, study, settings)
    options = {"deployed": True, "masked": masked, "checkpoint": checkpoint}
    return run_job(sites, study, settings, progress, **options)


def test_masked_under_the_default_policy_it_gives_the_same_and_resumes(frame, tmp_path):
    free, lines = fedcd.effect(by_site(frame), **TIMED, progress=False), []

    def crash(line):
        if line.startswith("Round 7"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        deployed(by_site(frame), Policy(), True, tmp_path / "kept", crash, **TIMED)
    found = deployed(by_site(frame), Policy(), True, tmp_path / "kept", lines.append, **TIMED)
    assert sum("from the checkpoint" in line for line in lines) == 5
    assert (found.effects, found.baseline) == (free.effects, free.baseline)
    assert found.treated.model_copy(update={"overlap": free.treated.overlap}) == free.treated
    assert found.treated.overlap == pytest.approx(free.treated.overlap, abs=8)
    assert found.heterogeneity == free.heterogeneity and found.rounds <= 30
    assert len(free.site_effects) == 3 and not found.site_effects
    found.save(tmp_path / "out")
    assert "keep their own estimates out" in (tmp_path / "out" / "report.html").read_text()


def test_in_clear_the_policy_refuses_or_keeps_small_counts_back(frame):
    with pytest.raises(InputError, match="secure aggregation"):
        deployed(by_site(frame), Policy(), False, **TIMED)
    found = deployed(by_site(frame), Policy(release=["tables"]), False, **TIMED)
    assert len(found.times) < 20 and not found.treated.overlap and found["hazard_ratio"].high < 1


def test_fifty_confounders_run_under_the_default_policy_but_not_on_too_few_patients():
    study = Observational("binary", holes="none", further_covariates=47, rows=1200)
    asked = {**ASKED, "adjust": study.covariates, "knots": 0}
    assert len(deployed(by_site(study.frame()), Policy(), True, **asked).adjust) == 50
    with pytest.raises(InputError, match="3 patients for each parameter"):
        deployed(by_site(study.frame()[::9]), Policy(), True, **asked)


@pytest.mark.parametrize(("horizon", "advice"), [(3, "up to 1.95"), (3650, "mean follow-up is")])
def test_a_horizon_out_of_reach_leaves_the_hazard_ratio(frame, horizon, advice, tmp_path):
    found, usual = (
        fedcd.effect(by_site(frame), **TIMED | {"horizon": each}, progress=False)
        for each in (horizon, 1)
    )
    assert [effect.measure for effect in found.effects] == ["hazard_ratio"]
    assert found["hazard_ratio"].estimate == pytest.approx(usual["hazard_ratio"].estimate, rel=0.05)
    assert found.treated.outcome is None and any(advice in notice for notice in found.notices)
    found.save(tmp_path)
    assert EffectResult.load(tmp_path).effects == found.effects


def test_the_command_saves_a_result_whose_names_stay_text(frame, tmp_path):
    odd = {"drug": "<script>d</script>", "marker": "=marker, mg"}
    files, out = write_csvs(tmp_path, by_site(frame.rename(columns=odd))), tmp_path / "out"
    flags = ["--treatment", odd["drug"], "--outcome", "outcome", "--time", "time", "--horizon", 1]
    done = cli("effect", *files, *flags, "--adjust", 'age,"=marker, mg"', "--out", out)
    assert done.returncode == 0 and "hazard ratio" in done.stdout, done.stderr
    stored = json.loads((out / "effect.json").read_text())
    assert stored["format_version"] == 1
    assert [e["measure"] for e in stored["effects"]] == [
        "risk_difference",
        "risk_ratio",
        "hazard_ratio",
    ]
    page = (out / "report.html").read_text()
    assert (
        not re.search("<script|https?:", page)
        and "'=marker, mg" in (out / "baseline.csv").read_text()
    )
    for words in (
        "risk over time",
        "At risk",
        "restricted mean",
        "were imputed",
        "E-value",
        "Overlap",
        "Cochran",
        "methods section",
    ):
        assert words in page
    with pytest.raises(InputError, match="--overwrite"):
        EffectResult.load(out).save(out)
    with pytest.raises(InputError, match="choose another folder"):
        learn(frame, out=out, overwrite=True)


def test_a_stored_effect_opens():
    """Never regenerate this sample."""
    sample = Path(__file__).parents[1] / "formats" / "effect-1" / "effect.json"
    assert EffectResult.load(sample)["hazard_ratio"].estimate == pytest.approx(0.689, abs=1e-3)


@pytest.mark.slow
@pytest.mark.ray
def test_ray_gives_the_same(frame):
    found = [
        fedcd.effect(by_site(frame), **TIMED, engine=e, progress=False) for e in ("local", "ray")
    ]
    assert found[0].effects == found[1].effects and found[1].settings["engine"] == "ray"


TIERS = {"knowledge": {"tiers": [["age"], ["drug"], ["marker"]]}}


@pytest.mark.parametrize(
    ("change", "asked", "message"),
    [
        ({"drug": 1}, ASKED, "one arm only"),
        ({"outcome": lambda f: f.outcome.mask(f.drug == 1)}, ASKED, "one arm only"),
        ({"drug": lambda f: f.site % 2}, ASKED, "fixed by site"),
        ({"drug": lambda f: (f.age > 0) * 1}, ASKED, "do not overlap"),
        ({"outcome": lambda f: (f.age > 0) * 1}, ASKED, "separation"),
        (
            {"outcome": lambda f: f.outcome * f.drug},
            ASKED,
            "No patient with drug = 0 had the event",
        ),
        ({"time": lambda f: f.time - 0.01}, TIMED, "'time': a time is negative"),
        ({"age": lambda f: f.age.mask(f.drug == 1)}, ASKED, "drug = 1 has a value of 'age'"),
        ({"outcome": lambda f: f.outcome + 1 + f.smoker}, {**TIMED, "event": 2}, "--censored"),
        ({"dead": lambda f: f.smoker}, TIMED, "looks like death.*--competing dead"),
        ({}, {**ASKED, "estimand": "every"}, "Choose from: all, treated, overlap"),
        ({}, {**ASKED, "by": "age"}, "cut points"),
        ({}, {**ASKED, "adjust": "agee"}, "Did you mean 'age'"),
        ({}, {**ASKED, "adjust": "age,Drug"}, "named twice"),
        ({}, {**ASKED, "adjust": None}, "how confounding is dealt with"),
        ({}, {**ASKED, "horizon": 1}, "goes with --time"),
        ({}, {**ASKED, "study": TIERS}, "'marker' can follow 'drug'"),
        ({"drug": lambda f: f.drug + 1}, ASKED, "--treated and --control"),
        ({"drug": lambda f: f.time}, ASKED, "is a measurement"),
        ({"outcome": lambda f: f.outcome + 1}, TIMED, "with --event"),
    ],
)
def test_bad_input_is_refused_with_its_cause(frame, change, asked, message):
    with pytest.raises(InputError, match=message):
        fedcd.effect(by_site(frame.assign(**change)), **asked, progress=False)


def test_a_copy_of_the_event_among_the_covariates_is_named(frame):
    worded = frame.assign(copy=frame.outcome, drug=frame.drug.map({0: "Placebo", 1: "aspirin"}))
    found = fedcd.effect(by_site(worded), **TIMED | {"adjust": "age,copy"}, progress=False)
    assert found.treated.level == "aspirin"
    assert any(notice.startswith("A level of 'copy'") for notice in found.notices)


def test_a_site_with_one_arm_or_no_outcome_still_counts(frame):
    frames = by_site(frame)
    treated = frames["s0"][frames["s0"].drug == 1]
    more = {**frames, "s8": frames["s1"][:10].assign(outcome=np.nan), "s9": treated}
    found, without = (
        fedcd.effect(each, **ASKED, knots=0, progress=False) for each in (more, frames)
    )
    assert found.effects[0].estimate == pytest.approx(without.effects[0].estimate, abs=0.02)
    assert (found.patients, found.sites_taking_part) == (len(frame) + 10 + len(treated), 5)
    assert any("one arm only" in notice for notice in found.notices)


def test_a_graph_gives_the_set_and_the_range_whether_or_not_it_has_the_edge(frame, result_of):
    levels = {name: ["0", "1"] for name in ("age", "marker", "smoker", "drug", "outcome")}
    edges = [("age", "drug", False), ("age", "outcome"), ("marker", "outcome")]
    graphs = [result_of(levels, edges + more, sparsity=1) for more in ([], [("drug", "outcome")])]
    asked = {"treatment": "drug", "outcome": "outcome", "progress": False}
    found, linked = (fedcd.effect(by_site(frame), graph=graph, **asked) for graph in graphs)
    assert found.effects == linked.effects
    assert [own.name for own in found.adjust] == ["age", "marker"] and found.rounds <= 30
    (other,) = found.alternatives
    alone = fedcd.effect(by_site(frame), adjust=other.adjust, **asked)
    assert other.adjust == ["marker"]
    assert np.isclose(other.effects[0].estimate, alone.effects[0].estimate, atol=0.003)
    low, high = found.effects[0].low, found.effects[0].high
    assert low < found.estimators["doubly robust"].high < high == other.effects[0].high
    assert any("allows 2 adjustment sets" in notice for notice in found.notices)
