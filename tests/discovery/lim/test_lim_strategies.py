"""The strategies lim and fed-lim, as a user meets them."""

import json
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
import pytest
from lim_support import CHAIN, chain, with_levels
from support import learn, pairs

from fedcd import InputError, Result
from simulations.lim.generator import directed, split
from simulations.lim.trials import Setting, draw

both = pytest.mark.parametrize("strategy", ["lim", "fed-lim"])


def noticed(result, words):
    return any(words in notice for notice in result.notices)


def skeleton(result):
    return set(map(frozenset, pairs(result)))


@both
def test_it_directs_a_chain_and_gives_coefficients_in_the_original_units(strategy, tmp_path):
    learn(split(chain(rows=4_000)), strategy=strategy, out=tmp_path / "out")
    result = Result.load(tmp_path / "out")
    assert pairs(result) == CHAIN
    assert all(edge.settled for edge in result.edges)
    a, b, c = (result.to_dict()["equations"][name] for name in "abc")
    assert (a["kind"], a["coefficients"]) == ("linear", {})
    assert (c["kind"], c["reference"], c["level"]) == ("logistic", "0", "1")
    found = [a["intercept"], a["scale"], b["coefficients"]["a"], b["intercept"], b["scale"]]
    assert found == pytest.approx([5, 1, 2, -9, 1.5], rel=0.04)
    assert [c["coefficients"]["b"], c["intercept"]] == pytest.approx([1, -1], abs=0.12)


@both
def test_a_variable_of_several_levels_is_one_node(strategy):
    result = learn(with_levels(rows=2_000), strategy=strategy)
    assert pairs(result) == [("a", "b"), ("a", "m"), ("b", "c"), ("m", "z")]
    effects = result.to_dict()["equations"]["z"]["coefficients"]["m"]
    assert effects == pytest.approx({"p": 0, "q": 0, "r": 0, "s": 3}, abs=0.25)
    slopes = {
        k: line["coefficients"]["a"]
        for k, line in result.to_dict()["equations"]["m"]["logits"].items()
    }
    assert slopes == pytest.approx({"q": 1.5, "r": -1.5, "s": 0}, abs=0.3)


@both
def test_complete_rows_give_the_pooled_result_to_the_last_bit(strategy):
    table = pd.concat(draw(Setting(6, 400), 1)[1].values())
    pooled = learn(table.sample(frac=1, random_state=0), strategy=strategy)
    apart = learn({"x": table[:30], "y": table[30:200], "z": table[200:]}, strategy=strategy)
    assert pooled.edges
    assert (apart.edges, apart.equations) == (pooled.edges, pooled.equations)


@pytest.mark.parametrize("variant", ["complete", "MNAR"])
def test_units_offsets_and_the_order_of_rows_do_not_change_the_graph(variant):
    model, sites = draw(Setting(8, 1_000, 3, variant), 2)
    a, b, c, *_ = (
        name for name, binary in zip(model.names, model.binary, strict=True) if not binary
    )
    changed = {
        site: own.assign(**{a: own[a] * 1e-6, b: own[b] * 1e9, c: own[c] * 1.8 + 1e6})[::-1]
        for site, own in sites.items()
    }
    plain, other = (learn(each, strategy="fed-lim") for each in (sites, changed))
    assert other.edges == plain.edges
    assert other.to_dict()["equations"][b]["scale"] == pytest.approx(
        plain.to_dict()["equations"][b]["scale"] * 1e9, rel=1e-3
    )


@pytest.mark.parametrize("variant", ["complete", "MAR", "MNAR", "absent"])
def test_fed_lim_recovers_ten_variables_within_thirty_rounds(variant):
    model, sites = draw(Setting(10, 3_000, 3, variant), 3)
    result = learn(sites, strategy="fed-lim")
    assert directed(pairs(result), model.edges).f1 > 0.85
    assert result.rounds < 30


@both
def test_knowledge_overrules_the_data(strategy):
    knowledge = {"required": [["c", "z"]], "forbidden": [["a", "m"], ["m", "a"]]}
    knowledge["tiers"] = [["b"], ["a"]]
    result = learn(with_levels(), strategy=strategy, study={"knowledge": knowledge})
    assert {("b", "a"), ("c", "z")} <= set(pairs(result))
    assert frozenset("am") not in skeleton(result)
    capped = learn(with_levels(), strategy=strategy, max_parents=0)
    assert not capped.edges


@both
def test_required_edges_through_a_constant_close_no_cycle(strategy):
    study = {"knowledge": {"required": [["b", "k"], ["k", "a"]]}}
    result = learn(chain().assign(k=1), strategy=strategy, study=study)
    assert {("b", "k"), ("k", "a"), ("b", "a")} <= set(pairs(result))
    TopologicalSorter({v: [a for a, b in pairs(result) if b == v] for v in "abck"}).prepare()


