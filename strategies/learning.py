"""What every Strategy that learns a graph has in common: its settings, its run and its result."""

from dataclasses import replace
from typing import Any, ClassVar

from flwr.serverapp import Grid

from fedcd.deployment.engines.run_config import DEFAULTS, RunConfig
from fedcd.deployment.engines.run_log import announce
from fedcd.discovery.method import Method
from fedcd.discovery.pipeline import pipeline
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.checkpoint import discard
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.model.outcome import Graph
from fedcd.report.result import Result, make_result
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
        super().__init__(RunConfig.parse(given | {"strategy": self.method.name}, study))

    def search(self, agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
        """The algorithm: a generator that yields requests, and is sent the sums of the answers."""
        return self.method.search(agreement, study, settings)

    def summary(self) -> None:
        announce(
            f"{self.method.name} with score {self.config.settings.score} {self.describe_run()}"
        )

    def start(self, grid: Grid) -> Result:  # type: ignore[override]
        """Run as many rounds as the algorithm needs. The result is saved too if `out` is set."""
        config, cost = self.config, Cost()
        outcome = self.run(grid, pipeline(config.study, config.settings, cost, self.search), cost)
        result = make_result(outcome, cost, config.study, config.settings, self.engine)
        result = replace(result, settings={**result.settings, "masked": self.masked})
        if config.out is not None:
            result.save(config.out, overwrite=config.overwrite)
        if config.checkpoint:
            discard(config.checkpoint.folder)
        return result
