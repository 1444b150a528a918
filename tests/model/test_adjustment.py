"""Adjustment sets, against d-separation by NetworkX in every equivalent graph."""

from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from support import changed
from test_query_and_predict import equivalent_graphs

from fedcd import Edge, InputError
from fedcd.model.adjustment import from_graph, with_tiers
from fedcd.model.directions import deciding_edges


def graph_of(result_of, names, edges, **fields):
    return result_of({name: ["0", "1"] for name in names}, edges, **fields)


def is_valid(arcs, treatment, outcome, chosen):
    """Pearl's back-door criterion."""
    graph = nx.DiGraph(arcs)
    graph.add_nodes_from(range(5))
    after = nx.descendants(graph, treatment)
    graph.remove_edges_from(list(graph.out_edges(treatment)))
    return not after & chosen and nx.is_d_separator(graph, treatment, outcome, chosen)


def test_every_equivalent_graph_has_a_valid_set_among_those_tried(result_of):
    several = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        arcs = [arc for arc in combinations(range(5), 2) if rng.random() < 0.5]
        treatment, outcome = sorted(rng.permutation(5)[:2].tolist())
        graphs = list(equivalent_graphs(arcs, set()))
        settled = set.intersection(*graphs)
        edges = [(str(a), str(b), (a, b) in settled) for a, b in arcs]
        sparse = graph_of(result_of, "01234", edges, sparsity=1)
        chosen = from_graph(sparse, str(treatment), str(outcome))
        sets = [set(map(int, names)) for names in (chosen.reasons, *chosen.alternatives)]
        assert is_valid(arcs, treatment, outcome, sets[0]), seed
        for graph in graphs:
            if not (
                outcome in (dag := nx.DiGraph(graph)) and treatment in nx.descendants(dag, outcome)
            ):
                assert any(is_valid(graph, treatment, outcome, tried) for tried in sets), seed
        several += len(sets) > 1
    assert several > 20


def test_tiers_keep_out_what_follows_the_treatment_though_no_edge_says_so(result_of):
    edges = [("age", "bleed"), ("bleed", "died"), ("sex", "died")]
    tiers = (("age", "sex"), ("drug",), ("bleed",), ("died",))
    names = [name for tier in tiers for name in tier]
    found = from_graph(graph_of(result_of, names, edges, tiers=tiers), "DRUG", "died")
    assert found.reasons == dict.fromkeys(["age", "sex"], "a cause of the outcome")
    assert found.left_out == {"bleed": "it is in a later tier than the treatment"}
    with pytest.raises(InputError, match="cannot cause"):
        from_graph(graph_of(result_of, names, edges, tiers=tiers), "died", "drug")


@pytest.fixture
def misled(result_of):
    """As a search on real data may have it: the confounder follows the drug, the mediator not."""
    edges = [("drug", "age"), ("age", "died"), ("bleed", "drug"), ("bleed", "died")]
    made = graph_of(result_of, ["age", "drug", "bleed", "died"], [], sparsity=0.5)
    return changed(made, edges=tuple(Edge(*pair, arrow=False) for pair in edges))


@pytest.mark.parametrize(
    ("tiers", "unknown"),
    [
        ([], "'age', 'bleed'"),
        ([["age", "drug", "bleed", "died"]], "'age', 'bleed'"),
        ([["drug"], ["bleed"], ["died"]], "'age'"),
    ],
)
def test_the_data_alone_do_not_say_what_came_before_the_treatment(misled, tiers, unknown):
    graph = with_tiers(misled, tiers)
    with pytest.raises(InputError, match=f"whether {unknown} came before 'drug'.*--adjust"):
        from_graph(graph, "drug", "died")
    trial = from_graph(graph, "drug", "died", randomised=True)
    assert trial.names == []


def test_tiers_that_come_after_the_search_overrule_its_directions(misled):
    graph = with_tiers(misled, [["AGE", "unused"], ["drug"], ["bleed"], ["died"]])
    chosen = from_graph(graph, "drug", "died")
    assert (list(chosen.reasons), chosen.alternatives) == (["age"], [])
    assert with_tiers(graph, [["drug"], ["died"]]).tiers == graph.tiers


def test_the_treatments_tier_is_adjusted_for_and_every_other_reading_is_tried(misled):
    chosen = from_graph(with_tiers(misled, [["age", "bleed", "drug"], ["died"]]), "drug", "died")
    assert list(chosen.reasons) == ["age", "bleed"]
    assert chosen.alternatives == [[], ["age"], ["bleed"]]


def test_an_outcome_that_surely_causes_the_treatment_is_refused(result_of):
    with pytest.raises(InputError, match="cannot cause"):
        from_graph(graph_of(result_of, "ab", [("b", "a")], sparsity=1), "a", "b")


def test_a_doubtful_link_that_tiers_direct_is_not_open(result_of):
    made = result_of(dict.fromkeys(("age", "drug", "died"), "01"))
    doubtful = Edge("age", "drug", arrow=False, link=0.5, by_knowledge=True)
    result = changed(made, edges=(doubtful, Edge("drug", "died")), sparsity=1)
    chosen = from_graph(result, "drug", "died")
    assert (list(chosen.reasons), chosen.alternatives) == (["age"], [])
    assert not deciding_edges(result.edges, ["age"], ["died"])
    undirected = changed(result, edges=(replace(doubtful, by_knowledge=False), result.edges[1]))
    assert from_graph(undirected, "drug", "died").alternatives == [[]]
    assert deciding_edges(undirected.edges, ["age"], ["died"])
