"""`fedcd.effect`, against statsmodels on the pooled rows and against numerical derivatives."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import fedcd
from simulations.effects.generator import KINDS, Observational

Z = 1.959964
TERMS = "age + marker + smoker"


def estimate(study, frame=None, **changes):
    frame = study.frame() if frame is None else frame
    return fedcd.effect(frame, **{**study.question(), "progress": False, **changes})


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_the_four_estimators_equal_those_of_statsmodels_on_the_pooled_rows(kind):
    study = Observational(kind, "outcome", holes="none")
    frame, found = study.frame(), estimate(study, knots=0)
    chance = smf.logit(f"drug ~ C(site) + {TERMS}", frame).fit(disp=0).predict()
    fit = (smf.logit if kind == "binary" else smf.ols)(
        f"outcome ~ C(site) + drug * ({TERMS})", frame
    )
    fit = fit.fit(disp=0)
    expected = np.array([fit.predict(frame.assign(drug=arm)) for arm in (0, 1)])
    weights = np.array([(1 - frame.drug) / (1 - chance), frame.drug / chance])
    y = frame.outcome.to_numpy()
    arms = {
        "crude": frame.groupby("drug").outcome.mean(),
        "weighted": weights @ y / weights.sum(axis=1),
        "standardised": expected.mean(axis=1),
        "doubly robust": (expected + weights * (y - expected)).mean(axis=1),
    }
    # The weak priors on slopes and intercepts are all that sets the two apart.
    width = found.effects[0].high - found.effects[0].low
    assert found.interactions and found.rounds <= 30
    for name, own in arms.items():
        assert found.estimators[name].estimate == pytest.approx(
            np.diff(own).item(), abs=width / 200
        )
    assert found.treated.outcome.estimate == pytest.approx(
        arms["doubly robust"][1], abs=width / 200
    )

    age, by_arm = found.baseline[0], frame.groupby("drug").age
    assert age.means == pytest.approx(by_arm.mean().tolist())
    assert age.deviations == pytest.approx(by_arm.std().tolist())
    smoker, marks = found.baseline[2], frame.smoker.to_numpy()
    after = np.diff(weights @ marks / weights.sum(axis=1)).item()
    spread = np.sqrt(frame.groupby("drug").smoker.var(ddof=0).mean())
    assert smoker.after == pytest.approx(after / spread, abs=2e-3)
    in_bins = np.histogram(chance[frame.drug == 1], 20, (0, 1))[0]
    assert found.treated.overlap == pytest.approx(in_bins, abs=3)


def test_the_hazard_ratio_is_that_of_a_stratified_cox_model_with_ties():
    study = Observational("survival", holes="none", rows=900)
    frame = study.frame().assign(time=lambda own: np.ceil(own.time * 12) / 12)
    inputs = frame[["drug", "age", "marker", "smoker"]]
    fit = PHReg(frame.time, inputs, frame.outcome, strata=frame.site, ties="efron").fit()
    found = estimate(study, frame, knots=0)["hazard_ratio"]
    expected = np.exp(fit.params[0] + np.array([0, -Z, Z]) * fit.bse[0])
    assert [found.estimate, found.low, found.high] == pytest.approx(expected, rel=1e-3)


def test_without_covariates_the_curves_are_kaplan_meiers():
    study = Observational("survival", holes="none", sites=1, rows=1000)
    frame = study.frame().assign(time=lambda own: np.ceil(own.time * 20) / 20)
    found = estimate(study, frame, adjust=None, randomised=True)
    for level, arm in enumerate((found.control, found.treated)):
        own = frame[frame.drug == level]
        curve = SurvfuncRight(own.time, own.outcome)
        at = np.searchsorted(curve.surv_times, np.array(found.times) + 1e-9) - 1
        assert [p.estimate for p in arm.curve] == pytest.approx(1 - curve.surv_prob[at], abs=1e-6)
        errors = [(p.high - p.estimate) / Z for p in arm.curve]
        assert errors == pytest.approx(curve.surv_prob_se[at], rel=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_with_holes_and_a_wrong_model_a_large_study_finds_the_truth(kind):
    for wrong in ("treatment", "outcome"):
        study = Observational(kind, wrong, seed=1, rows=20_000)
        found, truth = estimate(study, imputations=3), np.diff(study.truth()).item()
        difference = found.effects[0]
        width = difference.high - difference.low
        assert abs(difference.estimate - truth) < 0.75 * width
        assert abs(found.estimators["crude"].estimate - truth) > 1.5 * width


def test_the_order_of_rows_columns_and_covariates_changes_nothing_and_the_units_little():
    study = Observational("continuous", rows=800)
    plain = estimate(study).effects[0]
    frame = study.frame().sample(frac=1, random_state=0).iloc[:, ::-1]
    other = estimate(study, frame, adjust="SMOKER, marker,age,site").effects[0]
    assert [other.estimate, other.low] == pytest.approx([plain.estimate, plain.low])
    frame = frame.assign(outcome=frame.outcome * 1e6 + 1e7, age=frame.age / 1e4)
    scaled = estimate(study, frame).effects[0]
    assert scaled.estimate / 1e6 == pytest.approx(plain.estimate, abs=(plain.high - plain.low) / 10)


def test_heterogeneity_and_the_e_value_by_hand():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.arange(1800) % 3, "drug": rng.integers(0, 2, 1800)})
    frame["died"] = (rng.random(1800) < 0.2 + 0.15 * frame.site * frame.drug) * 1
    asked = {"treatment": "drug", "outcome": "died", "randomised": True, "site_column": "site"}
    found = fedcd.effect(frame, **asked, progress=False)
    cells = frame.groupby(["site", "drug"]).died
    own, variances = (
        cells.mean().unstack().diff(axis=1)[1],
        (cells.sem() ** 2).unstack().sum(axis=1),
    )
    assert [each.estimate for each in found.site_effects] == pytest.approx(own.tolist(), abs=1e-6)
    q = ((own - np.average(own, weights=1 / variances)) ** 2 / variances).sum()
    assert found.heterogeneity.q == pytest.approx(q, rel=0.01)
    assert any("differs between the sites" in notice for notice in found.notices)
    ratio = found["risk_ratio"].estimate
    assert found.e_value.estimate == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)))


def test_the_stroke_trial(real_data, tmp_path):
    asked = {"treatment": "RXASP", "outcome": "DEADDEP", "site_column": "COUNTRY", "out": tmp_path}
    adjust = ["AGE", "SEX", "RCONSC", "STYPE", "RSBP"]
    fedcd.effect(real_data / "ist.csv", **asked, randomised=True, adjust=adjust, progress=False)
    found = json.loads((tmp_path / "effect.json").read_text())["effects"][0]
    assert found["measure"] == "risk_difference"
    ends = [found[key] for key in ("estimate", "low", "high")]
    assert ends == pytest.approx([-0.0143, -0.0265, -0.0021], abs=0.001)
