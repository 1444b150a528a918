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
