"""Studies that broke simpler methods, each against its truth or a pooled analysis."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from statsmodels.duration.survfunc import CumIncidenceRight
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fedcd
from fedcd import InputError
from fedcd.estimation.regression import pool
from fedcd.sums.gaussian.holes import RowsWithHoles
from simulations.effects.generator import SCENARIOS, Observational


def effect(frame, **asked):
    return fedcd.effect(frame, **{"treatment": "drug", "outcome": "died", **asked}, progress=False)


def width(interval):
    return interval.high - interval.low


def confounded(seed, rows=3000):
    """The drug does nothing. `risk` raises both its chance and that of death."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows)
    drug, died = (rng.random((2, rows)) < expit(risk - 0.4)) * 1
    return rng, pd.DataFrame({"risk": risk.round(3), "drug": drug, "died": died})


def test_filled_holes_have_the_conditional_mean_and_covariance():
    rng = np.random.default_rng(0)
    covariance, means = np.cov(rng.normal(size=(4, 7))), rng.normal(size=4)
    rows = RowsWithHoles(np.tile([np.nan, 1.0, np.nan, -2.0], (20_000, 1)))
    holes, seen = [0, 2], [1, 3]
    slopes = covariance[np.ix_(holes, seen)] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    left = covariance[np.ix_(holes, holes)] - slopes @ covariance[np.ix_(seen, holes)]
    expected, summed = rows.expected(means, np.linalg.inv(covariance))
    assert expected[0, holes] == pytest.approx(slopes @ ([1, -2] - means[seen]))
    assert summed[np.ix_(holes, holes)] / 20_000 == pytest.approx(left)
    drawn = rows.drawn(means, np.linalg.inv(covariance), rng)[:, holes]
    assert np.cov(drawn.T) == pytest.approx(left, abs=0.03)


def test_rubins_rules_by_hand():
    pooled = pool(np.array([1.0, 2.0, 3.0]), np.array([1.0, 2.0, 3.0]))
    assert pooled == pytest.approx((2, 2 + 4 / 3, 2 / 0.4**2, 0.4))


@pytest.mark.parametrize("name", ["blocks", "site-lacks-confounder", "25-covariates", "skewed"])
def test_imputation_comes_close_to_the_data_before_the_holes(name):
    study = replace(SCENARIOS[name], seed=3)
    asked = {**study.question(), "imputations": 5, "knots": 3}
    imputed, full = (effect(s.frame(), **asked) for s in (study, replace(study, holes="none")))
    assert imputed.patients == study.rows and 0 < imputed.imputation.missing_information < 0.5
    assert abs(imputed.effects[0].estimate - full.effects[0].estimate) < width(full.effects[0]) / 4
    if name == "blocks":
        (complete_cases, _), reach = imputed.imputation.complete_cases, width(full.effects[0])
        assert abs(complete_cases.estimate - full.effects[0].estimate) > reach


def test_sites_of_ten_patients_all_count():
    study = Observational("binary", holes="none", sites=60, rows=600)
    found = effect(study.frame(), **study.question())
    assert (found.patients, found.sites_taking_part) == (600, 60)
    assert found.effects[0].low < np.diff(study.truth()).item() < found.effects[0].high


def test_another_column_of_the_file_corrects_missing_outcomes():
    rng, frame = confounded(1)
    frame["died"] = frame.risk + rng.normal(size=len(frame))
    frame["early"] = frame.died + 0.5 * rng.normal(size=len(frame))
    full = effect(frame, adjust="risk", knots=0).effects[0]
    frame["died"] = frame.died.mask(
        (frame.drug == 1) & (rng.random(len(frame)) < expit(2 * frame.early - 2))
    )
    helped, alone = (effect(frame, adjust="risk", knots=0, auxiliary=a) for a in (None, "none"))
    assert helped.imputation.auxiliary == ["early"]
    assert abs(helped.effects[0].estimate - full.estimate) < width(full) / 3
    assert abs(alone.effects[0].estimate - full.estimate) > width(full)


def test_the_tipping_point_moves_the_interval_to_no_effect():
    rng, frame = confounded(2)
    frame["died"] = frame.risk + 0.3 * frame.drug + rng.normal(size=len(frame))
    lost = (frame.drug == 1) & (rng.random(len(frame)) < 0.3)
    found = effect(frame.assign(died=frame.died.mask(lost)), adjust="risk", knots=0)
    (point,) = found.imputation.tipping_points
    shifted = effect(frame.assign(died=frame.died + point.shift * lost), adjust="risk", knots=0)
    assert (point.arm, point.missing) == ("treated", lost.sum())
    assert shifted.effects[0].low == pytest.approx(0, abs=0.05)


