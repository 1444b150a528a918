"""Only an edge that is an arrow is shown or used as one, wherever a result goes."""

import csv
import tomllib
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import changed, cli, clinics, learn
from test_report_page import Parsed, report

import fedcd
from fedcd import Edge
from fedcd.model.adjustment import from_graph
from fedcd.model.directions import deciding_edges
from fedcd.study.study_file import load_study

SURE = Edge("a", "b", confidence=0.97, arrow=True, sign="-", size=0.4, link=1.0)
UNSURE = Edge("b", "c", settled=True, confidence=0.6, arrow=False, sign="+", size=0.2, link=0.98)


@pytest.fixture(scope="module")
def plain():
    return learn(clinics())


@pytest.fixture(scope="module")
def mixed(result_of, plain):
    made = result_of(
        dict.fromkeys("abc", "01"),
        [("a", "b"), ("b", "c")],
        settings=plain.settings,
        versions=plain.versions,
        study={"variables": {"a": {"label": "<b>Age</b> & more"}}},
    )
    hidden = ({"between": ["b", "c"], "probability": 0.7},)
    return changed(made, edges=(SURE, UNSURE), hidden_causes=hidden, sparsity=0.95)


def test_a_settled_edge_of_low_confidence_is_no_arrow_in_any_file(mixed, tmp_path):
    mixed.save(tmp_path)
    text = {file.name: file.read_text() for file in tmp_path.iterdir() if file.suffix != ".png"}
    assert list(csv.reader(text["edges.csv"].splitlines())) == [
        [
            "from",
            "to",
            "settled",
            "arrow",
            "confidence",
            "sign",
            "size",
            "hidden_cause",
            "link",
            "by_knowledge",
        ],
        ["a", "b", "true", "true", "0.97", "negative", "0.4", "", "1.0", "false"],
        ["b", "c", "true", "false", "0.6", "positive", "0.2", "0.7", "0.98", "false"],
    ]
    assert text["graph.dagitty"].startswith("pdag") and "a -> b\nb -- c" in text["graph.dagitty"]
    assert ["dir=none" in line for line in text["graph.dot"].splitlines() if "->" in line] == [
        False,
        True,
    ]
    marks = nx.parse_graphml(text["graph.graphml"]).edges["b", "c"]
    assert (marks["arrow"], marks["confidence"], marks["sign"]) == (False, 0.6, "+")
    assert all("either way: b to c" in text[f"model.{kind}"] for kind in ("bif", "net", "xdsl"))
    assert "b — c, link 98%, confidence 60%, size +0.20" in text["graph.svg"]
    assert "&lt;b&gt;Age" in text["graph.svg"] and "hidden common cause" in text["graph.svg"]
    parsed = Parsed(text["report.html"])
    reading = "<b>Age</b> & more = 1 goes with b = 0"
    assert ["<b>Age</b> & more → b", "data", "100%", "97%", "−0.40", reading] in parsed.rows
    assert ["b — c hidden cause", "unsure", "98%", "60%", "+0.20"] in [r[:5] for r in parsed.rows]
    assert "1 with unsure direction" in mixed.summary()


def test_an_intervention_and_an_adjustment_set_doubt_it_too(mixed):
    with pytest.warns(UserWarning, match="do not settle: b -> c"):
        fedcd.query(mixed, "c", do={"a": 1})
    found = from_graph(mixed.model_copy(update={"sparsity": 1}), "c", "a")
    assert found.alternatives or "b" not in found.reasons


def test_an_unsure_edge_decides_if_some_way_of_turning_them_puts_it_on_a_path():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        pairs = [pair for pair in combinations("abcde", 2) if rng.random() < 0.45]
        edges = [Edge(*pair, arrow=bool(rng.random() < 0.5)) for pair in pairs]
        held, asked = rng.permutation(list("abcde"))[:2].tolist()
        graph = nx.DiGraph([*pairs, *((e.target, e.source) for e in edges if not e.arrow)])
        graph.add_nodes_from("abcde")
        steps = {
            frozenset(s) for path in nx.all_simple_edge_paths(graph, held, asked) for s in path
        }
        on_paths = {e for e in edges if not e.arrow and {e.source, e.target} in steps}
        found = set(deciding_edges(edges, [held], [asked]))
        assert on_paths <= found and (steps or not found), seed


def test_a_run_without_tiers_first_says_what_to_write(plain):
    study = {"variables": {"sex": {"randomised": True}}}
    advice, toml = learn(clinics(), study=study).notices[0].split("\n", 1)
    assert advice.startswith("Warning: Directions need an order in time")
    assert load_study(tomllib.loads(toml)).knowledge.tiers == (
        ("sex",),
        ("outcome", "smoker", "stage"),
    )
    assert "tiers = [" in Parsed(report(plain)).sections["graph"]
    tiered = learn(clinics(), study={"knowledge": {"tiers": [["sex"], ["stage"]]}})
    assert not any("order in time" in notice for notice in tiered.notices)


def test_the_draft_claims_no_order_until_its_tiers_are_uncommented(tmp_path):
    clinics()["site0"].to_csv(tmp_path / "a.csv", index=False)
    assert cli("init", tmp_path / "a.csv", "--out", tmp_path / "study.toml").returncode == 0
    text = (tmp_path / "study.toml").read_text()
    assert not load_study(tomllib.loads(text)).knowledge.tiers and "randomised = true" in text
    section = text[text.index("# tiers = [") : text.index("# Edges")]
    lines = "\n".join(line.removeprefix("# ") for line in section.splitlines())
    assert tomllib.loads(lines)["tiers"] == [["smoker", "sex", "stage", "outcome"]]


def test_case_mix_marks_the_link_that_the_sites_make_and_only_that_one():
    rng, frames = np.random.default_rng(0), {}
    for site, share in enumerate((0.15, 0.5, 0.85)):
        x, y = rng.random((2, 1000)) < share
        frames[f"s{site}"] = pd.DataFrame({"x": x, "y": y, "z": y ^ (rng.random(1000) < 0.15)}) * 1
    pooled, adjusted = (learn(frames, site_effects=each) for each in ("off", "on"))
    marked = {"".join(sorted((e.source, e.target))): e.case_mix for e in pooled.edges}
    assert marked == {"xy": True, "yz": False}
    for result, words in product(
        [pooled, adjusted], ["We adjusted for the site", "--site-effects on"]
    ):
        assert (words in report(result)) == ((result is adjusted) == words.startswith("We"))


def test_an_effect_takes_a_declared_randomisation():
    asked = {"treatment": "smoker", "outcome": "outcome", "progress": False}
    study = {"variables": {"smoker": {"randomised": True}}}
    declared = fedcd.effect(clinics(), study=study, **asked)
    assert (
        declared.randomised
        and declared.effects == fedcd.effect(clinics(), randomised=True, **asked).effects
    )
