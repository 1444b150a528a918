"""What every Strategy that learns a graph has in common: its settings, its run and its result."""

from typing import Any, ClassVar, cast

from fedcd.deployment.engines.run_config import DEFAULTS, RunConfig
from fedcd.deployment.engines.run_log import announce
from fedcd.discovery.method import Method
from fedcd.discovery.pipeline import pipeline
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.model.graph import Graph
from fedcd.model.result import Result
from fedcd.study.settings import Settings, flag_name
from fedcd.study.study_file import Study, StudySource
from strategies.base import PlanStrategy


class LearningStrategy(PlanStrategy):
    """Learns one graph across the nodes of a Flower grid. The subclass chooses the algorithm."""

    method: ClassVar[Method]

    def __init__(self, *, study: StudySource = None, **settings: Any) -> None:
        """Check the study and the settings. Nothing is sent until `start`.

        Args:
            study: The path of a study file, or a mapping with the same keys.
            settings: Any key of a run config but `strategy`, with underscores for its hyphens.
                Examples are `score`, `mixture`, `max_parents`, `sites`, `masking` and `out`.
        """
        for name in settings:
            if name == "strategy" or flag_name(name) not in DEFAULTS:
                raise TypeError(
                    f"{type(self).__name__} got an unexpected keyword argument {name!r}"
                )
        given = {flag_name(name): value for name, value in settings.items() if value is not None}
        super().__init__(
            RunConfig.parse(given | {"job": "learn", "strategy": self.method.name}, study)
        )
        self.settings = cast(Settings, self.config.settings)

    def search(self, agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
        """The algorithm: a generator that yields requests, and is sent the sums of the answers."""
        return self.method.search(agreement, study, settings)

    def summary(self) -> None:
        announce(f"{self.method.name} with score {self.settings.score} {self.describe_run()}")

    def plan(self, cost: Cost) -> Plan[Result]:
        return pipeline(self.config.study, self.settings, cost, self.search)
