"""The noise and its accounting, against calculations that do not use OpenDP."""

import numpy as np
import pytest
from scipy import stats

from fedcd.sums.private.noise import epsilon_of, noise_scale, rho_of, with_noise


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-6), (1, 1e-9), (3, 1e-6), (10, 1e-5)])
def test_the_cost_is_that_of_the_published_bound(epsilon, delta):
    rho, orders = rho_of(epsilon, delta), 1 + np.geomspace(1e-3, 1e4, 200_000)
    # Canonne, Kamath and Steinke (2020), Corollary 13.
    logs = (orders - 1) * (orders * rho - epsilon) + orders * np.log1p(-1 / orders)
    assert np.exp((logs - np.log(orders - 1)).min()) == pytest.approx(delta, rel=1e-3)
    assert epsilon - 1e-5 < epsilon_of(rho, delta) <= epsilon
    # The exact curve of a Gaussian with this much noise (Balle and Wang 2018) lies below it.
    shift = 1 / noise_scale(1e3, rho) * 1e3
    tails = stats.norm.cdf([shift / 2 - epsilon / shift, -shift / 2 - epsilon / shift])
    assert delta / 100 < tails[0] - np.exp(epsilon) * tails[1] < delta


def test_the_shares_of_several_sites_add_up_to_the_whole_noise():
    assert noise_scale(600, 0.5) == pytest.approx(600)
    assert 4 * noise_scale(600, 0.5, sharers=4) ** 2 == pytest.approx(600**2)


def test_the_noise_is_a_discrete_gaussian_and_is_never_repeated():
    noise = with_noise(np.full(10_000, 7), 8.0) - 7
    values = np.arange(-200, 201)
    chances = np.exp(-(values**2) / (2 * 8.0**2))
    expected = np.bincount(np.clip(values, -20, 20) + 20, chances / chances.sum()) * len(noise)
    seen = np.bincount(np.clip(noise, -20, 20) + 20, minlength=41)
    assert stats.chisquare(seen, expected).pvalue > 1e-7
    assert not np.array_equal(with_noise(np.full(50, 7), 8.0) - 7, noise[:50])
