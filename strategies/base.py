"""A Flower Strategy that carries a plan's requests to the sites until the plan is finished."""

import time
from collections.abc import Iterable
from typing import ClassVar

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fedcd.analysis.pipeline import pipeline
from fedcd.client_app import SIMULATED_NODES
from fedcd.core.cost import Cost
from fedcd.core.errors import FedcdError, InputError
from fedcd.core.settings import Settings
from fedcd.core.study import Study
from fedcd.engines.run_log import announce
from fedcd.plans.session import Session

_ROSTER_SECONDS = 300


class PlanStrategy(Strategy):
    """Every node answers every round. A missing reply stops the run, and is never skipped."""

    name: ClassVar[str]
    """The value of `strategy` in the run config."""

    def __init__(self, study: Study, settings: Settings, sites: int = 0) -> None:
        """`sites` is the number of nodes to wait for. A simulation may leave it at 0."""
        self.settings, self._sites = settings, sites
        self.summary()
        cost = Cost()
        self.session = Session(pipeline(study, settings, cost), cost, announce)
        self.simulated = False
        self._nodes: list[int] = []

    def summary(self) -> None:
        announce(
            f"{self.name} with score {self.settings.score} and mixture {self.settings.mixture}"
        )

    def start(  # type: ignore[override]
        self, grid: Grid, timeout: float = 3600
    ) -> Result:
        """Run rounds until the search has converged. The graph is then in `session.outcome`."""
        self._nodes = self._roster(grid)
        while self.session.request is not None:
            number, request = self.session.cost.total_rounds, ArrayRecord(self.session.request)
            messages = self.configure_train(number, request, ConfigRecord(), grid)
            self.aggregate_train(number, grid.send_and_receive(messages, timeout=timeout))
        return Result()

    def _roster(self, grid: Grid) -> list[int]:
        deadline = time.monotonic() + _ROSTER_SECONDS
        earlier: list[int] = []
        while True:
            nodes = sorted(grid.get_node_ids())
            if len(nodes) >= self._sites if self._sites else nodes and nodes == earlier:
                return nodes
            if time.monotonic() > deadline:
                raise FedcdError(f"Only {len(nodes)} sites connected in {_ROSTER_SECONDS} seconds.")
            earlier = nodes
            time.sleep(0.5)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return [
            Message(
                RecordDict({"fitins.parameters": arrays, "fitins.config": config}),
                node,
                MessageType.TRAIN,
                group_id=str(server_round),
            )
            for node in self._nodes
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        contents = [reply.content for reply in replies if not reply.has_error()]
        if len(contents) < len(self._nodes):
            raise FedcdError(
                f"{len(self._nodes) - len(contents)} of {len(self._nodes)} sites did not answer "
                f"round {server_round}. Their own logs say why."
            )
        simulated = contents[0].config_records["fitres.metrics"][SIMULATED_NODES]
        self.simulated = bool(simulated)
        if len(self._nodes) != (self._sites or simulated):
            raise InputError(
                f"{len(self._nodes)} nodes are connected. Set `sites` in the run config to the "
                "number that take part, so that none can be left out unnoticed."
            )
        self.session.receive(
            content.array_records["fitres.parameters"].to_numpy_ndarrays() for content in contents
        )
        return None, None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None