def test_each_setting_of_phase_one_has_its_effect():
    table = pd.concat(draw(Setting(5, 500), 4)[1].values())
    first = learn(table, strategy="lim", lim_phases=1)
    kept, pruned = (learn(table, strategy="lim", score=s) for s in ("likelihood", "bic"))
    assert skeleton(pruned) < skeleton(kept) == skeleton(first)
    assert learn(table, strategy="lim", lim_phases=1, lim_tolerance=0.5).rounds < first.rounds
    assert not learn(table, strategy="lim", lim_l1=1e4).edges
    assert not learn(table, strategy="lim", lim_threshold=1e3).edges


def test_lim_says_how_many_rows_it_leaves_out():
    table = chain()
    holed = table.assign(a=table.a.mask(table.index < 100))
    result = learn(holed, strategy="lim")
    assert noticed(result, "500 of 600")
    assert (
        result.to_dict()["equations"] == learn(table[100:], strategy="lim").to_dict()["equations"]
    )
    with pytest.raises(InputError, match=r"0 of 600.*fed-lim"):
        learn(holed.assign(b=table.b.mask(table.index >= 100)), strategy="lim")


def test_variables_that_no_row_holds_together_get_no_edge():
    table = chain()
    sites = {"x": table[:300].drop(columns="a"), "y": table[300:].drop(columns="b")}
    result = learn(sites, strategy="fed-lim")
    assert frozenset("ab") not in skeleton(result)
    assert noticed(result, "No rows hold both 'a' and 'b'")
    forced = learn(sites, strategy="fed-lim", study={"knowledge": {"required": [["a", "b"]]}})
    assert forced.to_dict()["equations"]["b"] == {"kind": "unknown"}


@both
def test_directions_that_the_model_cannot_tell_are_unsettled(strategy):
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=2_000), rng.random(2_000) < 0.3
    v = rng.random(2_000) < 0.2 + 0.5 * u
    w = rng.random(2_000) < 0.1 + 0.6 * v
    table = pd.DataFrame({"x": x, "y": x + rng.normal(size=2_000), "u": u, "v": v, "w": w})
    result = learn(table, strategy=strategy)
    assert skeleton(result) == set(map(frozenset, ("xy", "uv", "vw")))
    assert not any(edge.settled for edge in result.edges)


@both
@pytest.mark.parametrize(
    ("column", "words"),
    [
        (lambda t: 3 * t.a + 1, "collinear"),
        (lambda t: t.a + t.b, "collinear"),
        (lambda t: t.a > 5, "separated almost perfectly"),
        (lambda t: 1 - t.c, "separated almost perfectly"),
        (lambda t: 0.1, "constant: 'd'"),
    ],
)
def test_degenerate_columns_get_a_finite_fit_and_a_notice(strategy, column, words):
    result = learn(chain(rows=300).assign(d=column), strategy=strategy)
    assert noticed(result, words)
    assert json.dumps(result.to_dict()["equations"], allow_nan=False)


@both
@pytest.mark.parametrize(
    ("change", "declared", "words"),
    [
        ({"c": "high"}, {"c": {"type": "continuous"}}, "column 'c'.*is not a number"),
        ({}, {"a": {"type": "categorical"}}, "column 'a'.*600 levels"),
        ({}, {"c": {"levels": ["no", "yes"]}}, "column 'c'.*not one of the levels"),
        ({"a": lambda t: t.a * 1e200}, {}, r"column 'a'.*beyond 1e\+100"),
    ],
)
def test_values_that_contradict_their_type_are_refused(strategy, change, declared, words):
    with pytest.raises(InputError, match=words):
        learn(chain().assign(**change), strategy=strategy, study={"variables": declared})


@both
@pytest.mark.parametrize("rows", [1, 2, 3, 6, 15])
def test_tiny_tables_give_a_result(strategy, rows):
    study = {"variables": {name: {"type": "continuous"} for name in "abc"}}
    result = learn(with_levels(rows=rows), strategy=strategy, study=study)
    assert sorted(json.loads(json.dumps(result.to_dict()["equations"], allow_nan=False))) == list(
        "abcmz"
    )


def test_the_bootstrap_finds_the_chain_again():
    table = chain()
    sites = split(table.assign(b=table.b.mask(table.index % 7 == 0)), 3)
    result = learn(sites, strategy="fed-lim", bootstrap=4)
    assert [(edge.source, edge.target, edge.strength) for edge in result.edges] == [
        (*edge, 1) for edge in CHAIN
    ]


def test_the_heart_hospitals_need_no_bins(heart_files, heart_study):
    result = learn(heart_files, strategy="fed-lim", study=heart_study)
    assert {("sex", "num"), ("num", "cp"), ("age", "thalach")} <= set(pairs(result))
    assert -1.5 < result.to_dict()["equations"]["thalach"]["coefficients"]["age"] < -0.3
    assert result.rounds < 30
