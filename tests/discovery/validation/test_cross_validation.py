import csv
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis_cases import clinic, clinics, noted, pairs
from scipy import stats
from typer.testing import CliRunner

import fedcd
from fedcd.cli.main import app
from fedcd.discovery.registry import resolve
from fedcd.discovery.validation import folds as fold_module
from fedcd.discovery.validation import measures
from fedcd.discovery.validation.grid import first_of_grid, grid, label
from fedcd.study.settings import PAPER_SETTINGS, Settings
from fedcd.study.study_file import Study
from fedcd.sums.sample import Sample
from fedcd.sums.tables.edge_tests import edge_statistics
from fedcd.sums.tables.prediction import auc
from fedcd.sums.view import View


def validate(frames, **options):
    narrow = {"strategy": "fed-hc-aipw", "score": "bic", "mixture": "LS", "folds": 3}
    return fedcd.validate(frames, progress=False, **(narrow | options))


def rows_of(site, frame, kind, index, folds=3):
    sample = Sample(kind=kind, index=index, folds=folds)
    return View(type("Data", (), {"name": site}), sample, None).take(np.arange(len(frame)))


def part(frames, kind, index):
    return {site: frame.iloc[rows_of(site, frame, kind, index)] for site, frame in frames.items()}


def naive_likelihood(network, rows):
    terms = []
    for child, parents in enumerate(network.parents):
        held = rows[[network.names[v] for v in (*parents, child)]].dropna()
        cells = tuple(held[name].str[1].astype(int) for name in held)
        terms.append(np.log(network.tables[child][cells]).mean())
    return np.mean(terms)


def naive_auc(network, rows, target, level):
    """By adding up the whole joint distribution for each row."""
    states = np.array(list(product(*map(range, network.sizes))))
    joint = np.prod(
        [
            t[tuple(states[:, [*p, v]].T)]
            for v, (p, t) in enumerate(zip(network.parents, network.tables, strict=True))
        ],
        axis=0,
    )
    rows, wanted = rows.dropna(subset=[target]), states[:, network.names.index(target)] == level
    risks = []
    for row in rows.to_dict("records"):
        fits = joint.copy()
        for v, name in enumerate(network.names):
            if name != target and isinstance(row[name], str):
                fits *= states[:, v] == int(row[name][1])
        risks.append(round(fits[wanted].sum() / fits.sum(), 9))
    risks, case = np.array(risks), (rows[target] == f"l{level}").to_numpy()
    return stats.mannwhitneyu(risks[case], risks[~case]).statistic / case.sum() / (~case).sum()


def naive_p_value(rows, parent, child, others):
    statistic = freedom = 0
    held = rows.dropna(subset=[parent, child, *others])
    for _, own in held.groupby(others) if others else [((), held)]:
        test = stats.chi2_contingency(pd.crosstab(own[parent], own[child]), correction=False)
        statistic += test.statistic * (len(own) - 1) / len(own)
        freedom += test.dof
    return stats.chi2.sf(statistic, freedom)


@pytest.mark.parametrize(("target", "levels"), [("c", [1]), ("b", [0, 1, 2])])
def test_likelihood_and_auc_agree_with_a_model_learned_on_the_training_rows(target, levels):
    frames = clinics(300)
    (cell,) = validate(frames, target=target).to_dict()["validation"]["grid"]
    for index, measured in enumerate(cell["by_fold"]):
        model = fedcd.learn(part(frames, "train", index), strategy="fed-hc-aipw", progress=False)
        assert measured["edges"] == len(model.edges)
        for side, kind in (("in", "train"), ("out", "test")):
            rows, network = pd.concat(part(frames, kind, index)), model.network()
            assert measured[f"nal_{side}"] == pytest.approx(naive_likelihood(network, rows))
            expected = np.mean([naive_auc(network, rows, target, level) for level in levels])
            assert measured[f"auc_{side}"] == pytest.approx(expected, abs=0.005)
    assert cell["auc_out"] == pytest.approx(np.mean([fold["auc_out"] for fold in cell["by_fold"]]))


def test_edge_confidence_agrees_with_scipy():
    frames = clinics(150)
    study = {"knowledge": {"required": [["e", "d"], ["a", "e"]]}}
    result = validate(frames, strategy="fed-hc-pw", study=study)

    def p_values(model, rows):
        return [
            naive_p_value(
                rows,
                e.source,
                e.target,
                sorted(set(model.to_dict()["tables"][e.target]["parents"]) - {e.source}),
            )
            for e in model.edges
        ]

    overall = [edge["p_value"] for edge in result.to_dict()["validation"]["edges"]]
    assert overall == pytest.approx(p_values(result, pd.concat(frames))) and max(overall) > 0.05
    model = fedcd.learn(part(frames, "train", 0), strategy="fed-hc-pw", study=study, progress=False)
    measured = result.to_dict()["validation"]["grid"][0]["by_fold"][0]
    for side, kind in (("in", "train"), ("out", "test")):
        expected = 1 - np.mean(p_values(model, pd.concat(part(frames, kind, 0))))
        assert measured[f"confidence_{side}"] == pytest.approx(expected)


