"""The scores against SciPy and plain arithmetic, and the search against every order."""

import math
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, xlogy
from scipy.stats import dirichlet_multinomial

from fedcd.discovery.orders import search_orders
from fedcd.discovery.tables.evidence import observed_gains
from fedcd.discovery.tables.families import FamilySpace
from fedcd.discovery.tables.family_scores import CENTRED, FLAT, Scorer
from fedcd.discovery.tables.odds import SHAPE, additive_scores
from fedcd.study.graph import leads_to
from fedcd.study.knowledge import Knowledge
from simulations.em.greedy import Greedy


def space_of(levels, max_parents=None, **knowledge):
    names = [f"v{v}" for v in range(len(levels))]
    return FamilySpace(np.array(levels), Knowledge(**knowledge).compile(names, max_parents), 1000)


def sequence_likelihood(table, prior):
    """SciPy's density is of the counts, and a score is of one sequence with those counts."""
    orderings = gammaln(table.sum() + 1) - gammaln(table + 1).sum()
    return dirichlet_multinomial.logpmf(table, prior, table.sum()) - orderings


@pytest.mark.parametrize("seed", range(12))
def test_scores_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(2, 5, 3)
    family = list(range(1 + seed % 3))
    shape = (levels[family[1:]].prod(), levels[0])
    table = rng.poisson(rng.choice([0.2, 5, 900], shape)) * (rng.random((shape[0], 1)) < 0.8)
    table[0, 0] += 2
    marginals = [rng.integers(50, size=n) for n in levels]
    rows = table[table.any(axis=1)]
    sizes = rows.sum(axis=1)

    def score(name):
        return Scorer(name, marginals).score(space_of(levels).of([family]), table.ravel()).values[0]

    def dirichlet(prior):
        return sum(sequence_likelihood(row, prior) for row in rows)

    assert score("bdeu") == pytest.approx(dirichlet(np.full(levels[0], 1 / table.size)))
    penalty = math.log(table.sum()) / 2 * shape[0] * (levels[0] - 1)
    assert score("bic") == pytest.approx(xlogy(rows, rows / sizes[:, None]).sum() - penalty)

    parts = [dirichlet(np.full(levels[0], each)) for each in FLAT]
    for each in CENTRED:
        prior = each * (marginals[0] + 1) / (marginals[0] + 1).mean()
        pull = (sizes * (prior.sum() + 1) / (sizes + prior.sum())).sum()
        parts.append(dirichlet(prior) - (levels[0] - 1) / 2 * math.log(1 + pull / levels[0]))
    mixed = logsumexp(parts, b=1 / len(parts))
    if len(family) == 3:
        mixed = logsumexp([mixed, additive_scores(levels[None], table.ravel())[0]], b=0.5)
    assert score("bayes") == pytest.approx(mixed, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_additive_score_is_near_the_integral_that_it_approximates(seed):
    rng = np.random.default_rng(seed)

    def chances(draws):
        first, second = rng.gamma(SHAPE, 1 / SHAPE, (2, draws, 3, 2))
        odds = second[:, :, None] * first[:, None]
        return odds / odds.sum(axis=-1, keepdims=True)

    table = rng.multinomial(12, chances(1)[0])
    integral = logsumexp(xlogy(table, chances(100_000)).sum(axis=(1, 2, 3)), b=1e-5)
    score = additive_scores(np.array([[2, 3, 3, 1]]), table.ravel())[0]
    assert score == pytest.approx(integral, abs=2.5)


def test_a_weak_fourth_parent_pays_under_bayes_and_not_under_bdeu_or_bic():
    rng, space = np.random.default_rng(0), space_of([2, 3, 3, 3, 3])
    parents = rng.integers(3, size=(4, 2000))
    child = rng.random(2000) < 1 / (1 + np.exp(-np.dot([1, 1, 1, 0.5], parents - 1)))
    table = np.bincount(
        np.ravel_multi_index([child, *parents], [2, 3, 3, 3, 3], order="F"), minlength=162
    )
    marginals = [np.bincount(own) for own in (child, *parents)]
    bayes, bdeu, bic = (
        observed_gains(space, Scorer(name, marginals), space.of([[0, 1, 2, 3, 4]]), table)[0]
        for name in ("bayes", "bdeu", "bic")
    )
    assert bayes > 10 and bdeu < 0 and bic < 0


def test_an_observed_gain_is_the_score_with_the_last_parent_less_the_score_without():
    rng, space = np.random.default_rng(0), space_of([2, 3, 4])
    scorer = Scorer("bayes", [np.ones(n, np.int64) for n in (2, 3, 4)])
    tables = [rng.poisson(2, (4, 3, 2)), np.zeros((4, 2, 3), np.int64), rng.poisson(9, (2, 4))]
    probes, heads = space.of([[0, 1, 2], [1, 0, 2], [2, 0]]), space.of([[0, 1], [1, 0], [2]])
    flat = np.concatenate([table.ravel() for table in tables])
    summed = np.concatenate([table.sum(axis=0).ravel() for table in tables])
    gains = observed_gains(space, scorer, probes, flat)
    assert gains == pytest.approx(
        scorer.score(probes, flat).values - scorer.score(heads, summed).values
    )
    assert gains[1] <= 0, "no rows are no evidence"


def every_family(space, most):
    return space.of(
        [
            [child, *parents]
            for child in range(space.size)
            for count in range(most + 1)
            for parents in combinations(set(range(space.size)) - {child}, count)
            if all(v in parents for v in np.flatnonzero(space.required[child]))
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_search_finds_the_best_of_all_orders(seed):
    rng = np.random.default_rng(seed)
    space = space_of([2] * 6, required=[("v0", "v3"), ("v3", "v4")] if seed % 2 else [])
    families = every_family(space, 2)
    scores = rng.normal(size=len(families)) * 10
    places = np.array([(*order, -1) for order in permutations(range(6))])
    fits = places[:, families[:, 1:]].max(axis=2) < places[:, families[:, 0]]
    offered = np.where(fits, scores, -np.inf)
    best = sum(offered[:, families[:, 0] == child].max(axis=1) for child in range(6)).max()

    order = np.arange(6)
    for _ in range(4):
        order, chosen, regrets = search_orders(families, scores, order, rng, 0.0)
    assert scores[chosen].sum() == pytest.approx(best)
    assert families[chosen, 0].tolist() == list(range(6))
    place = np.argsort(order)
    for child, parents in enumerate(space.parent_lists(families[chosen])):
        assert all(place[parent] < place[child] for parent in parents)
    assert regrets[chosen] == pytest.approx(0, abs=1e-9) and regrets.min() > -1e-9


@pytest.mark.parametrize("seed", range(5))
def test_the_greedy_search_of_the_ablation_ends_on_a_local_optimum(seed):
    rng, space = np.random.default_rng(seed), space_of([2] * 5)
    families = every_family(space, 4)
    scores = rng.normal(size=len(families))
    chosen = Greedy()(families, scores, np.arange(5), rng, 0.0).chosen
    dag = space.dag(families[chosen])
    assert not any(leads_to(dag, child, parents) for child, parents in enumerate(dag))
    for (child, *_), parents, score in zip(families, space.dag(families), scores, strict=True):
        if (parents ^ dag[child]).bit_count() == 1 and not leads_to(dag, int(child), parents):
            assert score <= scores[chosen[child]]


def test_families_grow_and_shrink_only_within_the_knowledge():
    space = space_of([2, 2, 2, 2, 1], 2, required=[("v0", "v1")], forbidden=[("v2", "v1")])
    grown = space.grown(space.required_graph[1:2])
    assert space.parent_lists(grown) == [[0, 3]]
    assert not len(space.grown(grown))
    assert space.parent_lists(space.shrunk(grown)) == [[0]]
    assert space.find(space.of([[1, 3, 0], [3, 1, 0]]), grown).tolist() == [0, -1]


def test_scores_do_not_depend_on_how_threads_share_the_tables(monkeypatch):
    rng = np.random.default_rng(0)
    scorer = Scorer("bayes", [rng.integers(1, 50, levels) for levels in (2, 3, 4)])
    families = np.array([[0, 1, 2], [1, 3, 3], [2, 0, 3], [1, 2, 0], [0, 3, 3]])
    tables = rng.integers(9, size=24 + 3 + 8 + 24 + 2)
    whole = scorer.score(families, tables)
    monkeypatch.setattr("fedcd.discovery.tables.family_scores._CELLS_FOR_THREADS", 0)
    for threads in (1, 2, 8):
        monkeypatch.setattr("fedcd.discovery.tables.family_scores.cores", lambda n=threads: n)
        assert np.array_equal(scorer.score(families, tables), whole)
