"""The sampler, against a sum over every graph."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest

from fedcd.discovery.additive import posterior
from fedcd.discovery.additive.model import LINK_VARIANCE, AdditiveModel
from fedcd.discovery.additive.moments import effective_rows
from fedcd.study.graph import arcs
from fedcd.study.knowledge import Knowledge, Rules


def model_of(covariance, rows):
    deviations, size = np.sqrt(covariance.diagonal()), len(covariance)
    unit = covariance / np.outer(deviations, deviations)
    pairs, trends = np.full((size, size), float(rows)), (np.ones(1),) * size
    return AdditiveModel(unit, unit, np.arange(size + 1), pairs, 1, np.zeros(size), trends)


def log_posterior(graph, model, rows):
    total, counted = 0.0, effective_rows(rows)
    price = math.log1p(counted * LINK_VARIANCE) / 2 + math.log(20 / 2)
    for child in graph:
        family = [*graph.predecessors(child), child]
        noise = 1 / np.linalg.inv(model.total[np.ix_(family, family)])[-1, -1]
        total -= counted / 2 * math.log(noise) + price * (len(family) - 1)
    return total


@pytest.mark.parametrize("seed", range(4))
def test_each_arc_has_the_probability_that_all_543_graphs_give_it(seed, monkeypatch):
    monkeypatch.setattr(posterior, "TALLIED", 60)
    rng = np.random.default_rng(seed)
    effects = np.tril(rng.uniform(0.15, 0.4, (4, 4)) * (rng.random((4, 4)) < 0.7), -1)
    model = model_of(np.cov(np.linalg.solve(np.eye(4) - effects, rng.normal(size=(4, 300)))), 300)
    pairs, logs, held = list(itertools.combinations(range(4), 2)), [], []
    for steps in itertools.product((0, 1, -1), repeat=6):
        graph = nx.DiGraph(pair[::step] for pair, step in zip(pairs, steps, strict=True) if step)
        graph.add_nodes_from(range(4))
        if nx.is_directed_acyclic_graph(graph):
            logs.append(log_posterior(graph, model, 300))
            held.append(nx.to_numpy_array(graph, range(4)))
    expected = np.average(held, axis=0, weights=np.exp(np.array(logs) - max(logs)))

    no_hidden_causes = Rules(~np.eye(4, dtype=bool), (0,) * 4, 4, uncaused=0b1111)
    found = posterior.sample_posterior(model, no_hidden_causes)
    assert len(logs) == 543
    assert found.arcs == pytest.approx(expected, abs=0.04)
    best = nx.DiGraph(arcs(found.best))
    assert log_posterior(best, model, 300) == pytest.approx(max(logs), abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_every_graph_keeps_to_the_knowledge(seed):
    rng, names = np.random.default_rng(seed), list("abcdef")
    root = rng.normal(size=(6, 9))
    knowledge = Knowledge(
        tiers=[["a", "b"], ["c", "d"]], required=[["e", "a"]], forbidden=[["c", "d"], ["d", "c"]]
    )
    rules = knowledge.compile(names, None, uncaused=["f"])
    found = posterior.sample_posterior(model_of(root @ root.T, 500), rules)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(arcs(found.best)))
    assert found.arcs[4, 0] == 1
    assert not found.arcs[~rules.allowed].any()
    assert not found.hidden[5].any()
    assert found.links.max() <= 1 + 1e-9
