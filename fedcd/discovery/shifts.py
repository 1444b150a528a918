"""Find the variables whose distribution differs sharply between sites."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from fedcd.model.sections import Outlier, Shift
from fedcd.study.arrays import Floats
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Variable
from fedcd.study.text import quoted
from fedcd.sums.summary import VariableSummary

SHARP_EFFECT = 0.2
"""The least Cohen's w, over all sites, that counts as sharp."""
SHARP_GAP = 0.3
"""The least gap in the share of one level, between one site and the rest, that counts as sharp."""
FALSE_ALARMS = 0.001
"""The level of the tests, which is shared out over the variables and sites."""
_LARGE_COUNT = 30
"""From this expected count on, a cell adds its limit of one half to the mean of G² / 2."""
_LEAST_WITHIN = 1e-6
"""Keeps the test finite for a measurement that is constant within each site."""


def _log_likelihood(counts: Floats) -> Floats:
    """The log-likelihood of counts under their own shares, along the last axis."""
    total = counts.sum(axis=-1)
    return np.asarray(xlogy(counts, counts).sum(axis=-1) - xlogy(total, total))


def _chance_g2(pooled: Floats, sites: int) -> float:
    """The mean of G² over equally large sites that do not differ."""

    def excess(means: Floats) -> float:
        """The sum of E[n log(n / mean)] over Poisson counts n. Each term tends to one half."""
        small, n = means[means < _LARGE_COUNT, None], np.arange(100)
        chances = np.exp(xlogy(n, small) - small - gammaln(n + 1))
        return float((chances * xlogy(n, n / small)).sum() + (means >= _LARGE_COUNT).sum() / 2)

    total = pooled.sum(keepdims=True)
    at_sites = sites * (excess(pooled / sites) - excess(total / sites))
    return 2 * (at_sites - excess(pooled) + excess(total))


def shift(
    variable: Variable,
    summary: VariableSummary,
    site_log_likelihood: float,
    by_site: Mapping[str, Floats],
    tests: int,
) -> Shift | None:
    """An entry for the `shifts` of result.json, if the variable differs sharply.

    The G² test of homogeneity needs only sums over sites: the summary, and the log-likelihood of
    each site's counts under its own shares. Where the sites also show their counts, in `by_site`,
    the one that stands out most is named.
    """
    sites, pooled = summary.sites, summary.level_counts
    if sites < 2:
        return None
    if summary.variation is not None:
        rows, degrees = float(summary.observed), sites - 1
        within, between = summary.variation.within, summary.variation.between
        if not between:
            return None
        statistic = (rows - sites) * math.log1p(between / max(within, _LEAST_WITHIN * between))
    else:
        rows, degrees = pooled.sum(), (sites - 1) * (int(np.count_nonzero(pooled)) - 1)
        statistic = 2 * (site_log_likelihood - float(_log_likelihood(pooled)))
        # On many small sites, G² runs above its degrees of freedom by chance alone.
        if degrees > 0:
            statistic /= max(_chance_g2(pooled[pooled > 0], sites) / degrees, 1)
    if degrees < 1:
        return None
    effect = math.sqrt(max(statistic - degrees, 0) / rows)
    sharp = effect >= SHARP_EFFECT and chdtrc(degrees, statistic) < FALSE_ALARMS / tests
    outlier = _outlier(variable, pooled, by_site, tests)
    if not sharp and not (outlier and abs(outlier.share - outlier.elsewhere) >= SHARP_GAP):
        return None
    return Shift(variable=variable.name, effect=round(effect, 3), outlier=outlier)


def _outlier(
    variable: Variable, pooled: Floats, by_site: Mapping[str, Floats], tests: int
) -> Outlier | None:
    """Among the sites that differ from the rest beyond chance, the one with the widest gap."""
    names = [site for site, counts in by_site.items() if counts.any()]
    if len(names) < 2:
        return None
    here = np.array([by_site[site] for site in names])
    rest = np.maximum(pooled - here, 0)
    statistics = np.maximum(
        2 * (_log_likelihood(here) + _log_likelihood(rest) - _log_likelihood(pooled)), 0
    )
    p_values = chdtrc(np.count_nonzero(pooled) - 1, statistics)
    certain = p_values < FALSE_ALARMS / tests / len(names)
    if not certain.any():
        return None
    here, rest = (counts / counts.sum(axis=1, keepdims=True) for counts in (here, rest))
    gaps = np.abs(here - rest).round(9) * certain[:, None]
    site, level = np.unravel_index(gaps.argmax(), gaps.shape)
    return Outlier(
        site=names[site],
        level=variable.levels[level],
        share=round(float(here[site, level]), 3),
        elsewhere=round(float(rest[site, level]), 3),
    )


def shift_notice(
    shifts: Sequence[Shift], site_variable: str | None, site_effects: Sequence[str]
) -> Notice:
    names = [entry.variable for entry in shifts]
    if site_variable:
        advice = f"The variable {site_variable!r} is there to account for that."
    elif site_effects:
        advice = f"The search gave {quoted(site_effects)} a level for each site."
    else:
        advice = (
            "Adding up the sites can turn such differences in case mix into false edges, and this "
            "graph is not adjusted for them. fed-em with site effects on adjusts "
            "for them wherever that fits the data better."
        )
    text = f"The distribution of {quoted(names)} differs sharply between sites."
    return note("case-mix", f"{text} {advice}", *names)
