"""What a learning method consists of, and what the rest of fedcd may know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.study.settings import LearningSettings, Settings
from fedcd.study.study_file import Study
from fedcd.sums.compiler.kernel import Kernel
from fedcd.sums.request import Request

Search = Callable[[Agreement, Study, Settings], Plan[Graph]]

COMMON_SETTINGS = ("strategy", "score", "seed", "max_parents", "bootstrap")
"""Every method has a use for these."""
MISSINGNESS_SETTINGS = ("alpha", "max_conditioning")
"""The settings of the tests with which a site learns why its values are missing."""


@dataclass(frozen=True, kw_only=True)
class Method:
    name: str
    """The value of the setting `strategy` that chooses it."""
    description: str = ""
    """For a report, the words that complete "We learned a graph by"."""
    search: Search
    """It uses only sums over sites, so it can be masked, resampled and run beside others."""
    scores: tuple[str, ...]
    """The default comes first."""
    settings: tuple[str, ...] = ()
    """The settings that it has a use for, beside the common ones."""
    requests: tuple[type[Request], ...] = ()
    """What it asks of the sites, so that an engine can make their kernels ready beforehand."""
    kernels: tuple[Kernel[Any], ...] = ()
    """The kernels that it runs at the coordinator."""
    site_effects: bool = False
    """Whether site effects are on unless the settings say otherwise."""
    discrete: bool = True
    """Whether measurements are cut into bins."""
    imputes: bool = False
    """Whether the sites fill in missing values by sampling, and do not weight their rows."""
    local_only: bool = False
    """Whether it needs more rounds than a Flower run can afford."""

    def uses(self, setting: str) -> bool:
        return setting in (*COMMON_SETTINGS, *self.settings)

    def adjusts_for_sites(self, settings: Settings) -> bool:
        chosen = settings.site_effects if self.uses("site_effects") else ""
        return chosen == "on" if chosen else self.site_effects

    @property
    def ignored_settings(self) -> list[str]:
        return [name for name in LearningSettings.model_fields if not self.uses(name)]

    @property
    def mixes(self) -> bool:
        """Whether it combines the sites' evidence by one of the four mixtures."""
        return self.uses("mixture")

    @property
    def learns_missingness(self) -> bool:
        """Whether each site learns why its values are missing, and corrects for that."""
        return self.uses("alpha")
