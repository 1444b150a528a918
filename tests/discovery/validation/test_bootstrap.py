import csv
import random
from graphlib import TopologicalSorter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from analysis_cases import clinics, pairs

import fedcd
from fedcd import Edge
from fedcd.discovery.validation.bootstrap import Votes
from fedcd.model.graph import Graph
from fedcd.study.knowledge import Knowledge
from fedcd.sums.sample import Sample
from fedcd.sums.view import View


def climb(frames, **options):
    return fedcd.learn(frames, progress=False, **options)


def graph(text):
    return Graph(tuple(Edge(word[0], word[2], word[1] == ">") for word in text.split()))


def test_shares_by_hand():
    votes = Votes([graph(text) for text in ("a>b", "a>b", "b>a", "b-a", "")])
    assert votes.rated(Edge("a", "b")) == Edge("a", "b", True, 0.8, 2.5 / 4)
    assert votes.rated(Edge("b", "a")).direction == 1.5 / 4
    assert votes.rated(Edge("a", "c")).strength == 0


def test_a_cycle_of_majorities_is_broken_at_its_weakest_edge():
    replicates = ["a>b b>c"] * 3 + ["b>c c>a"] * 2 + ["c>a a>b"] * 2
    rules = Knowledge().compile("abc", None)
    assert pairs(Votes(list(map(graph, replicates))).averaged("abc", rules)) == {"ab", "bc"}
    turned = Votes(list(map(graph, [*replicates, "a>b b>c a>c"]))).averaged("abc", rules)
    assert turned[1] == Edge("a", "c", False, 5 / 8, 0.2)


@pytest.mark.parametrize("seed", range(40))
def test_the_averaged_graph_is_acyclic_and_keeps_the_rules(seed):
    rng, names = random.Random(seed), list("abcdefg")
    knowledge = Knowledge(tiers=[["a", "b"], ["g"]], required=[["c", "d"]], forbidden=[["e", "f"]])
    rules = knowledge.compile(names, 3)
    replicates = [
        Graph(
            tuple(
                Edge(a, b, rng.random() < 0.7)
                for a, b in combinations(rng.sample(names, 7), 2)
                if rng.random() < 0.75 and rules.allowed[names.index(a), names.index(b)]
            )
        )
        for _ in range(5)
    ]
    edges = Votes(replicates).averaged(names, rules)
    parents = {name: [e.source for e in edges if e.target == name] for name in names}
    TopologicalSorter(parents).prepare()
    assert len(edges) > 3 and "c" in parents["d"] and max(map(len, parents.values())) <= 3
    assert all(rules.allowed[names.index(e.source), names.index(e.target)] for e in edges)
    assert all(edge.strength > 0.5 or edge.source + edge.target == "cd" for edge in edges)


def test_strengths_are_those_of_separate_runs_on_each_sites_resample():
    frames, found = clinics(70), []
    for index in range(8):
        sample = Sample(kind="bootstrap", seed=5, index=index)
        views = {s: View(type("Data", (), {"name": s}), sample, None) for s in frames}
        drawn = {s: f.iloc[views[s].take(np.arange(len(f)))] for s, f in frames.items()}
        assert all(
            len(drawn[s]) == len(f) and not drawn[s].index.is_unique for s, f in frames.items()
        )
        found.append(pairs(climb({s: f.reset_index(drop=True) for s, f in drawn.items()}).edges))
    result = climb(frames, bootstrap=8, seed=5)
    strengths = {
        "".join(sorted((edge["from"], edge["to"]))): edge["strength"]
        for edge in result.to_dict()["bootstrap"]["candidates"]
    }
    assert strengths == {p: sum(p in own for own in found) / 8 for p in set().union(*found)}
    assert any(0 < strength < 1 for strength in strengths.values())
    assert climb(frames, bootstrap=8, seed=6).bootstrap != result.bootstrap


def test_twenty_replicates_share_their_rounds(heart_files, heart_study, tmp_path):
    one = climb(heart_files, study=heart_study)
    many = climb(heart_files, study=heart_study, bootstrap=20, out=tmp_path)
    assert (
        many.rounds <= 3 * one.rounds
        and many.total_rounds - many.rounds == one.total_rounds - one.rounds
    )
    assert [Edge(e.source, e.target, e.settled) for e in many.edges] == list(one.edges)
    rows = list(csv.DictReader((tmp_path / "edges.csv").read_text().splitlines()))
    assert [(float(r["strength"]), float(r["direction"])) for r in rows] == [
        (edge["strength"], edge["direction"]) for edge in many.to_dict()["edges"]
    ]


@pytest.mark.parametrize("strategy", ["fed-hc-ipw", "fed-hc-pw", "fed-em"])
def test_true_edges_are_strong(strategy):
    result = climb(clinics(500), strategy=strategy, bootstrap=4)
    assert pairs(edge for edge in result.edges if edge.strength == 1) >= {"ac", "bc", "cd"}
    assert len(result.edges) == 3 <= len(result.to_dict()["bootstrap"]["averaged"])


@pytest.mark.parametrize("strategy", ["lim", "fed-lim"])
def test_the_linear_strategies_resample_too(strategy):
    x, noise, z = np.random.default_rng(0).laplace(size=(3, 600))
    frame = pd.DataFrame({"x": x, "y": 1.5 * x + noise, "z": z})
    result = climb({"u": frame[:300], "v": frame[300:]}, strategy=strategy, bootstrap=3)
    assert result.edges == (Edge("x", "y", True, 1.0, 1.0),)
    with pytest.raises(fedcd.InputError, match="equations"):
        result.network()


@pytest.mark.parametrize("replicates", [-1, 1001, 2.5])
def test_a_bad_number_of_replicates_is_refused(replicates):
    with pytest.raises(fedcd.InputError, match="bootstrap"):
        climb(clinics(20), bootstrap=replicates)
