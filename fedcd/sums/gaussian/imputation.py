"""Draw a site's missing values from the Gaussian model of all sites, by chained equations.

Each regression follows from the model's moments, so a site can draw a variable that it lacks.
"""

import numpy as np

from fedcd.study.arrays import Floats2
from fedcd.sums.regression.linear import Layout, discriminant, least_squares

_SWEEPS = 30
"""Passes over the variables, after which the draws have forgotten where they started."""


def impute(columns: Floats2, layout: Layout, moments: Floats2, rng: np.random.Generator) -> Floats2:
    """A copy of `columns` with a draw in place of each NaN.

    A measurement is drawn from its linear regression on all other variables, and a level from
    their linear discriminant. `moments` holds the mean product of each pair of columns.
    """
    missing = np.isnan(columns)
    filled = np.where(missing, moments[0][:, None], columns).T.copy()
    regressions = []
    for variable, outputs in enumerate(layout.columns):
        if not outputs or not len(rows := np.flatnonzero(missing[outputs[0]])):
            continue
        inputs = [column for column in range(len(columns)) if column not in outputs]
        slopes, deviation = np.zeros((len(outputs), len(columns))), None
        if layout.continuous[variable]:
            slopes[:, inputs], variance = least_squares(moments, outputs, inputs)
            deviation = np.sqrt(max(variance[0, 0], 0))
        else:
            slopes[:, inputs] = discriminant(moments, outputs, inputs)
        regressions.append((rows, outputs, slopes, deviation))

    for rows, outputs, slopes, deviation in regressions * _SWEEPS:
        predicted = filled[rows] @ slopes.T
        if deviation is not None:
            drawn = predicted + deviation * rng.normal(size=predicted.shape)
        else:
            logits = np.column_stack((np.zeros(len(rows)), predicted))
            levels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            drawn = levels[:, None] == np.arange(1, len(outputs) + 1)
        filled[rows[:, None], outputs] = drawn
    return np.ascontiguousarray(filled.T)
