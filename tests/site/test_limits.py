"""What the threat model says that a site refuses, and what no result shows."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from quantile_support import counts_up_to
from support import ROOT, clinic, clinics, learn, site_of

import fedcd
from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import ask
from fedcd.site.history import History
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.estimation.derivatives import WithModels
from fedcd.sums.estimation.diagnostics import Diagnostics
from fedcd.sums.summary import Summary
from fedcd.sums.wire import encode

POLICY = ROOT / "tests/formats/1/site.toml"


def reason(request, site=None):
    site = site or site_of("a", clinic(0), policy=Policy(release=["tables"]))
    return getattr(ask(site, encode(request))[0], "reason", "")


@pytest.mark.parametrize(
    ("declared", "cuts", "refused"),
    [
        ({"bins": [1, 2]}, (1, 2), ""),
        ({"bins": [1, 2]}, (1, 2.5), "other cut points"),
        ({}, (1, 2.5), ""),
        ({}, (1, 2, 2.5), "so many bins"),
        ({}, (1, 2.0000000001), "over 9 digits"),
    ],
)
def test_cut_points_are_those_of_the_study_or_round_ones(declared, cuts, refused):
    study = Study(variables={"stage": declared})
    said = reason(Summary(study=study, variables=[Variable.binned("stage", cuts, "right")]))
    assert refused in said and bool(said) == bool(refused)


def test_a_run_has_a_last_round(monkeypatch):
    monkeypatch.setattr("fedcd.site.limits.MOST_ROUNDS", 2)
    site = site_of("a", clinic(0), policy=Policy(release=["tables"]))
    said = [reason(counts_up_to(Study(), "stage", (1.0,)), site) for _ in range(3)]
    assert said[:2] == ["", ""] and "more than 2 rounds" in said[2]


def test_the_first_record_of_answered_rows_opens(tmp_path):
    shutil.copytree(ROOT / "tests/formats/answered-rows-1", tmp_path, dirs_exist_ok=True)
    rows = pd.DataFrame({"sex": ["f", "m"] * 5, "age": range(50, 60)})
    changed = [History(tmp_path / "log", read_table(rows[k:])).changed_rows() for k in (0, 2, 5)]
    assert changed == [0, 2, 0]


def rare_levels(sizes=(300, 300, 300)):
    frames = {
        name: frame[:size].copy()
        for (name, frame), size in zip(clinics().items(), sizes, strict=True)
    }
    frames["site0"].loc[:2, "stage"], frames["site1"].loc[:1, "sex"] = 4, None
    return frames


def counts_in(value, key=""):
    if isinstance(value, dict):
        for name, item in value.items():
            yield from counts_in(item, key if key == "overall" else name)
    elif isinstance(value, list):
        for item in value:
            yield from counts_in(item, key)
    elif key in ("counts", "count", "overall", "missing", "events", "overlap", "rows") and value:
        yield value


def estimate(frames, **options):
    question = {"treatment": "smoker", "outcome": "outcome", "adjust": "sex,stage"}
    return fedcd.effect(frames, progress=False, **question, **options)


@pytest.mark.parametrize("job", [learn, estimate])
def test_a_result_under_a_policy_shows_no_small_count(job, tmp_path):
    free, bound = job(rare_levels()), job(rare_levels(), policy=POLICY)
    bound.save(tmp_path)
    stored = json.loads((tmp_path / bound.file_name).read_text())
    assert min(counts_in(free.to_dict())) < 5 <= min(counts_in(stored))
    if job is estimate:
        assert bound.effects[0].estimate == pytest.approx(free.effects[0].estimate, abs=1e-6)
        assert bound.heterogeneity.q == pytest.approx(free.heterogeneity.q, rel=1e-3)


def test_one_sites_estimate_is_not_asked_for_and_steep_models_are_refused(monkeypatch):
    heard, compute = [], Diagnostics.compute

    def listen(request, view):
        heard.append((request, view, compute(request, view)))
        return heard[-1][2]

    monkeypatch.setattr(Diagnostics, "compute", listen)
    assert estimate(rare_levels((300, 15, 15)), policy=POLICY).heterogeneity is None
    sums = sum(blocks["heterogeneity"].values for *_, blocks in heard)
    assert sums[0] > 0 and not sums[1:].any()

    request, view, _ = heard[0]
    steep = np.random.default_rng(0).uniform(-9_000, 9_000, len(request.parameters))
    with pytest.raises(fedcd.InputError, match="so steep"):
        list(
            WithModels.with_parameters(
                request.model_copy(update={"parameters": steep.view(np.int64)}), view
            )
        )
