"""Exact inference, against the full joint distribution and against pgmpy."""

import time
from itertools import combinations

import numpy as np
import pytest

from fedcd.study import network as module
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.schema import MISSING
from simulations.networks import load_network, network_files


def make(sizes, parents, tables):
    levels = tuple(tuple(f"s{level}" for level in range(size)) for size in sizes)
    names = tuple(f"V{v}" for v in range(len(sizes)))
    return BayesNet(names, levels, tuple(map(tuple, parents)), tuple(tables))


def with_random_tables(sizes, parents, rng):
    shapes = [[sizes[p] for p in own] for own in parents]
    tables = [rng.dirichlet(np.ones(s), shape) for s, shape in zip(sizes, shapes, strict=True)]
    return make(sizes, parents, tables)


def random_network(rng):
    sizes, order = rng.integers(1, 4, 7).tolist(), rng.permutation(7).tolist()
    parents = [[p for p in order[: order.index(v)] if rng.random() < 0.5] for v in range(7)]
    return with_random_tables(sizes, parents, rng)


def joint(net, without=()):
    operands = [np.ones(net.sizes), list(range(len(net.names)))]
    for child, table in enumerate(net.tables):
        if child not in without:
            operands += [table, [*net.parents[child], child]]
    return np.einsum(*operands, operands[1])


def by_enumeration(full, target, row):
    cut = [
        slice(None) if c == MISSING or v == target else slice(c, c + 1) for v, c in enumerate(row)
    ]
    margin = full[tuple(cut)].sum(axis=tuple(v for v in range(full.ndim) if v != target))
    return margin / margin.sum()


@pytest.mark.parametrize("limits", [{}, {"_SHARED_CELLS": 0}, {"_BLOCK_CELLS": 500}])
def test_posteriors_equal_enumeration(limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(module, name, value)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        net, target = random_network(rng), int(rng.integers(7))
        codes = np.array([rng.integers(size, size=15) for size in net.sizes], np.uint8)
        codes[rng.random(codes.shape) < rng.choice([0, 0.4, 1], (7, 1))] = MISSING
        expected = [by_enumeration(joint(net), target, row) for row in codes.T.tolist()]
        np.testing.assert_allclose(net.posterior(target, codes), expected, atol=1e-12)


def test_an_intervention_is_the_truncated_product():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        net, (target, held, seen) = random_network(rng), rng.permutation(7)[:3].tolist()
        row = np.full(7, MISSING, np.uint8)
        row[seen], level = 0, net.sizes[held] - 1
        answer = net.intervene({held: level}).posterior(target, row[:, None])[0]
        row[held] = level
        np.testing.assert_allclose(answer, by_enumeration(joint(net, [held]), target, row.tolist()))


def test_alarm_agrees_with_pgmpy():
    import gzip

    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    model = BIFReader(string=gzip.decompress(network_files()["alarm"].read_bytes()).decode())
    model, alarm, rng = model.get_model(), load_network("alarm"), np.random.default_rng(0)
    shapes = [[*(alarm.levels[p] for p in own), -1] for own in alarm.parents]
    net = make(alarm.levels, alarm.parents, map(np.reshape, alarm.tables, shapes))
    codes = alarm.sample(12, rng)
    codes[rng.random(codes.shape) < 0.5] = MISSING
    for target in (3, 20, 36):
        for row, answer in zip(codes.T, net.posterior(target, codes), strict=True):
            evidence = {
                name: model.states[name][row[v]]
                for v, name in enumerate(alarm.names)
                if v != target and row[v] != MISSING
            }
            expected = VariableElimination(model).query([alarm.names[target]], evidence)
            np.testing.assert_allclose(answer, expected.values, atol=1e-6)


def test_many_findings_do_not_underflow():
    rare = np.array([[1e-3, 1 - 1e-3], [1e-3, 1 - 1e-3]])
    net = make([2] * 501, [[]] + [[0]] * 500, [np.array([0.3, 0.7])] + [rare] * 500)
    np.testing.assert_allclose(net.posterior(0, np.zeros((501, 1), np.uint8)), [[0.3, 0.7]])


def test_an_impossible_row_gets_nan_and_no_rows_get_nothing():
    net = make([2, 2], [[], [0]], [np.array([1.0, 0.0]), np.eye(2)])
    answer = net.posterior(0, np.array([[1, 1], [0, 1]], np.uint8))
    np.testing.assert_array_equal(answer, [[1, 0], [np.nan, np.nan]])
    assert net.posterior(0, np.zeros((2, 0), np.uint8)).shape == (0, 2)


def test_a_dense_graph_is_refused_at_once_unless_rows_have_few_holes():
    parents, rng = [[]] * 30 + list(combinations(range(30), 2)), np.random.default_rng(0)
    net = with_random_tables([2] * len(parents), parents, rng)
    codes = np.zeros((len(parents), 30), np.uint8)
    codes[range(30), range(30)] = MISSING
    np.testing.assert_allclose(net.posterior(0, codes).sum(axis=1), 1)
    codes[:30, -1], start = MISSING, time.process_time()
    with pytest.raises(InputError, match="too dense"):
        net.posterior(0, codes)
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("parents", "tables"),
    [
        ([[1], [0]], [np.eye(2), np.eye(2)]),
        ([[], [2]], [np.ones(2) / 2, np.eye(2)]),
        ([[], [0]], [np.ones(2) / 2, np.ones(2) / 2]),
        ([[], [0]], [np.ones(2), np.eye(2)]),
        ([[], [0]], [np.array([np.nan, 1]), np.eye(2)]),
        ([[], [0]], [np.array([-1.0, 2]), np.eye(2)]),
    ],
)
def test_a_malformed_network_is_refused(parents, tables):
    with pytest.raises(ValueError, match=r"network|table"):
        make([2, 2], parents, tables)


def test_rows_answered_by_the_tables_they_need_agree_with_one_pass_for_all(monkeypatch):
    rng = np.random.default_rng(0)
    parents = tuple(tuple(rng.choice(v, min(v, 2), replace=False).tolist()) for v in range(14))
    tables = tuple(rng.dirichlet([1, 1], (2,) * len(of)) for of in parents)
    net = BayesNet(tuple(map(str, range(14))), (("a", "b"),) * 14, parents, tables)
    codes = np.where(rng.random((14, 300)) < 0.4, 255, rng.integers(2, size=(14, 300)))
    expected = net.posterior(5, codes.astype(np.uint8))
    monkeypatch.setattr("fedcd.study.network._SHARED_CELLS", 0)
    assert net.posterior(5, codes.astype(np.uint8)) == pytest.approx(expected)
