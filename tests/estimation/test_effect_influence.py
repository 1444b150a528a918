"""A site's influence functions, against derivatives that are taken by refitting everything."""

import numpy as np
import pytest

from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.effects import answers as answers
from fedcd.sums.effects import cohort as cohorts
from fedcd.sums.effects.cohort import Cohort
from fedcd.sums.effects.estimators import Estimators
from fedcd.sums.effects.missingness import CompleteCaseWeights, expit
from fedcd.sums.effects.requests import Design, ModelSums, PlacedTerm, Question
from fedcd.sums.fields import square
from fedcd.sums.regression.layout import GRADIENT
from fedcd.sums.wire import from_fixed
from simulations.effects.generator import KINDS, Observational

STEP = 1e-2


class Unkept:
    def recall(self, slot, key, compute):
        return compute()


def fitted(cohort, fields, monkeypatch):
    """The estimators at the slopes that fit this one site, and the inverse Hessian."""
    monkeypatch.setattr(answers, "cohort_of", lambda view, request: cohort)
    sizes = list(fields["design"].sizes.values())
    slopes, inverse = np.zeros(sum(sizes)), np.zeros((sum(sizes),) * 2)
    for _ in range(6):
        blocks = answers.model_sums(None, ModelSums(**fields, slopes=slopes.view(np.int64)))
        for block, size, end in zip(blocks, sizes, np.cumsum(sizes), strict=True):
            sums, own = from_fixed(block.values)[GRADIENT:], slice(end - size, end)
            inverse[own, own] = np.linalg.inv(sums[size:][square(size)])
            slopes[own] -= inverse[own, own] @ sums[:size]
    return Estimators(cohort, ModelSums(**fields, slopes=slopes.view(np.int64))), inverse


@pytest.mark.parametrize("kind", KINDS)
def test_the_influence_on_every_total_is_its_derivative_along_a_weight(kind, monkeypatch):
    frame = Observational(kind, "outcome", rows=400, sites=1, holes=False).frame()
    names = ["drug", "outcome", *["time"] * (kind == "survival"), "age", "marker"]
    numeric = {"time", "age", "marker", *["outcome"] * (kind == "continuous")}
    variables = [
        Variable(name=n, levels=() if n in numeric else ("0", "1"), continuous=n in numeric)
        for n in names
    ]
    survival = kind == "survival"
    design = Design(
        outcome=PlacedTerm(basis="standardised", variable=1),
        covariates=(
            PlacedTerm(basis="standardised", variable=len(names) - 2, knots=(-1, 0, 1)),
            PlacedTerm(basis="standardised", variable=len(names) - 1),
        ),
        interactions=not survival,
        propensity_columns=3,
        censoring_columns=2 * survival,
    )
    question = Question(
        control=0,
        treated=1,
        event=None if kind == "continuous" else 1,
        horizon=1 if survival else None,
    )
    fields = {"study": Study(), "variables": variables, "question": question, "design": design}
    monkeypatch.setattr(cohorts, "values", lambda view, variables: frame[names].to_numpy().T)
    cohort = Cohort(
        Unkept(), ModelSums(**fields, slopes=np.zeros(sum(design.sizes.values()), np.int64))
    )

    estimators, inverse = fitted(cohort, fields, monkeypatch)
    influence = np.array(
        [t.of_rows + estimators.through_slopes(inverse @ t.of_slopes) for t in estimators.totals()]
    )
    direction, values = np.random.default_rng(0).normal(size=cohort.rows), []
    for sign in (-1, 1):
        cohort.weights = 1 + sign * STEP * direction
        values.append([total.value for total in fitted(cohort, fields, monkeypatch)[0].totals()])
    gaps = np.diff(values, axis=0)[0] / (2 * STEP) - influence @ direction
    # The baseline hazard's derivative is exact only to first order in each of its steps.
    assert (np.abs(gaps) < (0.02 if survival else 0.002) * np.linalg.norm(influence, axis=1)).all()


def test_the_influence_of_estimated_weights_is_that_of_the_jackknife():
    rng = np.random.default_rng(0)
    x, y = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 600).T
    holes = rng.random((2, 600)) < expit(np.array([y - 2, x - 1]))
    columns = np.vstack([np.ones(600), np.where(holes, 0, [x, y])])
    usable = np.array([[True, False, True], [True, True, False]])

    def weighting(rows):
        return CompleteCaseWeights(
            holes[:, rows], lambda: (columns[:, rows], usable), lambda fit: fit()
        )

    def total(rows):
        own = weighting(rows)
        return own.weights @ y[rows][own.complete]

    everyone = np.arange(600)
    whole = weighting(everyone)
    assert abs(total(everyone) / 600 - y.mean()) < 0.1 < abs(y[whole.complete].mean() - y.mean())
    refitted = [
        (total(np.append(everyone, k)) - total(np.delete(everyone, k))) / 2 for k in range(40)
    ]
    assert whole.influence(y[whole.complete])[:40] == pytest.approx(refitted, rel=0.05, abs=0.03)
