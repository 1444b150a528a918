"""The moments that the sites send, against arithmetic on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support import site_of

from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.additive.interactions import interactions
from fedcd.discovery.additive.moments import gather_moments
from fedcd.federation.agreement.terms import agree_terms
from fedcd.federation.agreement.variables import agree
from fedcd.federation.cost import Cost
from fedcd.study.study_file import Study
from fedcd.sums.gaussian.columns import Columns
from fedcd.sums.gaussian.expectation import Expectation


def moments_of(frames, **options):
    sites = [site_of(name, frame) for name, frame in frames.items()]

    def plan():
        agreement = yield from agree(Study())
        terms = yield from agree_terms(agreement.schema, Study(), agreement.distributions)
        return (yield from gather_moments(agreement.schema, terms, Study(), **options))

    return run_plan(plan(), sites, Cost(), lambda line: None)


def test_complete_rows_give_the_pooled_covariance_within_and_between_sites():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.integers(3, size=900), "a": rng.integers(3, size=900)})
    table["b"] = (rng.random(900) < 0.1 + 0.2 * table.a + 0.2 * table.site) * 1
    found = moments_of({str(s): own[["a", "b"]] for s, own in table.groupby("site")})
    dummies = pd.DataFrame({1: table.a == 1, 2: table.a == 2, 3: table.b == 1}).astype(float)
    site_means = dummies.groupby(table.site).transform("mean")
    assert found.sites == 3
    assert found.within == pytest.approx((dummies - site_means).cov(ddof=0).to_numpy(), abs=1e-8)
    assert found.between == pytest.approx(site_means.cov(ddof=0).to_numpy(), abs=1e-8)


def test_a_measurement_enters_by_its_normal_scores_in_any_unit():
    x, noise = np.random.default_rng(1).normal(size=(2, 4_000))
    table = pd.DataFrame({"x": np.exp(2 * x), "y": 1e6 + 1e3 * (0.6 * x + 0.8 * noise)})
    table.loc[0, "y"] = 1e12
    within = moments_of({"a": table[:1_500], "b": table[1_500:]}).within
    expected = np.corrcoef(norm.ppf(table.rank() / 4_001).T)[0, 1]
    assert within[0, 4] / np.sqrt(within[0, 0] * within[4, 4]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("seed", "rows"), [(0, 300), (1, 300), (2, 3_000)])
def test_the_expectation_step_is_that_of_the_textbook_row_by_row(seed, rows):
    """With 3,000 rows, the common patterns of holes are worked from their sums."""
    rng = np.random.default_rng(seed)
    owners, root = np.array([0, 1, 1, 2, 3]), rng.normal(size=(5, 8))
    covariance, observed = root @ root.T / 8, rng.random((4, rows)) < 0.7
    values = ((rng.normal(size=(5, rows)) + 1) * observed[owners]).astype(np.float32)
    means, products = Expectation(Columns(values, observed, owners)).moments(
        np.zeros(5), covariance
    )

    covariance += np.diag(1e-3 * covariance.diagonal() + 1e-9)
    expected, total = np.zeros((5, 5)), np.zeros(5)
    for row, seen in zip(values.T - means, observed[owners].T, strict=True):
        slopes = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        filled = slopes @ row[seen]
        expected += np.outer(filled, filled) + covariance - slopes @ covariance[seen]
        total += filled
    assert products == pytest.approx(expected, abs=1e-4)
    assert total == pytest.approx(means, abs=1e-4)  # The one imagined row is at zero.


def test_em_undoes_holes_that_follow_another_variable():
    rng = np.random.default_rng(2)
    a = rng.integers(2, size=20_000)
    b = pd.Series((rng.random(20_000) < 0.1 + 0.6 * a) * 1.0)
    frames = {"site": pd.DataFrame({"a": a, "b": b.mask(rng.random(20_000) < 0.7 * a)})}
    assert moments_of(frames).within[0, 1] == pytest.approx(0.6 / 4, abs=0.005)
    assert moments_of(frames, steps=0).within[0, 1] < 0.12


def test_interactions_are_what_logits_that_add_cannot_explain():
    chances = 1 / (1 + np.exp(-np.add.outer([-1, 1], [0, 0.5, 2])))
    assert interactions(1e4 * np.stack((1 - chances, chances), axis=2)) == 0
    exclusive_or = 100.0 * np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    assert interactions(exclusive_or) == pytest.approx(400 * np.log(2) - 1)


def test_threads_expand_the_columns_as_one_thread_does(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 4)).cumsum(axis=1), columns=list("abcd"))
    frames = {"site": frame.mask(rng.random(frame.shape) < 0.2)}
    alone = moments_of(frames).within
    monkeypatch.setattr("fedcd.sums.gaussian.columns._ROWS_FOR_THREADS", 0)
    assert np.array_equal(moments_of(frames).within, alone)
