"""Calibration and leaving one site out, against predictions made by hand and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from analysis_cases import ONE_CELL, clinics, noted, run
from scipy.stats import mannwhitneyu

import fedcd
from fedcd.site.policy import Policy

ASKED = {**ONE_CELL, "folds": 2, "target": "c", "leave_site_out": True}


@pytest.fixture(scope="module")
def frames():
    frames = clinics(500, holes=False)
    frames["s2"].loc[:150, "c"] = "l1"
    return frames


def test_a_site_is_scored_by_a_model_of_the_others(frames, tmp_path):
    result = run(frames, **ASKED)
    for found in result.to_dict()["validation"]["left_out_sites"]:
        own = frames[found["site"]]
        others = run({site: frame for site, frame in frames.items() if frame is not own})
        risk, case = fedcd.predict(others, own, "c")["l1"].to_numpy(), (own.c == "l1").to_numpy()
        area = mannwhitneyu(risk[case], risk[~case]).statistic / case.sum() / (~case).sum()
        fit = sm.Logit(case, sm.add_constant(np.log(risk / (1 - risk)))).fit(disp=0)
        scores = [found[key] for key in ("auc", "observed_to_expected", "slope")]
        assert scores == pytest.approx([area, case.sum() / risk.sum(), fit.params[1]], abs=0.01)
    calibration = result.to_dict()["validation"]["calibration"]["l1"]
    assert sum(group["rows"] for group in calibration["groups"]) == sum(result.sites.values())
    assert [calibration["observed_to_expected"], calibration["slope"]] == pytest.approx(
        [1, 1], abs=0.1
    )
    result.save(tmp_path)
    assert "At a new site" in (tmp_path / "report.html").read_text()


def test_the_default_policy_allows_it_with_the_graph_of_all_sites(frames):
    heard = []
    guarded = run(frames, Policy(), masked=True, heard=heard, **ASKED)
    assert noted(guarded, "still that of all sites")
    assert not any(part.sample.without for request, _ in heard for part in request.parts())
    areas = [
        [s["auc"] for s in r.to_dict()["validation"]["left_out_sites"]]
        for r in (guarded, run(frames, **ASKED))
    ]
    assert areas[0] == pytest.approx(areas[1], abs=0.02)


def test_it_needs_a_target(frames):
    with pytest.raises(fedcd.InputError, match="needs a --target"):
        run(frames, **ASKED | {"target": ""})
