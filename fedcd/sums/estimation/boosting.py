"""Improve the shared model of the outcome on a site's own rows, by gradient boosting.

Trees follow the steps and interactions that a regression misses. They are fitted to its residuals,
and each patient is predicted by trees that never saw them. Nothing here leaves the site.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedcd.study.arrays import Floats, Floats2

_LEAST_ROWS, _MOST_TRAINING_ROWS = 300, 30_000
_FOLDS, _TREES, _DEPTH = 4, 150, 3
_TRIAL_TREES, _TRIAL_RATE = 15, 0.3
_CLEARLY_BETTER = 2.5
"""In standard errors, the correlation of predictions with held-out residuals that shows a gain."""

Correction = Callable[[Floats2], Floats]
"""Takes the features of the same patients, a line for each, and predicts their residuals."""


def boost(features: Floats2, residuals: Floats, rng: np.random.Generator) -> Correction | None:
    """The correction to the model, or None if it predicts no better than the model alone."""
    if len(residuals) < _LEAST_ROWS:
        return None
    from sklearn.ensemble import HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    order = rng.permutation(len(residuals))
    folds = [order[fold::_FOLDS] for fold in range(_FOLDS)]

    def fitted(rows: Any, trees: int, rate: float) -> Any:
        rows = rows[:_MOST_TRAINING_ROWS]
        model = HistGradientBoostingRegressor(
            max_iter=trees, learning_rate=rate, max_depth=_DEPTH, early_stopping=False
        )
        return model.fit(features[rows], residuals[rows])

    def predict(changed: Floats2) -> Floats:
        predictions = np.empty(len(changed))
        with threadpool_limits(1, "openmp"):
            for model, rows in zip(models, folds, strict=True):
                predictions[rows] = model.predict(changed[rows])
        return predictions

    # Sites run side by side, and with one thread the trees do not depend on the machine's cores.
    with threadpool_limits(1, "openmp"):
        first, second = np.array_split(order, 2)
        trial = fitted(first, _TRIAL_TREES, _TRIAL_RATE).predict(features[second])
        if not _slope_if_clear(trial, residuals[second]):
            return None
        models = [
            fitted(order[np.arange(len(order)) % _FOLDS != fold], _TREES, 0.1)
            for fold in range(_FOLDS)
        ]
    share = min(_slope_if_clear(predict(features), residuals), 1)
    return (lambda changed: share * predict(changed)) if share else None


def _slope_if_clear(predictions: Floats, residuals: Floats) -> float:
    """The slope of the residuals on their predictions, or 0 if chance could explain it."""
    centred = predictions - predictions.mean()
    products = centred * residuals
    clear = products.sum() > _CLEARLY_BETTER * np.sqrt(products @ products)
    return float(products.sum() / (centred @ centred)) if clear else 0.0
