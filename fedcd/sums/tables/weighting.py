"""Which rows a query keeps, and how they are weighted (Zanga et al. 2025).

Every rule deletes the rows that lack a variable of the query. The rules differ in what they do
about the causes of that missingness. `count_batch` in counting_kernel.py carries them out.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from fedcd.study.arrays import Bytes2, Floats
from fedcd.study.schema import MISSING
from fedcd.study.settings import Settings
from fedcd.sums.wire import Record

Weighting = Literal["pairwise", "ipw", "aipw"]

_MOST_STRATA = 2**16
"""Beyond this, the strata are numbered anew, leaving out those that no row is in."""


class Correction(Record):
    """How a site corrects for its missing values. The causes that it learns stay with it."""

    weighting: Weighting
    alpha: float = Field(gt=0, lt=1)
    max_conditioning: int = Field(ge=0)

    @classmethod
    def of(cls, weighting: Weighting, settings: Settings) -> Self:
        return cls(
            weighting=weighting, alpha=settings.alpha, max_conditioning=settings.max_conditioning
        )


UNWEIGHTED = Correction(weighting="pairwise", alpha=0.5, max_conditioning=0)
"""No causes are learned under pair-wise deletion, so the settings of the tests do not matter."""


class WeightingRule(NamedTuple):
    name: Weighting
    deletes_for_causes: bool
    """Whether the rows that lack a cause of the query's missingness are deleted too."""
    weighs: bool
    """Whether the rows are weighted, provided that each of them holds all those causes."""


PAIRWISE = WeightingRule("pairwise", deletes_for_causes=False, weighs=False)
"""Pair-wise deletion. It is unbiased only where values are missing completely at random."""

IPW = WeightingRule("ipw", deletes_for_causes=True, weighs=True)
"""Inverse probability weights. They can always be computed, but more rows are deleted."""

AIPW = WeightingRule("aipw", deletes_for_causes=False, weighs=True)
"""The aIPW rule: use IPW where that deletes no further row, and pair-wise deletion elsewhere.

So a query is weighted exactly when each cause of its missingness is either fully observed or one
of the query's own variables.
"""

WEIGHTING_RULES = {rule.name: rule for rule in (PAIRWISE, IPW, AIPW)}


def weight_factor(codes: Bytes2, variable: int, causes: Sequence[int]) -> Floats:
    """Each row's factor in Equation 3: one over the chance that `variable` is observed.

    That chance is estimated among the rows with the same values of the causes. The factor is
    meaningless in a row that lacks the variable or a cause, and such a row is never weighted.
    """
    stratum, strata = np.zeros(codes.shape[1], np.int64), 1
    for cause in causes:
        # One more than each code, in a byte, makes a missing cell 0 and keeps the strata few.
        shifted = codes[cause] + np.uint8(1)
        levels = int(shifted.max(initial=0)) + 1
        stratum *= levels
        stratum += shifted
        strata *= levels
        if strata > max(_MOST_STRATA, len(stratum)):
            occupied, stratum = np.unique(stratum, return_inverse=True)
            strata = len(occupied)
    sizes = np.bincount(stratum)
    holding = np.bincount(stratum[codes[variable] != MISSING], minlength=len(sizes))
    return np.asarray((sizes / np.maximum(holding, 1))[stratum])