def test_under_a_competing_event_the_risks_are_aalen_johansens():
    study = replace(SCENARIOS["competing"], sites=1)
    frame, asked = study.frame(), {**study.question(), "adjust": None, "randomised": True}
    found = effect(frame, **asked)
    assert (found.censored, found.competing) == (["outcome = 0"], ["outcome = 2"])
    for level, arm in enumerate((found.control, found.treated)):
        rows = frame[frame.drug == level]
        curve = CumIncidenceRight(rows.time, rows.outcome.astype(int))
        last = np.searchsorted(curve.times, 1, "right") - 1
        assert arm.outcome.estimate == pytest.approx(curve.cinc[0][last], abs=1e-3)
        assert width(arm.outcome) == pytest.approx(2 * 1.96 * curve.cinc_se[0][last], rel=0.03)
        assert arm.at_risk[::20] == [len(rows), (rows.time > 1).sum()]
    apart = frame.assign(outcome=(frame.outcome == 1) * 1, death=(frame.outcome == 2) * 1)
    assert effect(apart, **asked, competing="death").effects == found.effects


def test_the_restricted_mean_without_censoring_is_a_plain_mean():
    rng, frame = confounded(3)
    frame = frame.assign(years=rng.exponential(2 + frame.drug), died=1)
    frame.loc[frame.years > 6, ["years", "died"]] = 6, 0
    found = effect(frame, randomised=True, time="years", horizon=3)
    means = frame.years.clip(upper=3).groupby(frame.drug).agg(["mean", "sem"])
    difference = found.restricted_mean.difference
    assert difference.estimate == pytest.approx(means["mean"].diff()[1], abs=0.005)
    assert width(difference) == pytest.approx(2 * 1.96 * np.hypot(*means["sem"]), rel=0.03)
    assert found.proportional_hazards_p_value > 0.01
    crossing = frame.assign(
        years=np.where(frame.drug, 2.2 * rng.weibull(2, len(frame)), frame.years)
    )
    assert (
        effect(crossing, randomised=True, time="years", horizon=3).proportional_hazards_p_value
        < 1e-6
    )


def test_the_year_of_entry_and_a_short_follow_up_do_not_lower_the_risk():
    study = replace(SCENARIOS["staggered"], rows=5000)
    frame = study.frame()
    cut = (frame.site == 0) & (frame.time > 0.4)
    frame.loc[cut, ["time", "outcome"]] = 0.4, 0
    found = effect(frame, **study.question())
    for arm, truth in zip((found.control, found.treated), study.truth(), strict=True):
        assert arm.outcome.low < truth < arm.outcome.high and width(arm.outcome) < 0.08


def test_patients_without_a_counterpart_are_named_and_other_estimands_work():
    rng, frame = confounded(4)
    frame["nodes"] = (
        rng.poisson(4, len(frame)) * (rng.random(len(frame)) < 0.5) * rng.integers(1, 4, len(frame))
    )
    frame["drug"] *= frame.nodes > 0
    frame["died"] = frame.risk + (frame.nodes > 0) * (1 + frame.drug) + rng.normal(size=len(frame))
    with pytest.raises(InputError, match=r"nodes = 0 \(5\d% of all.*--estimand treated.*nodes = "):
        effect(frame, adjust="risk,nodes")
    for estimand in ("treated", "overlap"):
        found = effect(frame, adjust="risk,nodes", estimand=estimand)
        assert found.estimand == estimand and found.effects[0].low < 1 < found.effects[0].high


def test_a_gap_that_only_two_variables_show_is_found():
    rng, frame = confounded(5)
    frame["frail"] = rng.integers(2, size=len(frame))
    frame["drug"] *= ~((frame.frail == 1) & (frame.risk < 0))
    with pytest.raises(InputError, match=r"frail = 1 and risk up to"):
        effect(frame, adjust="risk,frail")


def test_the_estimands_are_weighted_means_of_the_patients_own_effects():
    rng, frame = confounded(6, 20_000)
    frame["died"] = frame.risk + frame.drug * (1 + frame.risk) + 0.3 * rng.normal(size=len(frame))
    chance = expit(frame.risk - 0.4)
    for estimand, weights in (("treated", frame.drug), ("overlap", chance * (1 - chance))):
        found = effect(frame, adjust="risk", estimand=estimand, knots=0).effects[0]
        assert found.estimate == pytest.approx(
            np.average(1 + frame.risk, weights=weights), abs=0.03
        )


