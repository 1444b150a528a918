"""The sums, derivatives and searches, against independent answers."""

import itertools
import statistics

import numpy as np
import pytest
from lim_support import Bench, chain, with_levels
from scipy.optimize import approx_fprime, minimize
from scipy.special import logsumexp
from support import learn, pairs

from fedcd.discovery.lim.explore import Space
from fedcd.discovery.lim.fits import Regression
from fedcd.discovery.lim.phase_one import PhaseOne, acyclicity
from fedcd.federation.newton import INTERCEPT_RIDGE, SLOPE_RIDGE
from fedcd.study.graph import as_set, members
from fedcd.sums.exact_moments import DIGITS, mean_and_deviation, to_variance_digits
from fedcd.sums.regression.kernel import SMOOTHING
from fedcd.sums.regression.linear import LEAST_SCALE, discriminant
from simulations.lim.generator import Model

FAMILIES = [("b", "am"), ("c", "b"), ("m", "ac"), ("z", ""), ("m", "")]


def family_of(table, child, parents):
    names = sorted(table)
    return Regression(names.index(child), as_set(map(names.index, parents)))


def naive_loss(table, child, parents, theta):
    def columns(name):
        own = table[name]
        if own.nunique() > 4:
            return [(own - own.mean()) / own.std(ddof=0)]
        return [own == level for level in sorted(set(own))[1:]]

    x = np.array([np.ones(len(table)), *(c for parent in parents for c in columns(parent))], float)
    y = np.array(columns(child), float)
    if table[child].nunique() > 4:
        noise, precision = theta[-1] * y[0] - theta[:-1] @ x, theta[-1]
        return (np.hypot(noise, SMOOTHING) + LEAST_SCALE * precision - np.log(precision)).sum()
    rows = theta.reshape(len(y), -1)
    prior = INTERCEPT_RIDGE * (rows[:, 0] ** 2).sum() + SLOPE_RIDGE * (rows[:, 1:] ** 2).sum()
    logits = rows @ x
    return logsumexp([0 * x[0], *logits], axis=0).sum() - (y * logits).sum() + prior / 2


@pytest.fixture(scope="module")
def table():
    return with_levels()


@pytest.fixture(scope="module")
def bench(table):
    return Bench(table)


@pytest.mark.parametrize(("child", "parents"), FAMILIES)
def test_loss_gradient_and_hessian_match_finite_differences(table, bench, child, parents):
    family = family_of(table, child, parents)
    size = bench.design.layout.parameters(family.child, members(family.parents))
    theta, step = np.random.default_rng(1).uniform(0.3, 1.5, size), 1e-4
    around = [theta + sign * step * unit for sign in (1, -1) for unit in np.eye(size)]
    point, *near = bench.ask(bench.fits.evaluate([(family, t) for t in (theta, *around)]))
    assert point.loss == pytest.approx(naive_loss(table, child, parents, theta), abs=1e-5)
    above, below = np.split(np.array([naive_loss(table, child, parents, t) for t in around]), 2)
    assert point.gradient == pytest.approx((above - below) / (2 * step), abs=1e-3)
    above, below = np.split(np.array([each.gradient for each in near]), 2)
    assert point.hessian == pytest.approx((above - below) / (2 * step), abs=1e-2)


@pytest.mark.parametrize(("child", "parents"), FAMILIES)
def test_newton_steps_reach_scipys_optimum(table, bench, child, parents):
    (fit,) = bench.converge([family_of(table, child, parents)])
    best = minimize(
        lambda theta: naive_loss(table, child, parents, theta),
        np.ones(len(fit.theta)),
        bounds=[(None, None)] * (len(fit.theta) - 1) + [(0.1 if fit.continuous else None, None)],
    )
    assert fit.loss == pytest.approx(best.fun, abs=1e-3)
    assert fit.estimate == pytest.approx(best.x, abs=5e-3)


def test_the_acyclicity_penalty_has_the_gradient_that_it_reports(bench):
    search = PhaseOne(bench.fits, Space(bench.fits, bench.design.rules(None)), l1=0.1)
    theta = np.random.default_rng(0).normal(0, 0.3, len(search.theta))
    numeric = approx_fprime(theta, lambda t: search.penalty(t, 2.0)[0], 1e-7)
    assert search.penalty(theta, 2.0)[1] == pytest.approx(numeric, rel=1e-4, abs=1e-5)
    assert acyclicity(np.triu(np.ones((4, 4)), 1))[0] == pytest.approx(0, abs=1e-12)
    assert acyclicity(np.array([[0, 1.0], [1, 0]]))[0] == pytest.approx(2 * np.cosh(1) - 2)


def test_phase_one_ends_within_its_tolerance(bench):
    search = PhaseOne(bench.fits, Space(bench.fits, bench.design.rules(None)), l1=0.1)
    bench.ask(search.run(1e-8))
    assert acyclicity(search.squares(search.theta))[0] < 1e-8
    assert sum(parents.bit_count() for parents in search.graph(0.1)) >= 4


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-60, 0), (1e90, 0), (1, -1e12)])
def test_moments_are_exact_in_any_unit_and_over_any_split(unit, offset):
    values = np.random.default_rng(0).normal(size=300) * unit + offset
    found = mean_and_deviation(
        sum(map(to_variance_digits, np.split(values, [7, 100])))[:DIGITS], len(values)
    )
    expected = statistics.mean(values.tolist()), statistics.pstdev(values.tolist())
    assert found == pytest.approx(expected, rel=1e-14, abs=0)


def test_the_discriminant_is_the_logit_of_gaussian_classes():
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.3
    columns = np.array([np.ones(len(y)), y, 1 + 1.5 * y + rng.normal(size=len(y))])
    logits = discriminant(columns @ columns.T / len(y), [1], [0, 2])
    assert logits[0] == pytest.approx([np.log(0.3 / 0.7) - 1.5 * 1.75, 1.5], abs=0.03)


def order_score(table, order):
    return sum(
        max(score for parents, score in table[child].items() if not parents & ~as_set(order[:k]))
        for k, child in enumerate(order)
    )


@pytest.mark.parametrize("seed", range(3))
def test_fed_lim_finds_the_best_score_of_all_graphs(seed):
    rng = np.random.default_rng(seed)
    rows = Model.random(5, rng).sample(300, rng)
    bench, table = Bench(rows), [{} for _ in range(5)]
    for fit in bench.converge(
        Regression(v, f) for v in range(5) for f in range(32) if not f >> v & 1
    ):
        table[fit.family.child][fit.family.parents] = -fit.loss - len(fit.theta) * np.log(300) / 2
    edges = pairs(learn(rows, strategy="fed-lim"))
    found = [family_of(rows, v, [a for a, b in edges if b == v]) for v in rows]
    best = max(order_score(table, order) for order in itertools.permutations(range(5)))
    assert sum(table[f.child][f.parents] for f in found) == pytest.approx(best, abs=0.02)


def test_weights_undo_holes_that_follow_a_continuous_cause():
    table, rng = chain(rows=8_000), np.random.default_rng(1)
    hidden = rng.random(len(table)) < 0.85 / (1 + np.exp(-table.b))
    bench = Bench(table.assign(a=table.a.mask(hidden)), "observed")
    (fit,) = bench.converge([Regression(0, 0)])
    term = bench.design.terms[0]
    centre = term.mean + term.deviation * fit.theta[0] / fit.theta[1]
    assert table.a[~hidden].median() < 4.6
    assert centre == pytest.approx(5, abs=0.07)
    assert fit.rows < 0.8 * (~hidden).sum()  # Uneven weights are worth fewer rows.
