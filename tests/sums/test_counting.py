"""Scores, weights and causes of missingness against independent answers."""

import math

import numpy as np
import oracle
import pandas as pd
import pytest
from support import random_sites

from fedcd.study.schema import MISSING
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.likelihood import likelihood_gains
from fedcd.sums.tables.missingness import learn_causes
from simulations.federation import Federation

M = MISSING


def table(counter, group, weighting):
    tables, rows = counter.count(Batch.of(counter.levels, [group]), weighting)
    return tables, rows[0]


@pytest.mark.parametrize("score", ["bic", "aic"])
def test_complete_data_scores_equal_pgmpys(score):
    from pgmpy import structure_score

    federation = Federation("alarm", mechanism="none", rows=5_000)
    codes, levels = federation.codes(0), np.array(federation.network.levels)
    frame = pd.DataFrame(codes.T, columns=federation.names).astype(str)
    reference = getattr(structure_score, score.upper())(frame)
    rng = np.random.default_rng(0)
    for size in [0, 1, 2, 3, 5] * 5:
        child, candidate, *parents = rng.permutation(37)[: size + 2].tolist()
        batch = Batch.of(levels, [Group(child, parents, [candidate])])
        tables, rows = Counter(codes, levels).count(batch)
        (gain,) = batch.scored(likelihood_gains(tables, batch.shapes)[0], rows, CRITERIA[score])
        name, *named = (federation.names[v] for v in (child, candidate, *parents))
        expected = reference.local_score(name, tuple(named)) - reference.local_score(
            name, tuple(named[1:])
        )
        assert gain == pytest.approx(expected, abs=1e-6)


def test_penalties_by_hand():
    rows, parameters = np.array([20]), np.array([8])
    found = {name: c.penalty(rows, parameters)[0] for name, c in CRITERIA.items()}
    log = math.log(20)
    expected = {"aic": 8, "aicc": 16, "bic": 4 * log, "bicc": 8 * log, "hqc": 8 * math.log(log)}
    assert found == pytest.approx(expected)
    assert CRITERIA["aicc"].defined(np.array([9, 10, 11]), parameters).tolist() == [0, 0, 1]
    assert CRITERIA["hqc"].defined(np.array([2, 3]), parameters).tolist() == [0, 1]


def test_weights_by_hand():
    # C explains the holes in V. Half of the rows with C = 0 hold V, and all of those with C = 1.
    c, v = [0, 0, 0, 0, 1, 1], [0, 1, M, M, 1, 1]
    counter = Counter(np.array([c, v], np.uint8), np.array([2, 2]), {1: [0]})
    # Factors 2, 2, 1, 1 add up to 6, and are rescaled to the 4 rows kept.
    for weighting in ("ipw", "aipw"):
        counts, rows = table(counter, Group(1, [], [0]), weighting)
        assert rows == 4
        assert counts == pytest.approx([4 / 3, 4 / 3, 0, 4 / 3])
    assert table(counter, Group(1, [], [0]), "pairwise")[0].tolist() == [1, 1, 0, 2]


def test_a_hidden_cause_costs_ipw_rows_and_aipw_its_weights():
    c, v, x = [0, 0, 0, 0, 1, 1, M], [0, 1, M, M, 1, 1, 0], [0] * 7
    counter = Counter(np.array([c, v, x], np.uint8), np.array([2, 2, 1]), {0: [], 1: [0]})
    counts, rows = table(counter, Group(1, [], [2]), "ipw")
    assert (rows, counts) == (4, pytest.approx([4 / 3, 8 / 3]))
    counts, rows = table(counter, Group(1, [], [2]), "aipw")
    assert (rows, counts.tolist()) == (5, [2, 3])