@pytest.mark.parametrize("wild", [1, 60])
def test_wild_values_do_not_undo_the_adjustment(wild):
    _, frame = confounded(7)
    frame["risk"] = np.exp(frame.risk / 3).round(3)
    clean = effect(frame, adjust="risk").effects[0]
    frame.loc[: wild - 1, "risk"] *= 1000
    found = effect(frame, adjust="risk")
    assert found.effects[0].estimate == pytest.approx(clean.estimate, abs=width(clean) / 6)
    assert any("far from all others" in notice for notice in found.notices)


@pytest.mark.parametrize("codes", [12, 25])
def test_whole_number_codes_get_dummies(codes):
    rng = np.random.default_rng(8)
    frame = pd.DataFrame({"diagnosis": rng.integers(codes, size=3000)})
    chance = expit(rng.normal(size=codes)[frame.diagnosis])
    frame["drug"], frame["died"] = (rng.random((2, len(frame))) < chance) * 1
    found = effect(frame, adjust="diagnosis")
    margin = smf.logit("died ~ drug + C(diagnosis)", frame).fit(disp=0).get_margeff(dummy=True)
    assert found.effects[0].estimate == pytest.approx(margin.margeff[-1], abs=0.015)
    assert found.estimators["crude"].low > found.effects[0].high


def test_boosting_follows_an_interaction_that_both_regressions_miss():
    rng = np.random.default_rng(9)
    a, b = rng.normal(size=(2, 3000))
    drug = rng.random(3000) < expit(np.sign(a * b))
    frame = pd.DataFrame({"a": a, "b": b, "drug": drug * 1})
    frame["died"] = (a > 0.3) * (b > 0.3) * 3 + 0.5 * rng.normal(size=3000)
    boosted, plain = (effect(frame, adjust="a,b", knots=knots) for knots in (None, 4))
    assert (boosted.boosted_sites, plain.boosted_sites) == (1, 0)
    assert abs(boosted.effects[0].estimate) < 0.07 < 0.2 < plain.effects[0].estimate


def test_subgroups_and_their_interaction_equal_a_regression():
    rng, frame = confounded(10)
    frame["stage"] = rng.choice(["I", "II", "III"], len(frame))
    frame["died"] = frame.drug * (frame.stage == "III") * 0.25 + rng.normal(size=len(frame))
    found = effect(frame, randomised=True, by="stage")
    fit = smf.ols("died ~ 0 + stage + stage:drug", frame).fit(cov_type="HC1")
    assert [group.level for group in found.subgroups] == ["I", "II", "III"]
    assert [g.effects[0].estimate for g in found.subgroups] == pytest.approx(
        fit.params[3:].tolist(), abs=1e-3
    )
    assert [g.effects[0].low for g in found.subgroups] == pytest.approx(
        fit.conf_int()[0][3:].tolist(), abs=2e-3
    )
    equal = fit.wald_test(np.array([[0, 0, 0, 1, -1, 0], [0, 0, 0, 0, 1, -1]]), scalar=True)
    assert found.interaction_tests[0].p_value == pytest.approx(equal.pvalue, rel=0.05)


def test_an_ordered_outcome_gets_the_common_odds_ratio():
    rng, frame = confounded(11, 600)
    frame["died"] = np.digitize(frame.risk + frame.drug + rng.logistic(size=600), [-1, 0.5, 2])
    fit = OrderedModel(frame.died, frame[["drug", "risk"]], distr="logit").fit(
        method="newton", disp=0
    )
    words = frame.assign(died=np.array(["well", "ill", "bad", "dead"])[frame.died])
    study = {"variables": {"died": {"levels": ["well", "ill", "bad", "dead"]}}}
    for found in (
        effect(frame, adjust="risk", knots=0),
        effect(words, adjust="risk", knots=0, ordered=True, study=study),
    ):
        ratio = found["odds_ratio"]
        expected = np.exp([fit.params["drug"], *fit.conf_int().loc["drug"]])
        assert [ratio.estimate, ratio.low, ratio.high] == pytest.approx(expected, rel=5e-3)


def test_with_tiers_a_graph_keeps_the_earlier_variables_that_it_gave_no_edge(result_of):
    _, frame = confounded(12)
    levels = {name: ["0", "1"] for name in frame}
    graph = result_of(levels, [("drug", "died")], tiers=(("risk",), ("drug",), ("died",)))
    found = effect(frame, graph=graph)
    assert [each.name for each in found.adjust] == ["risk"]
    assert found.effects[0].low < 0 < found.effects[0].high < found.estimators["crude"].low
