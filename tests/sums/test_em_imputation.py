"""The sampler, against the enumeration of every completion."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import chisquare

from fedcd.study.schema import MISSING
from fedcd.sums.tables.imputation import Imputer
from fedcd.sums.tables.missingness import learn_causes


def random_network(rng, levels, parents, sharpness):
    families = [[v, *rng.permutation(v)[:parents].tolist()] for v in range(len(levels))]
    tables = [
        rng.dirichlet([sharpness] * levels[own[0]], levels[own[1:]].prod()).ravel() + 1e-9
        for own in families
    ]
    return families, tables


def posterior(row, levels, families, tables):
    """Every completion of a row, and its probability."""
    choices = [
        range(n) if value == MISSING else [value] for value, n in zip(row, levels, strict=True)
    ]
    completions = np.array(list(product(*choices)))
    weights = np.ones(len(completions))
    for own, table in zip(families, tables, strict=True):
        weights *= table[np.ravel_multi_index(completions[:, own].T, levels[own], order="F")]
    return completions, weights / weights.sum()


def draws_for(row, levels, families, tables, copies=4000):
    codes = np.repeat(np.array(row, np.uint8)[:, None], copies, axis=1)
    return Imputer(codes, levels, {}).draw(families, np.concatenate(tables), 7)


@pytest.mark.parametrize("seed", range(40))
def test_holes_are_drawn_from_their_exact_joint_posterior(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(1, 5, 7)
    levels[0] = 2
    families, tables = random_network(rng, levels, 1 + seed % 3, (0.3, 1.0)[seed % 2])
    row = np.where(rng.random(7) < 0.6, MISSING, rng.integers(levels))
    row[0] = MISSING
    completions, chances = posterior(row, levels, families, tables)

    drawn = draws_for(row, levels, families, tables)
    cells = np.bincount(np.ravel_multi_index(drawn, levels), minlength=levels.prod())
    counts, expected = cells[np.ravel_multi_index(completions.T, levels)], 4000 * chances
    assert counts.sum() == 4000, "an observed cell changed"
    common = expected >= 5
    pooled = [np.append(own[common], own[~common].sum() + 5) for own in (counts, expected)]
    assert chisquare(*pooled).pvalue > 1e-4


def test_a_chain_of_exact_copies_does_not_stall_the_sampler():
    copy = np.array([1, 1e-9, 1e-9, 1])
    families = [[0], *([v, v - 1] for v in range(1, 12))]
    tables = [np.array([0.5, 0.5]), *[copy] * 10, np.array([0.9, 0.1, 0.3, 0.7])]
    drawn = draws_for([MISSING] * 11 + [1], np.full(12, 2), families, tables)
    assert (drawn[:11] == drawn[0]).all()
    assert drawn[0].mean() == pytest.approx(0.7 / 0.8, abs=0.02)


def test_holes_too_entangled_for_one_table_are_drawn_in_blocks():
    # Seven missing variables, with an observed child for each pair: 4**7 cells in any order.
    rng, pairs = np.random.default_rng(0), [(a, b) for a in range(7) for b in range(a)]
    levels = np.array([4] * 7 + [2] * len(pairs))
    families = [[v] for v in range(7)] + [[7 + n, *pair] for n, pair in enumerate(pairs)]
    tables = [
        rng.dirichlet([3] * levels[own[0]], levels[own[1:]].prod()).ravel() for own in families
    ]
    row = [MISSING] * 7 + [1] * len(pairs)
    completions, chances = posterior(row, levels, families, tables)
    drawn = draws_for(row, levels, families, tables)
    for a, b in pairs:
        exact = np.bincount(4 * completions[:, a] + completions[:, b], chances)
        found = np.bincount(4 * drawn[a] + drawn[b], minlength=16) / 4000
        assert np.abs(found - exact).max() < 0.03


def test_hundreds_of_unlikely_children_do_not_underflow():
    # The children cancel out, but for a last one that favours level 1 by three to one.
    sides = [np.array([1, 1e-4, 1, 1e-3]), np.array([1, 1e-3, 1, 1e-4])] * 200
    tables = [np.array([0.5, 0.5]), *sides, np.array([0.9, 0.1, 0.7, 0.3])]
    families = [[0], *([v, 0] for v in range(1, 402))]
    drawn = draws_for([MISSING] + [1] * 401, np.full(402, 2), families, tables, 2000)
    assert drawn[0].mean() == pytest.approx(0.75, abs=0.03)


def test_the_missingness_model_removes_the_bias_of_mnar():
    # Whether B is recorded depends on A, which has holes itself.
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 20_000))
    lost = np.array([rng.random(20_000) < 0.5, rng.random(20_000) < np.where(a, 0.8, 0.1)])
    codes, levels = np.where(lost, MISSING, [a, b]).astype(np.uint8), np.array([2, 2])

    def share_of_a_where_b_is_lost(causes):
        imputer = Imputer(codes, levels, causes)
        drawn = imputer.draw([[0], [1]], np.full(4, 0.5), 0)
        return drawn[0, imputer.codes[1] == MISSING].mean()

    learned = learn_causes(codes, levels, 0.01, 3)
    assert share_of_a_where_b_is_lost(learned) == pytest.approx(0.8 / 0.9, abs=0.015)
    assert share_of_a_where_b_is_lost({}) == pytest.approx((0.8 / 0.9 + 0.5) / 2, abs=0.015)


def test_a_draw_depends_on_the_seed_and_not_on_the_order_of_the_rows():
    rng, levels = np.random.default_rng(1), np.full(5, 3)
    families, tables = random_network(rng, levels, 2, 1.0)
    codes = np.where(rng.random((5, 200)) < 0.3, MISSING, rng.integers(3, size=(5, 200)))

    def draw(rows, seed):
        imputer = Imputer(rows.astype(np.uint8), levels, {0: [1]})
        return imputer.draw(families, np.concatenate(tables), seed)

    assert np.array_equal(draw(codes, 1), draw(rng.permutation(codes, axis=1), 1))
    assert not np.array_equal(draw(codes, 1), draw(codes, 2))
