"""Make a method's kernels ready before a run, so that no round waits for the compiler."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from fedcd.additive.kernel import sample_graphs
from fedcd.core.likelihood import gains_kernel
from fedcd.core.native import Kernel
from fedcd.core.native_workers import make_ready
from fedcd.methods.method import Method
from fedcd.protocol.base import Request
from fedcd.protocol.em import CompletedTables
from fedcd.protocol.families import CountTables, ScoreGains
from fedcd.protocol.lim import Derivatives, Products
from fedcd.site.counting_kernel import count_batch, index_rows
from fedcd.site.imputation_kernel import fill_rows
from fedcd.site.regression.kernel import sum_derivatives, sum_products

_COUNTING = (count_batch, index_rows, gains_kernel)
SITE_KERNELS: dict[type[Request], tuple[Kernel[Any], ...]] = {
    CountTables: _COUNTING,
    ScoreGains: _COUNTING,
    CompletedTables: (*_COUNTING, fill_rows),
    Products: (sum_products,),
    Derivatives: (sum_derivatives,),
}
"""What a site runs to answer each kind of request. Any other kernel loads when it is first used."""


def load_kernels(method: Method, progress: Callable[[str], None] = lambda _line: None) -> None:
    at_sites = (kernel for kind in method.requests for kernel in SITE_KERNELS.get(kind, ()))
    make_ready((*method.kernels, *at_sites), progress, later=[sample_graphs])


def prepare_site_kernels() -> None:
    """Compile all that a site may need, whichever method it is asked to run."""
    make_ready(chain(*SITE_KERNELS.values()), lambda _line: None)
