"""The ServerApp: run the strategy that the run config names, and report its result in the log."""

import os
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedcd.deployment.engines.ray import RESULT_VARIABLE
from fedcd.deployment.engines.run_config import DEFAULTS, RunConfig
from fedcd.deployment.engines.run_log import RESULT, announce, announce_error
from fedcd.model.stored import StoredResult
from fedcd.study.errors import FedcdError
from fedcd.study.notices import printed
from fedcd.study.settings import Settings
from strategies import BY_NAME
from strategies.base import PlanStrategy

app = ServerApp()


def serve(grid: Grid, context: Context, synthetic: bool = False) -> StoredResult:
    """With `synthetic`, simulated sites draw their rows, which have no order in time to give."""
    given: dict[str, Any] = {k: v for k, v in context.run_config.items() if k in DEFAULTS}
    try:
        config = RunConfig.parse(given)
        arguments = {k.replace("-", "_"): v for k, v in given.items() if k != "strategy"}
        strategy = PlanStrategy(config)
        if isinstance(config.settings, Settings):
            strategy = BY_NAME[config.settings.strategy](**arguments)
        result: StoredResult = strategy.start(grid)
    except FedcdError as error:
        announce_error(error)
        raise

    if handover := os.environ.get(RESULT_VARIABLE):
        Path(handover).write_text(result.to_json())
        return result
    drawn = synthetic and result.settings["engine"] == "ray"
    notices = [n for n in result.notice_details if not (drawn and n.code == "no-time-order")]
    for line in printed(notices):
        announce(line)
    for line in result.summary().splitlines():
        announce(line, RESULT)
    if config.out is not None:
        announce(f"Saved in {config.out}", RESULT)
    return result


@app.main()
def main(grid: Grid, context: Context) -> None:
    serve(grid, context)
