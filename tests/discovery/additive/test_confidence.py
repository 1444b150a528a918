"""What a run says of its edges, on data whose graph is known."""

import numpy as np
import pandas as pd
import pytest
from support import learn, pairs, run_at, site_of

from fedcd import Edge, InputError, Result
from fedcd.discovery.additive import fit
from fedcd.site.policy import Policy
from simulations.clinic import real
from simulations.clinic.learners import LEARNERS, learn_masked
from simulations.clinic.protocol import CLINIC, simulate
from simulations.clinic.scores import calibration, score

EVERY_KIND = pytest.mark.parametrize("strategy", ["fed-hc-aipw", "fed-em", "fed-lim"])


def noises(count, rows=3_000, seed=0):
    return np.random.default_rng(seed).normal(size=(count, rows))


def dealt(**columns):
    table = pd.DataFrame(columns).round(3)
    return {f"site{number}": table[number::3] for number in range(3)}


def arrows(result):
    return {(edge.source, edge.target) for edge in result.edges if edge.arrow}


def collider():
    a, b, c, d = noises(4)
    c += 2 * a - 2 * b
    return dealt(a=a, b=b, c=c, d=d + c)


@EVERY_KIND
def test_a_collider_and_its_child_are_arrows_with_their_signs(strategy, tmp_path):
    result = learn(collider(), strategy=strategy, out=tmp_path)
    assert arrows(result) == {("a", "c"), ("b", "c"), ("c", "d")}
    assert [edge.sign for edge in result.edges] == ["+", "-", "+"]
    assert result.edges[0].size == pytest.approx(2 / np.hypot(2, 1), abs=0.03)
    assert [vars(edge) for edge in Result.load(tmp_path).edges] == list(map(vars, result.edges))
    assert Edge("a", "c") in result.edges


@EVERY_KIND
def test_a_chain_gets_arrows_from_knowledge_alone(strategy):
    a, b, c = noises(3)
    sites = dealt(a=a, b=a + b, c=a + b + c)
    unaided = learn(sites, strategy=strategy).edges
    assert [0.2 < edge.confidence < 0.8 and not edge.arrow for edge in unaided] == [True] * 2
    study = {"variables": {"a": {"randomised": True}}}
    assert arrows(learn(sites, strategy=strategy, study=study)) == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("seed", range(6))
def test_two_weak_links_do_not_make_a_collider(seed):
    c, a, b = noises(3, seed=seed)
    levels = np.digitize(c, [-1, -0.3, 0.3, 1])
    result = learn(dealt(a=(a + 0.15 * c > 0) * 1, b=(b + 0.15 * c > 0) * 1, c=levels))
    assert not arrows(result)


def test_a_bend_is_found_and_has_no_sign():
    a, b = noises(2)
    (edge,) = learn(dealt(a=a, b=b + 0.3 * a**2), strategy="fed-em").edges
    assert edge.sign is None


def test_a_few_coincidences_of_rare_events_make_no_edge():
    table = pd.DataFrame(np.random.default_rng(0).random((1_000, 20)) < 0.01).add_prefix("v") * 1
    assert not learn(table.assign(x=noises(1, 1_000)[0]), strategy="fed-em").edges


@pytest.mark.parametrize("confounded", [True, False])
def test_a_hidden_cause_is_marked_where_fci_marks_it(confounded):
    from causallearn.search.ConstraintBased.FCI import fci

    p, q, r, s, a, b, hidden = noises(7, 6_000)
    a += 0.7 * (p + q + hidden)
    b += 0.7 * (r + s + (hidden if confounded else a))
    sites = dealt(a=a, b=b, p=p, q=q, r=r, s=s)
    ends = fci(pd.concat(sites).to_numpy(), alpha=0.001, show_progress=False)[0].graph
    by_fci = np.argwhere(np.triu((ends == 1) & (ends.T == 1))).tolist()
    result = learn(sites, strategy="fed-em")
    marked = [
        list(map(result.variables.index, each["between"]))
        for each in result.to_dict()["hidden_causes"]
    ]
    assert marked == by_fci == [[0, 1]] * confounded
    assert (("a", "b") in arrows(result)) != confounded


def test_a_policy_of_scores_alone_leaves_the_confidence_null():
    frames = {name: (frame > 0) * 1 for name, frame in collider().items()}
    sites = [site_of(n, f, policy=Policy(release=("scores",))) for n, f in frames.items()]
    result = run_at(sites, mixture="GS", study={"knowledge": {"tiers": [["c"], ["d"]]}})
    assert {edge["confidence"] for edge in result.to_dict()["edges"]} == {None}
    assert arrows(result) == {("c", "d")}
    assert any("no confidence, because a site's policy" in notice for notice in result.notices)


def test_nothing_can_be_required_to_cause_a_randomised_variable():
    study = {"variables": {"a": {"randomised": True}}, "knowledge": {"required": [["b", "a"]]}}
    with pytest.raises(InputError, match="b -> a is required, but nothing causes"):
        learn(collider(), study=study)


