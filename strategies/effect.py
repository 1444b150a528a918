"""The Strategy that estimates an effect. fedcd/estimation/plan.py has its steps."""

from flwr.serverapp import Grid

from fedcd.deployment.engines.run_log import announce
from fedcd.estimation.plan import effect_plan
from fedcd.federation.checkpoint import discard
from fedcd.federation.cost import Cost
from fedcd.report.effect_result import EffectResult, effect_result
from strategies.base import PlanStrategy


class EffectStrategy(PlanStrategy):
    """Runs in place of a learning strategy when the run config names a `treatment`."""

    def summary(self) -> None:
        asked = self.config.settings
        announce(f"The effect of {asked.treatment} on {asked.outcome} {self.describe_run()}")

    def start(self, grid: Grid) -> EffectResult:  # type: ignore[override]
        config, cost = self.config, Cost()
        record = self.run(grid, effect_plan(config.study, config.settings, cost), cost)
        result = effect_result(record, self.engine, self.masked)
        if config.out is not None:
            result.save(config.out, overwrite=config.overwrite)
        if config.checkpoint:
            discard(config.checkpoint.folder)
        return result
