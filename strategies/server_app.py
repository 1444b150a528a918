"""The ServerApp: pick the strategy that the run config names, run it, and save the result."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from flwr.superlink.grid import InMemoryGrid

from fedcd.core.errors import FedcdError
from fedcd.engines.ray import RESULT_VARIABLE
from fedcd.engines.run_config import RunConfig
from fedcd.engines.run_log import RESULT, announce, announce_error
from fedcd.report.result import Result, make_result
from fedcd.rounds.checkpoint import discard
from strategies.base import PlanStrategy

app = ServerApp()


def strategy_named(name: str) -> type[PlanStrategy]:
    """The Strategy in the file of that name."""
    import_module(f"strategies.{name.replace('-', '_')}")
    return next(kind for kind in PlanStrategy.__subclasses__() if kind.name == name)


def serve(grid: Grid, context: Context) -> Result:
    try:
        config = RunConfig.parse(context.run_config)
        # Flower simulates nodes on a grid in this process. Real ones are behind the SuperLink.
        simulated = isinstance(grid, InMemoryGrid)
        strategy = strategy_named(config.settings.strategy)(config, simulated)
        strategy.start(grid)
        session, engine = strategy.session, "ray" if simulated else "superlink"
        result = make_result(session.outcome, session.cost, config.study, config.settings, engine)
        result = replace(result, settings={**result.settings, "masked": strategy.masked})
        _report(result, config)
        if config.checkpoint:
            discard(config.checkpoint.folder)
    except FedcdError as error:
        announce_error(error)
        raise
    return result


def _report(result: Result, config: RunConfig) -> None:
    if handover := os.environ.get(RESULT_VARIABLE):
        Path(handover).write_text(result.to_json())
        return
    for notice in result.notices:
        announce(f"Note: {notice}")
    announce(result.summary(), RESULT)
    if config.out is not None:
        result.save(config.out, overwrite=config.overwrite)
        announce(f"Saved in {config.out}", RESULT)


@app.main()
def main(grid: Grid, context: Context) -> None:
    serve(grid, context)