def test_fed_em_learns_a_clinic_from_masked_sums_whatever_the_seed():
    clinic = simulate(CLINIC, 0)  # The seeds from 100 served for tuning.
    learned = LEARNERS["fed-em"](clinic)
    run = score(learned, clinic)
    assert run.link_f1 > 0.95
    assert run.right_arrows == run.arrows > 20
    assert sum(edges for _, _, edges in calibration([run])) == len(learned.edges)
    again = learn(clinic.sites, strategy="fed-em", seed=5)
    assert pairs(again) == [(edge.source, edge.target) for edge in learned.edges]
    assert len(clinic.shifted.symmetric_difference(again.site_effects)) <= 1


@EVERY_KIND
def test_arrows_are_drawn_on_a_clinic_and_none_runs_backward(strategy):
    clinic = simulate(CLINIC, 1)
    drawn = arrows(learn(clinic.sites, strategy=strategy))
    assert len(drawn) >= 10
    assert not {arrow[::-1] for arrow in drawn} & set(clinic.edges)


@pytest.mark.parametrize("strategy", ["fed-hc-aipw", "fed-em"])
def test_the_test_of_sparsity_stops_backward_arrows_in_the_stroke_trial(
    real_data, strategy, monkeypatch
):
    ist, _ = real.with_sites(real_data)
    result = learn(ist.sites, strategy=strategy)
    assert len(result.edges) > 20
    assert not arrows(result) & ist.backward
    monkeypatch.setattr(fit, "chance_of_sparsity", lambda model, posterior: 1.0)
    monkeypatch.setattr("fedcd.discovery.additive.fit.names_fixed_trait", lambda _name: False)
    assert arrows(learn(ist.sites, strategy=strategy)) & ist.backward


@EVERY_KIND
def test_at_most_two_arrows_run_backward_in_sachs(real_data, strategy):
    _, sachs = real.with_sites(real_data)
    assert len(arrows(learn_masked(sachs.sites, strategy=strategy)) & sachs.backward) <= 2


def test_required_edges_may_pass_through_a_constant():
    sites = {name: frame.assign(k=1) for name, frame in collider().items()}
    result = learn(
        sites, strategy="fed-em", study={"knowledge": {"required": [["b", "k"], ["k", "a"]]}}
    )
    assert {("b", "k"), ("k", "a"), ("c", "d")} <= arrows(result)


def test_tiers_make_an_arrow_only_of_a_sure_link(tmp_path):
    a, b, c = noises(3)
    c -= np.polyfit(a, c, 1)[0] * a
    sites = dealt(a=a, b=b + 0.5 * a, c=c + 0.066 * a)
    study = {"knowledge": {"tiers": [["a"], ["b", "c"]]}}
    sure, weak = learn(sites, study=study, out=tmp_path).edges
    assert (sure.link, sure.arrow, sure.by_knowledge) == (1.0, True, True)
    assert 0.3 < weak.link < 0.9
    assert (weak.arrow, weak.doubtful, weak.oriented) == (False, True, True)
    assert "a -> b\na -> c" in (tmp_path / "graph.dagitty").read_text()
    assert "Link doubtful" in (tmp_path / "graph.svg").read_text()
    assert "style=dotted" in (tmp_path / "graph.dot").read_text()
    assert "no link at all: a to c" in (tmp_path / "model.bif").read_text()
    assert pd.read_csv(tmp_path / "edges.csv").link.tolist() == [1.0, weak.link]


def test_a_link_is_sure_though_its_direction_is_not():
    a, b = noises(2)
    (edge,) = learn(dealt(a=a, b=a + b)).edges
    assert edge.link == 1 and edge.confidence < 0.6 and not edge.doubtful


def test_the_size_of_a_signed_edge_is_the_partial_correlation():
    a, b, c = noises(3, 600)
    c += 0.2 * a + b
    edge = learn(dealt(a=a, b=b, c=c), study={"knowledge": {"tiers": [["a", "b"], ["c"]]}}).edges[0]
    precision = np.linalg.inv(np.cov([a, b, c]))
    partial = -precision[0, 2] / np.sqrt(precision[0, 0] * precision[2, 2])
    assert (edge.sign, edge.size) == ("+", pytest.approx(partial, abs=0.015))


def test_a_sign_follows_the_order_in_which_the_study_lists_levels(tmp_path):
    age, noise = noises(2)
    sites = dealt(age=age, exercise=np.digitize(age + noise, [-0.5, 0.5]))
    spec = {"levels": ["none", "some", "much"], "recode": {"0": "much", "1": "some", "2": "none"}}
    study = {"variables": {"exercise": spec}, "knowledge": {"tiers": [["age"], ["exercise"]]}}
    assert learn(sites, study=study, out=tmp_path).edges[0].sign == "-"
    assert "higher age goes with exercise nearer none" in (tmp_path / "report.html").read_text()
