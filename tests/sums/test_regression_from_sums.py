"""Regression from the sites' sums, against statsmodels on the pooled rows with site dummies."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize_scalar

from fedcd.federation.newton import Newton, read_point, unpack
from fedcd.sums.fields import square
from fedcd.sums.regression.kernel import LINEAR, LOGISTIC, MEDIAN, SMOOTHING
from fedcd.sums.regression.layout import GRADIENT, LOSS, Families
from fedcd.sums.regression.linear import Layout
from fedcd.sums.regression.sums import WeightedRows, family_sums
from fedcd.sums.wire import from_fixed

RNG = np.random.default_rng(0)
SITE = RNG.integers(4, size=900)
X = RNG.normal(size=(2, 900)) + 0.5 * SITE
SIGNAL = 0.8 * X[0] - 0.5 * X[1] + np.array([-1.5, 0, 1, -2.5])[SITE]
POOLED = np.column_stack((X.T, np.eye(4)[SITE]))
ONES = np.ones(900)


def regression_sums(model, inputs, outputs, weights, theta, precision=1e-6):
    """`family_sums` for one regression. `theta` holds the shared intercept, then the slopes."""
    linear, size = model == LINEAR, len(theta)
    columns = np.vstack((np.ones(len(weights)), outputs, inputs))
    rows = WeightedRows(columns, np.array([model, model]), np.array([0]), weights[None], False)
    layout = Layout([len(outputs), len(inputs)], [linear, False])
    family = Families(layout, np.array([[1, 0]]), np.array([0, 1]))
    parameters = np.append(theta, [1.0] * linear)
    sums, shifted = family_sums(rows, family, parameters, np.array([precision]))
    if linear:  # The precision of the noise is held at 1, so its derivatives are left out.
        hessian = sums[GRADIENT + size + 1 :][: square(size).max() + 1]
        sums = np.concatenate((sums[: GRADIENT + size], hessian))
    return sums, shifted[:size]


def fit(model, outputs, weights):
    newton = Newton(np.zeros(3 * len(outputs)))
    while newton.remaining > 1e-6:
        answers = [
            regression_sums(model, X, outputs, weights * (site == SITE), newton.trial)
            for site in range(4)
        ]
        point = unpack(newton.trial, from_fixed(sum(sums for sums, _ in answers)))
        newton.take(point)
        assert newton.steps < 10
    slopes = np.arange(len(point.theta)) % 3 > 0
    errors = np.sqrt(np.linalg.inv(point.hessian[slopes][:, slopes]).diagonal())
    return point.theta[slopes], errors, [own[0] for _, own in answers], point.loss


def test_weighted_least_squares():
    y, weights = SIGNAL + RNG.normal(size=900), RNG.uniform(0.2, 3, 900)
    expected = sm.WLS(y, POOLED, weights).fit()
    slopes, errors, intercepts, loss = fit(LINEAR, y[None], weights)
    assert [*slopes, *intercepts] == pytest.approx(expected.params, abs=1e-5)
    assert errors * expected.scale**0.5 == pytest.approx(expected.bse[:2], rel=1e-5)
    assert loss == pytest.approx(expected.ssr / 2, abs=1e-3)


@pytest.mark.parametrize("levels", [2, 4])
def test_logistic_and_multinomial(levels):
    logits = np.outer(np.linspace(0, 1, levels), SIGNAL)
    y = (logits + RNG.gumbel(size=logits.shape)).argmax(axis=0)
    expected = sm.MNLogit(y, POOLED).fit(disp=False)
    slopes, errors, intercepts, loss = fit(LOGISTIC, np.eye(levels)[y].T[1:], ONES)
    assert slopes == pytest.approx(expected.params[:2].T.ravel(), abs=1e-4)
    assert errors == pytest.approx(expected.bse[:2].T.ravel(), rel=1e-3)
    assert intercepts == pytest.approx(expected.params[2:, 0], abs=1e-3)
    assert loss == pytest.approx(-expected.llf, abs=1e-3)


def test_a_site_without_events_changes_no_slope():
    y = (SIGNAL + RNG.logistic(size=900) > 0) * (SITE > 0) * 1.0
    expected = sm.Logit(y[SITE > 0], np.delete(POOLED[SITE > 0], 2, axis=1)).fit(disp=False)
    assert fit(LOGISTIC, y[None], ONES)[0] == pytest.approx(expected.params[:2], abs=1e-3)


def test_a_median_regression_has_the_derivatives_of_its_profiled_loss():
    y, precision = SIGNAL + RNG.laplace(size=900), 30.0
    columns, layout = np.vstack((ONES, y, X)), Layout([1, 1, 1], [True] * 3)
    rows = WeightedRows(columns, np.full(3, MEDIAN), np.zeros(0, int), np.zeros((0, 900)), True)
    family = Families(layout, np.array([[2, 0]]), np.arange(3))

    def point(theta):
        sums = from_fixed(family_sums(rows, family, theta, np.array([precision]))[0])
        return sums[LOSS], read_point(theta, sums, 0)

    theta = np.array([0.7, 0.3, -0.2, 0.9])
    noise = theta[:3] @ columns[[0, 2, 3]] - theta[3] * y
    best = minimize_scalar(lambda d: np.hypot(noise + d, SMOOTHING).sum() + precision * d * d / 2)
    loss, at = point(theta)
    assert loss == pytest.approx(best.fun, abs=1e-4)
    for place, nudge in enumerate(1e-3 * np.eye(4)):
        above, below = point(theta + nudge)[1], point(theta - nudge)[1]
        assert (above.loss - below.loss) / 2e-3 == pytest.approx(at.gradient[place], abs=0.01)
        assert (above.gradient - below.gradient) / 2e-3 == pytest.approx(at.hessian[place], abs=0.5)
