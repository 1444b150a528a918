"""fed-lim on noise of any shape, on sites that differ, and on effects that bend."""

import numpy as np
import pandas as pd
import pytest
from lim_support import Bench
from scipy import stats
from support import learn, pairs

from fedcd.discovery.lim.fits import Fits, Regression
from simulations.clinic.learners import learn_masked
from simulations.lim.generator import split

NOISES = {
    "light tails": lambda rng, rows: rng.uniform(-1.7, 1.7, rows),
    "skew": lambda rng, rows: rng.exponential(size=rows),
    "two humps": lambda rng, rows: rng.normal(size=rows) / 2 + 2 * (rng.random(rows) < 0.5),
    "gaussian": lambda rng, rows: rng.normal(size=rows),
    "laplace": lambda rng, rows: rng.laplace(size=rows),
}


def chain_with(noise, rows=1_000):
    """z -> y -> x, and w on its own."""
    rng = np.random.default_rng(0)
    z, y, x, w = (NOISES[noise](rng, rows) for _ in range(4))
    y += 0.7 * z
    return pd.DataFrame({"w": w, "x": x + 0.7 * y, "y": y, "z": z})


def noticed(result, words):
    return [notice for notice in result.notices if words in notice]


def shape_of(values):
    bench = Bench(pd.DataFrame({"x": values}))
    bench.design.least_squares = True
    bench.fits = Fits(bench.fits.surrogate.for_noise(least_squares=True), "bic")
    return bench.converge([Regression(0, 0)])[0].shape


def test_the_gain_of_each_shape_agrees_with_scipy():
    values = np.random.default_rng(0).gamma(4, size=20_000)
    mean, shape = values.mean(), shape_of(values)
    gaussian = stats.norm.logpdf(values, mean, values.std()).sum()
    laplace = stats.laplace.logpdf(values, mean, np.abs(values - mean).mean()).sum()
    assert shape.laplace == pytest.approx(laplace - gaussian, abs=0.1)
    true_gain = stats.gamma.logpdf(values, 4).sum() - gaussian
    assert 0.75 * true_gain < shape.free < true_gain


def test_gaussian_noise_gains_nothing_from_another_shape():
    assert shape_of(np.random.default_rng(0).normal(size=2_000)).gain == 0


@pytest.mark.parametrize("noise", ["light tails", "skew", "two humps"])
def test_the_noise_directs_a_chain_whatever_its_shape(noise):
    result = learn(split(chain_with(noise), 3), strategy="fed-lim")
    assert pairs(result) == [("y", "x"), ("z", "y")]
    assert all(edge.settled and edge.confidence > 0.8 for edge in result.edges)
    assert not result.site_effects


@pytest.mark.parametrize("noise", NOISES)
def test_lim_warns_unless_the_noise_is_laplace(noise):
    result = learn(chain_with(noise)[["y", "z"]], strategy="lim")
    assert bool(noticed(result, "contradict the Laplace noise")) == (noise != "laplace")


@pytest.mark.parametrize(
    "record",
    [
        lambda x: x,
        lambda x: x.clip(lower=-1.5),
        lambda x: x.where(x.index % 2 == 0, (1.3 * x).round() / 1.3),
    ],
    ids=["as it is", "detection limit", "favoured numbers"],
)
def test_the_recording_of_a_gaussian_chain_gives_no_direction(record):
    table = chain_with("gaussian")
    result = learn(table.assign(x=record(table.x)), strategy="fed-lim")
    assert set(map(frozenset, pairs(result))) == {frozenset("xy"), frozenset("yz")}
    assert not any(edge.settled or edge.directed for edge in result.edges)


def test_site_effects_remove_the_edge_that_shifted_sites_suggest():
    shifts = np.arange(1_500) % 3 * 2.0 - 2
    table = chain_with("laplace", 1_500)
    sites = split(table.assign(w=table.w + shifts, x=table.x + shifts), 3)
    result = learn_masked(sites, strategy="fed-lim")
    assert pairs(result) == [("y", "x"), ("z", "y")]
    assert sorted(result.site_effects) == ["w", "x"]
    x = result.to_dict()["equations"]["x"]
    found = [x["intercept"], x["coefficients"]["y"], x["scale"]]
    assert found == pytest.approx([0, 0.7, 1], abs=0.1)
    off = learn(sites, strategy="fed-lim", site_effects="off")
    assert frozenset("wx") in map(frozenset, pairs(off))
    assert not off.site_effects


def test_an_effect_in_the_shape_of_a_u_is_found_and_named():
    table, rng = chain_with("gaussian", 2_000), np.random.default_rng(1)
    table["ill"] = table.w**2 + table.x + rng.logistic(size=2_000) > 1
    table["y"] = table.y.mask(rng.random(2_000) < 0.3)
    result = learn_masked(split(table, 3), strategy="fed-lim")
    assert {("w", "ill"), ("x", "ill")} <= set(pairs(result))
    assert noticed(result, "the graph comes from the additive model")
    assert noticed(result, "a bend in the regression of 'ill' on 'w'.")
    assert result.rounds <= 30