@pytest.mark.parametrize("cause_is_hidden", [False, True], ids=["MAR", "MNAR"])
def test_ipw_recovers_a_distribution_that_deletion_distorts(cause_is_hidden):
    rng, rows = np.random.default_rng(0), 200_000
    cause = rng.random(rows) < 0.5
    value = rng.random(rows) < np.where(cause, 0.9, 0.1)
    codes = np.array([cause, value, np.zeros(rows)], np.uint8)
    codes[1, rng.random(rows) < np.where(cause, 0.8, 0.1)] = M
    codes[0, rng.random(rows) < 0.3 * cause_is_hidden] = M
    levels = np.array([2, 2, 1])
    causes = learn_causes(codes, levels, 0.01, 3)
    assert causes[1] == [0]

    def share(weighting):
        counts, kept = table(Counter(codes, levels, causes), Group(1, [], [2]), weighting)
        return counts[1] / kept

    assert share("ipw") == pytest.approx(0.5, abs=0.01)
    assert share("pairwise") == pytest.approx((0.2 * 0.9 + 0.9 * 0.1) / 1.1, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_causes_and_tables_equal_the_naive_ones(seed):
    frame = random_sites(seed, 8)["s0"].set_axis(range(8), axis=1)
    codes, levels = frame.fillna(M).to_numpy(np.uint8).T.copy(), np.full(8, 3)
    rows, alpha = oracle.as_rows(frame), (0.01, 0.3)[seed % 2]
    causes = learn_causes(codes, levels, alpha, 3)
    assert causes == oracle.learn_causes(rows, alpha)

    rng, counter = np.random.default_rng(seed), Counter(codes, levels, causes)
    for size in (0, 1, 3, 5):  # Both sides of the switch from bit sets to rows.
        child, candidate, also, *parents = rng.permutation(8)[: size + 3].tolist()
        axes = [candidate, *reversed(parents), child]
        for weighting, name in (("pairwise", "pw"), ("ipw", "ipw"), ("aipw", "aipw")):
            expected = np.zeros([3] * len(axes))
            for row, weight in oracle.weighted_rows(rows, causes, [*axes, also], f"fed-hc-{name}"):
                expected[tuple(int(row[v]) for v in axes)] += weight
            counts, _ = table(counter, Group(child, parents, [candidate], [also]), weighting)
            assert counts == pytest.approx(expected.ravel())


def test_conditioning_removes_a_mere_relative_of_the_cause():
    rng = np.random.default_rng(1)
    cause = rng.integers(2, size=5_000)
    codes = np.array(
        [cause, cause ^ (rng.random(5_000) < 0.1), rng.integers(2, size=5_000)], np.uint8
    )
    codes[2, rng.random(5_000) < 0.1 + 0.5 * cause] = M
    assert learn_causes(codes, np.full(3, 2), 0.01, 0) == {2: [0, 1]}
    assert learn_causes(codes, np.full(3, 2), 0.01, 1) == {2: [0]}


@pytest.mark.parametrize("share", [1, 7_000, 40_000])
def test_threads_count_the_same_tables(monkeypatch, share):
    federation, rng = Federation("alarm", rows=1_000), np.random.default_rng(share)
    codes, levels = federation.codes(0), np.array(federation.network.levels)
    counter = Counter(codes, levels, learn_causes(codes, levels, 0.01, 3))
    groups = []
    for size in rng.integers(5, size=30):
        child, also, *others = rng.permutation(37).tolist()
        groups.append(Group(child, others[:size], others[size:][: rng.integers(1, 9)], [also]))
    alone = [table(counter, group, "aipw")[0] for group in groups]
    batch = Batch.of(levels, groups)
    _, expected_rows = counter.count(batch, "aipw")
    monkeypatch.setattr("fedcd.sums.tables.counting._WORK_A_THREAD", share)
    monkeypatch.setattr("fedcd.sums.tables.counting.cores", lambda: 3)
    tables, rows = counter.count(batch, "aipw")
    assert tables.tolist() == np.concatenate(alone).tolist()
    assert rows.tolist() == expected_rows.tolist()
