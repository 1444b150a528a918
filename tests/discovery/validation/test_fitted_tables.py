import json

import numpy as np
import pandas as pd
import pytest
from analysis_cases import clinic, clinics, labelled, noted

import fedcd
from fedcd.discovery import parameters
from fedcd.discovery.additive.moments import MOST_STEPS

TRUE = {"knowledge": {"required": [["a", "c"], ["b", "c"], ["c", "d"]]}}


def climb(frames, **options):
    return fedcd.learn(frames, progress=False, **options)


def table_of(result, name):
    network = result.network()
    return network.tables[network.names.index(name)]


def test_complete_data_give_the_counts_of_the_pooled_rows():
    rng = np.random.default_rng(0)
    sizes = {"p": 2, "q": 3, "r": 4, "y": 5}
    frames = {s: labelled(**{v: rng.integers(0, k, 150) for v, k in sizes.items()}) for s in "uv"}
    required = [["r", "y"], ["p", "y"], ["q", "y"]]
    result = climb(frames, study={"knowledge": {"required": required}})
    counts = np.zeros((2, 3, 4, 5))
    for row in pd.concat(frames).itertuples(index=False):
        counts[tuple(int(cell[1]) for cell in row)] += 1
    assert (
        result.to_dict()["tables"]["y"]["parents"] == ["p", "q", "r"]
        and result.to_dict()["tables"]["y"]["rows"] == 300
    )
    assert result.to_dict()["tables"]["y"]["counts"] == counts.reshape(-1, 5).tolist()
    assert table_of(result, "q") == pytest.approx((counts.sum(axis=(0, 2, 3)) + 1 / 3) / 301)


def test_the_weights_are_each_sites_own():
    frames = clinics(3000, 2)
    result = climb(frames, study=TRUE)
    counts = 0
    for site, frame in frames.items():
        assert result.to_dict()["missingness"]["causes"][site] == {"b": [], "c": ["d"]}
        weight = 1 / frame.c.notna().groupby(frame.d).transform("mean")
        kept = frame.assign(w=weight).dropna(subset=["c"])
        counts += kept.groupby(["c", "d"]).w.sum().unstack().to_numpy() * len(kept) / kept.w.sum()
    prior = (counts.sum(axis=0) + 0.5) / (counts.sum() + 1)
    expected = (counts + prior) / (counts.sum(axis=1, keepdims=True) + 1)
    assert table_of(result, "d") == pytest.approx(expected)


def test_the_correction_removes_the_bias_of_deletion():
    frames = clinics(8000)
    truth = 0.1 + 0.4 * np.arange(2)[:, None] + 0.2 * np.arange(3)
    errors = {
        strategy: np.abs(
            table_of(climb(frames, study=TRUE, strategy=strategy), "c")[..., 1] - truth
        )
        for strategy in ("fed-hc-aipw", "fed-hc-pw")
    }
    assert errors["fed-hc-aipw"].max() < 0.03 and errors["fed-hc-pw"].max() > 0.1


def test_a_cause_with_holes_of_its_own_is_corrected_for():
    frame = clinic(30_000, 0)
    frame.loc[np.random.default_rng(1).random(len(frame)) < 0.3, "d"] = None
    risk = table_of(climb({"s": frame}, study=TRUE), "c")[0, 2, 1]
    assert risk == pytest.approx(0.5, abs=0.03)


def test_a_run_ends_with_a_few_more_rounds_and_counts_the_holes():
    frames = clinics()
    result = climb(frames)
    assert result.rounds < result.total_rounds <= result.rounds + 2 + MOST_STEPS
    assert result.to_dict()["missingness"]["sites"] == {
        s: f.isna().sum().to_dict() for s, f in frames.items()
    }
    assert result.to_dict()["missingness"]["overall"] == pd.concat(frames).isna().sum().to_dict()


def test_the_order_of_sites_and_columns_changes_nothing():
    frames = clinics()
    turned = {site: frame.iloc[:, ::-1] for site, frame in reversed(frames.items())}
    assert climb(frames).to_dict()["tables"] == climb(turned).to_dict()["tables"]


def test_a_family_that_no_site_holds_gets_an_even_table_and_a_notice():
    frames = {"u": clinic(200, 0).drop(columns="a"), "v": clinic(200, 1).drop(columns="e")}
    frames["u"]["never"] = None
    result = climb(frames, study={"knowledge": {"required": [["a", "e"]]}})
    assert table_of(result, "e") == pytest.approx(np.full((2, 2), 0.5))
    assert noted(result, "'e'", "same probability")
    assert table_of(result, "never").tolist() == [1.0]


def test_tables_beyond_the_limit_are_left_out(monkeypatch):
    monkeypatch.setattr(parameters, "MAX_NETWORK_CELLS", 10)
    result = climb(clinics())
    assert result.edges and result.tables is None
    with pytest.raises(fedcd.InputError, match="limit"):
        result.network()


def test_a_saved_result_loads_as_it_was(tmp_path):
    result = fedcd.validate(
        clinics(200),
        score="bic",
        mixture="LS",
        folds=2,
        target="d",
        bootstrap=3,
        out=tmp_path,
        progress=False,
    )
    assert fedcd.Result.load(tmp_path) == result
    assert fedcd.query(tmp_path, "a")["l1"] == pytest.approx(0.5, abs=0.08)
    content = json.loads((tmp_path / "result.json").read_text())
    content["tables"]["a"]["probabilities"][0][0] = 7
    (tmp_path / "result.json").write_text(json.dumps(content))
    with pytest.raises(fedcd.InputError, match="do not fit"):
        fedcd.Result.load(tmp_path).network()


def test_overwriting_removes_the_earlier_results_files_and_no_others(tmp_path):
    frames = clinics(200)
    climb(frames, bootstrap=2, out=tmp_path)
    assert {"averaged-edges.csv", "model.bif", "report.html"} <= {
        f.name for f in tmp_path.iterdir()
    }
    (tmp_path / "cross-validation.csv").write_text("mine")
    climb(frames, strategy="fed-lim", out=tmp_path, overwrite=True)
    assert not [*tmp_path.glob("model.*"), *tmp_path.glob("averaged*")]
    assert (tmp_path / "cross-validation.csv").read_text() == "mine"


def test_a_lone_report_is_not_replaced_unasked(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(fedcd.InputError, match=r"report\.html"):
        climb(clinics(50), out=tmp_path)


def test_a_site_that_lacks_a_parent_still_counts_in_the_childs_shares():
    frames = clinics(holes=False)
    frames["s0"] = frames["s0"].drop(columns="a").assign(c=["l1"] * 540 + ["l0"] * 60)
    share = (pd.concat(frames.values()).c == "l1").mean()
    assert fedcd.query(climb(frames, study=TRUE), "c")["l1"] == pytest.approx(share, abs=0.01)
