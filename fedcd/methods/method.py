"""What a strategy consists of."""

from collections.abc import Callable
from dataclasses import dataclass

from fedcd.agreement.variables import Agreement
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.model.outcome import Graph
from fedcd.rounds.plan import Plan


@dataclass(frozen=True)
class Method:
    search: Callable[[Agreement, Study, Settings], Plan[Graph]]
    """Uses only the sums of the answers, so it can be masked, resampled and run beside others."""
    scores: tuple[str, ...]
    """The default comes first."""
    modules: tuple[str, ...]
    """What the in-process engine imports, and whose kernels it loads, before the clock starts."""
    discrete: bool = True
    """Whether numeric columns are binned."""
    local_only: bool = False
    """Whether it needs more rounds than a Flower run can afford."""
