"""Make a method's kernels ready before a run, so that no round waits for the compiler."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from fedcd.discovery.additive.kernel import sample_graphs
from fedcd.discovery.method import Method
from fedcd.sums.compiler.kernel import Kernel
from fedcd.sums.compiler.workers import make_ready
from fedcd.sums.estimation.completed import ImputedMoments
from fedcd.sums.estimation.level_kernel import draw_levels
from fedcd.sums.gaussian.fill_kernel import fill_holes
from fedcd.sums.gaussian.moments import Moments
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.lim.residuals import Residuals
from fedcd.sums.regression.kernel import sum_derivatives, sum_products
from fedcd.sums.request import Request
from fedcd.sums.tables.completed import CompletedTables
from fedcd.sums.tables.counting_kernel import count_batch, index_rows
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.imputation_kernel import fill_rows
from fedcd.sums.tables.likelihood import gains_kernel
from fedcd.sums.tables.scores import ScoreGains

_COUNTING = (count_batch, index_rows, gains_kernel)
SITE_KERNELS: dict[type[Request], tuple[Kernel[Any], ...]] = {
    CountTables: _COUNTING,
    ScoreGains: _COUNTING,
    CompletedTables: (*_COUNTING, fill_rows),
    ImputedMoments: (fill_holes, draw_levels),
    Moments: (fill_holes,),
    Residuals: (sum_products,),
    Derivatives: (sum_derivatives, *_COUNTING),
}
"""What a site runs to answer each kind of request. Any other kernel loads when it is first used."""


def load_kernels(method: Method, progress: Callable[[str], None] = lambda _line: None) -> None:
    at_sites = (kernel for kind in method.requests for kernel in SITE_KERNELS.get(kind, ()))
    make_ready((*method.kernels, *at_sites), progress, later=[sample_graphs])


def prepare_site_kernels() -> None:
    """Compile all that a site may need, whichever method it is asked to run."""
    make_ready(chain(*SITE_KERNELS.values()), lambda _line: None)