def test_an_absent_edge_scores_a_half_on_sparse_tables():
    tables = np.random.default_rng(0).multinomial(90, np.full(81, 1 / 81), 300).astype(float)
    p_values = [measures.p_values(edge_statistics(t.reshape(3, 3, 3, 3)))[0] for t in tables]
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.05)


def test_auc_and_roc_by_hand():
    risks = np.array([[2, 1, 1], [0, 1, 3]])
    assert auc(risks) == (1 * 2.5 + 3 * 3.5) / 16
    assert measures.roc(risks)[[0, 25, 50]].tolist() == [0, 1, 1]
    assert auc(np.array([[2, 1], [0, 0]])) is None


def test_nothing_of_a_held_out_fold_reaches_what_is_learned():
    frames = clinics(400)
    spoiled = {site: frame.copy() for site, frame in frames.items()}
    for site, frame in spoiled.items():
        held_out = np.isin(np.arange(len(frame)), rows_of(site, frame, "test", 0))
        frame.loc[held_out & (frame.a == "l1"), ["c", "e"]] = None
    first, second = (
        validate(each, target="d").to_dict()["validation"]["grid"][0]["by_fold"]
        for each in (frames, spoiled)
    )
    for key in ("edges", "nal_in", "confidence_in", "auc_in"):
        assert first[0][key] == second[0][key]
    assert first[0]["nal_out"] != second[0]["nal_out"] and first[1]["nal_in"] != second[1]["nal_in"]


def test_causes_are_never_learned_on_a_held_out_fold(monkeypatch):
    from fedcd.sums.tables import missingness

    sizes, real = set(), missingness.learn_causes
    monkeypatch.setattr(
        missingness, "learn_causes", lambda c, *rest: sizes.add(c.shape[1]) or real(c, *rest)
    )
    validate({"s": clinic(300, 0)}, target="d")
    assert sizes == {300, 200}


def test_the_folds_split_every_site_evenly():
    for site, frame in clinics(103).items():
        folds = [rows_of(site, frame, "test", index, 10) for index in range(10)]
        assert sorted(np.concatenate(folds)) == list(range(len(frame)))
        assert np.ptp([len(fold) for fold in folds]) <= 1


def test_single_sources_are_the_graphs_of_each_site_alone():
    frames = clinics(120)
    entries = validate(frames, score=["bic", "aic"]).to_dict()["validation"]["single_source"]
    assert [(e["site"], e["score"]) for e in entries] == list(product(frames, ["bic", "aic"]))
    for entry in entries:
        alone = fedcd.learn(
            frames[entry["site"]], score=entry["score"], strategy="fed-hc-aipw", progress=False
        )
        assert tuple(map(fedcd.Edge.from_dict, entry["edges"])) == alone.edges


def cells(**values):
    settings = resolve(first_of_grid(Settings(validation=True, **values)), Study())
    return [label(cell) for cell in grid(settings)]


def test_the_default_grid_is_the_papers():
    scores, mixtures = ("aic", "aicc", "bic", "bicc", "hqc"), ("GS", "GW", "LS", "LW")
    assert sorted(cells()) == list(product(("fed-hc-aipw", "fed-hc-ipw"), scores, mixtures))
    assert cells()[0] == ("fed-hc-aipw", "bic", "LS")


