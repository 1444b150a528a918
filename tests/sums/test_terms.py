import numpy as np
import pytest
import statsmodels.api as sm
from numpy.polynomial import chebyshev

from fedcd.sums.regression.logistic import expit, fit_logistic
from fedcd.sums.terms import Term, column_owners, design_matrix

NAN = np.nan


def test_each_basis_gives_its_columns_and_keeps_the_holes():
    terms = [
        Term(levels=(2, 0)),
        Term(),
        Term(basis="standardised", mean=10, deviation=2),
        Term(basis="normal scores", knots=(0, 1, 5), scores=(-2, 0, 2)),
    ]
    numbers = np.array([[0, 1, 2, NAN], [0, 0, 0, 0], [8, NAN, 10, 14], [-9, 0.5, NAN, 3]])
    expected = [[0, 0, 1, NAN], [1, 0, 0, NAN], [-1, NAN, 0, 2], [-2, -1, NAN, 1]]
    np.testing.assert_array_equal(design_matrix(terms, numbers), expected)
    assert column_owners(terms).tolist() == [0, 0, 2, 3]


def test_bends_are_chebyshev_polynomials():
    x = np.linspace(-3, 3, 13)
    term = Term(basis="normal scores", knots=(-3, 3), scores=(-3, 3), bends=True)
    np.testing.assert_allclose(
        term.columns(x)[1:], chebyshev.chebvander(np.tanh(1.15 * x), 4).T[2:], atol=1e-12
    )


def test_a_spline_bends_only_between_its_outer_knots():
    x = np.linspace(-4, 4, 81)
    curvature = np.diff(Term(basis="standardised", knots=(-1, 0, 0.5, 2)).columns(x), 2)
    inside = (x[1:-1] > -1.05) & (x[1:-1] < 2.05)
    assert np.abs(curvature[:, ~inside]).max() < 1e-12
    assert (np.abs(curvature[1:, inside]).max(axis=1) > 1e-3).all()


@pytest.mark.parametrize(
    "fields",
    [
        {"levels": (1, 1)},
        {"bends": True},
        {"knots": (0, 1, 2)},
        {"basis": "standardised", "levels": (1,)},
        {"basis": "standardised", "knots": (0, 1)},
        {"basis": "normal scores"},
        {"basis": "normal scores", "knots": (1, 0), "scores": (0, 1)},
    ],
)
def test_a_term_that_contradicts_itself_is_refused(fields):
    with pytest.raises(ValueError, match=r"knots|level|scores"):
        Term(**fields)


def test_the_logistic_fit_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    inputs = np.vstack((np.ones(400), rng.normal(size=(2, 400))))
    weights, offset = rng.uniform(0.5, 3, 400), rng.normal(size=400)
    outcomes = rng.random(400) < expit(np.array([-1, 2, 0.5]) @ inputs + offset)
    fit = fit_logistic(inputs, outcomes, weights, offset)
    model = sm.GLM(outcomes, inputs.T, sm.families.Binomial(), offset, freq_weights=weights).fit()
    assert fit.converged
    np.testing.assert_allclose(fit.coefficients, model.params, atol=1e-7)
    np.testing.assert_allclose(fit.covariance, model.cov_params(), atol=1e-5)


def test_a_ridge_keeps_a_separated_fit_finite():
    inputs, outcomes = np.array([[-1.0, 1.0]]), np.array([0, 1])
    (slope,) = fit_logistic(inputs, outcomes, ridge=0.1).coefficients
    assert 2 * expit(-slope) == pytest.approx(0.1 * slope)
