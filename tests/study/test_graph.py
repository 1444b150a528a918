"""Equivalence classes, accuracy metrics and the benchmark generators."""

import gzip
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest

from fedcd.study.graph import from_arcs, leads_to, settled_arcs
from simulations.federation import Federation
from simulations.masks import draw_causes, mask
from simulations.metrics import compare
from simulations.networks import load_network, network_files


def colliders(arcs):
    linked = {frozenset(arc) for arc in arcs}
    return {
        (frozenset((a, c)), b)
        for (a, b), (c, d) in combinations(arcs, 2)
        if b == d and frozenset((a, c)) not in linked
    }


def test_settled_arcs_are_those_that_all_equivalent_graphs_share():
    rng = np.random.default_rng(0)
    for _ in range(250):
        order = rng.permutation(5).tolist()
        arcs = [arc for arc in combinations(order, 2) if rng.random() < 0.6]
        known = {arc for arc in arcs if rng.random() < 0.15}
        shared = set(arcs)
        for other in product(*[[arc] if arc in known else [arc, arc[::-1]] for arc in arcs]):
            if colliders(other) == colliders(arcs) and nx.is_directed_acyclic_graph(
                nx.DiGraph(list(other))
            ):
                shared &= set(other)
        dag = from_arcs(5, arcs)
        assert settled_arcs(dag, lambda a, b, known=known: (a, b) in known) == shared
        graph = nx.DiGraph(arcs)
        assert all(
            leads_to(dag, a, 1 << b) == nx.has_path(graph, a, b) for a, b in product(graph, graph)
        )


def test_accuracy_by_hand():
    truth = [("a", "c"), ("b", "c"), ("c", "d"), ("e", "f")]
    learned = [("a", "c"), ("b", "c"), ("f", "e"), ("d", "g"), ("d", "h")]
    accuracy = compare(learned, truth)
    assert (accuracy.precision, accuracy.recall, accuracy.shd) == (3 / 5, 3 / 4, 3)
    assert accuracy.f1 == pytest.approx(2 / 3)
    assert compare([("a", "c"), ("c", "b")], truth[:2]).f1 == 0


def test_networks_have_the_sizes_in_the_paper():
    sizes = {
        "alarm": (509, 37, 46),
        "win95pts": (574, 76, 112),
        "insurance": (1008, 27, 52),
        "hailfinder": (2656, 56, 66),
    }
    for name, expected in sizes.items():
        network = load_network(name)
        assert (network.parameters, len(network.names), sum(map(len, network.parents))) == expected


def test_tables_and_samples_agree_with_pgmpy():
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    model = BIFReader(
        string=gzip.decompress(network_files()["alarm"].read_bytes()).decode()
    ).get_model()
    network = load_network("alarm")
    for name, own in zip(network.names, network.tables, strict=True):
        assert own == pytest.approx(model.get_cpds(name).get_values().T)
    sample = network.sample(50_000, np.random.default_rng(0))[network.names.index("BP")]
    exact = VariableElimination(model).query(["BP"], show_progress=False).values
    assert np.bincount(sample) / 50_000 == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("mechanism", ["MAR", "MNAR"])
def test_masks_follow_the_protocol(mechanism):
    federation, rng = Federation(mechanism="none", rows=40_000), np.random.default_rng(0)
    complete, causes = federation.codes(0), draw_causes(federation.network.parents, mechanism, rng)
    holes = mask(complete, causes, rng) == 255
    assert set(np.flatnonzero(holes.any(axis=1))) == set(causes)
    assert len(causes) == 18
    assert any(cause in causes for cause in causes.values()) == (mechanism == "MNAR")
    for variable, cause in causes.items():
        common = complete[cause] == np.bincount(complete[cause]).argmax()
        assert holes[variable, common].mean() == pytest.approx(0.6, abs=0.02)
        assert holes[variable, ~common].mean() == pytest.approx(0.1, abs=0.04)