def test_each_strategy_takes_the_scores_and_mixtures_that_it_has():
    assert cells(grid_strategies="FED-HC-PW, fed-em", grid_scores="hqc", grid_mixtures="gw,GW") == [
        ("fed-hc-pw", "hqc", "GW"),
        ("fed-em", resolve(Settings(strategy="fed-em"), Study()).score, None),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "dd"}, "Did you mean 'd'"),
        ({"target": "same"}, "nothing to predict"),
        ({"score": "bic,bix"}, "Unknown score 'bix'"),
        ({"mixture": ["LS", "XX"]}, "Unknown mixture"),
        ({"strategy": "fed-hc-pw,lim"}, "Name it first"),
        ({"folds": 1}, "folds"),
        ({"score": 3}, "score"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(fedcd.InputError, match=message):
        validate(clinic(60, 0).assign(same="x"), **options)


def test_a_run_config_has_every_setting_and_no_target_without_a_validation():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
    assert (
        Settings(**PAPER_SETTINGS).run_config().items()
        <= project["tool"]["flwr"]["app"]["config"].items()
    )
    with pytest.raises(fedcd.InputError, match="validation = true"):
        Settings.from_run_config({"target": "d"})


def test_tiny_sites_and_a_rare_target():
    frames = {"big": clinic(200, 0), "one": clinic(1, 1), "three": clinic(3, 2)}
    frames["big"]["rare"] = ["yes"] * 2 + ["no"] * 198
    result = validate(frames, target="rare", folds=5)
    (cell,) = result.to_dict()["validation"]["grid"]
    assert sum(fold["auc_out"] is not None for fold in cell["by_fold"]) in (1, 2)
    assert (
        noted(result, "no held-out AUC")
        and len(result.to_dict()["validation"]["single_source"]) == 3
    )


def test_splitting_the_requests_changes_nothing(monkeypatch):
    whole = validate(clinics(150), target="d").validation
    monkeypatch.setattr(fold_module, "MAX_FAMILY_CELLS", 14)
    monkeypatch.setattr("fedcd.discovery.validation.resampling._PAIRS_AT_ONCE", 1)
    monkeypatch.setattr("fedcd.discovery.validation.resampling._LEAST_AT_ONCE", 2)
    assert validate(clinics(150), target="d").validation == whole


def test_a_graph_too_dense_for_inference_has_no_auc(monkeypatch):
    monkeypatch.setattr("fedcd.study.network.MAX_INFERENCE_CELLS", 1)
    result = validate(clinics(150), target="d")
    (cell,) = result.to_dict()["validation"]["grid"]
    assert cell["auc_out"] is None and cell["nal_out"] < 0 and noted(result, "too dense")


def test_linear_and_discrete_strategies_are_judged_on_the_same_bins(tmp_path):
    x, noise, z = np.random.default_rng(0).laplace(size=(3, 500))
    frame = pd.DataFrame({"x": x, "y": 2 * x + noise, "z": z})
    frames = {"u": frame[:250], "v": frame[250:497], "w": frame[497:]}
    result = validate(frames, strategy="lim,fed-hc-pw", target="y", folds=2, out=tmp_path)
    linear, binned = result.to_dict()["validation"]["grid"]
    assert pairs(result.edges) == {"xy"} and linear["auc_out"] > 0.75
    assert linear["nal_out"] == pytest.approx(binned["nal_out"], abs=0.005)
    assert "noise of scale" in (tmp_path / "report.html").read_text()


def test_a_site_that_the_strategy_cannot_work_on_alone_is_named():
    x, noise = np.random.default_rng(0).laplace(size=(2, 300))
    frame = pd.DataFrame({"x": x, "y": 2 * x + noise})
    holed = frame[200:].assign(y=frame.y.where(frame.index < 202))
    result = validate({"u": frame[:200], "v": holed}, strategy="lim", folds=2)
    assert [entry["site"] for entry in result.to_dict()["validation"]["single_source"]] == ["u"]
    assert noted(result, "Site v has no graph of its own")


def test_the_command_on_the_heart_hospitals(heart_files, heart_study, tmp_path):
    options = (
        f"--target num --strategy fed-hc-aipw --score hqc --score bic --mixture LW --out {tmp_path}"
    )
    files = [str(file) for file in heart_files.values()]
    done = CliRunner().invoke(
        app, ["validate", *files, "--study", str(heart_study), *options.split()]
    )
    assert done.exit_code == 0 and "auc_out" in done.stdout
    result = fedcd.Result.load(tmp_path)
    assert (result.settings["score"], result.settings["mixture"]) == ("hqc", "LW")
    rows = list(csv.DictReader((tmp_path / "cross-validation.csv").read_text().splitlines()))
    assert [(r["score"], int(r["fold"])) for r in rows] == list(
        product(["hqc", "bic"], range(1, 11))
    )
    for cell in result.to_dict()["validation"]["grid"]:
        assert 0.85 < cell["auc_out"] < cell["auc_in"] and cell["nal_out"] < cell["nal_in"]


@pytest.mark.ray
@pytest.mark.slow
def test_ray_gives_the_same_evidence_as_the_local_engine():
    frames, options = clinics(150), {"target": "d", "bootstrap": 3, "mixture": "LS,GS", "folds": 2}
    local, ray = (validate(frames, engine=engine, **options) for engine in ("local", "ray"))
    for section in ("edges", "tables", "missingness", "shifts", "bootstrap", "validation"):
        assert getattr(ray, section) == getattr(local, section)
