"""Score the predictions for this site's rows of a model that was fitted without them."""

import numpy as np

from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet
from fedcd.study.schema import MISSING
from fedcd.sums.blocks import Basis, Block, Score
from fedcd.sums.tables.analysis import (
    NEW_SITE_SCORES,
    RISK_BINS,
    NewSiteScores,
    bin_log_odds,
    risk_bins,
)
from fedcd.sums.tables.fitting import count_families
from fedcd.sums.tables.prediction import auc, calibration_slope, observed_to_expected
from fedcd.sums.view import View
from fedcd.sums.wire import from_fixed, to_fixed

_DECIMALS = 3
"""A finer AUC would tell the numbers of patients with and without the outcome."""


def new_site_scores(view: View, request: NewSiteScores) -> list[Block]:
    from fedcd.sums.tables.smoothing import probabilities  # Other rounds are spared SciPy.

    own, basis = count_families(view, request)
    shown = np.repeat(basis.rows >= view.data.policy.min_rows, request.cells)
    others = np.maximum(from_fixed(request.counts - to_fixed(np.concatenate(own)) * shown), 0)
    schema, codes = request.variables, view.codes(request.variables)
    network = BayesNet(
        tuple(variable.name for variable in schema),
        tuple(variable.levels for variable in schema),
        tuple(family[:-1] for family in request.families),
        tuple(map(probabilities, request.tables(others))),
    )
    codes = codes[:, codes[request.target] != MISSING]
    try:
        bins = risk_bins(network.posterior(request.target, codes))
    except InputError:  # The graph is too dense for inference.
        bins, codes = np.zeros((0, network.sizes[request.target]), np.int64), codes[:, :0]

    by_level, fewest = [], codes.shape[1]
    for level in request.scored_levels:
        cells = (codes[request.target] == level) * RISK_BINS + bins[:, level]
        counts = np.bincount(cells, minlength=2 * RISK_BINS).reshape(2, -1)
        if (area := auc(counts)) is not None:
            predicted = (bin_log_odds(), *counts.astype(float))
            by_level.append([area, observed_to_expected(*predicted), calibration_slope(*predicted)])
            fewest = min(fewest, counts.sum(axis=1).min())
    # With several levels the AUC is their mean. Calibration has no such summary.
    scores = np.full(len(NEW_SITE_SCORES), np.nan)
    if by_level:
        scores = np.array(by_level, float).mean(axis=0).round(_DECIMALS)
        scores[1:] = scores[1:] if len(request.scored_levels) == 1 else np.nan
    values = to_fixed(np.column_stack([~np.isnan(scores), np.nan_to_num(scores)]).ravel())
    rests_on = Basis(np.array([fewest]), max(map(len, request.families)))
    return [Score(rests_on, lambda _rows: values, len(values))]


ANSWERS = {NewSiteScores: new_site_scores}
