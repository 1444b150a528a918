"""A Flower Strategy that carries a plan's requests to the sites until the plan is finished."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy
from flwr.superlink.grid import InMemoryGrid

from fedcd.deployment.client_app import (
    COMPACT,
    SIMULATED_NODES,
    UNNAMED,
    compact_records,
    read_packet,
)
from fedcd.deployment.engines.jobs import job_name, job_of, protected
from fedcd.deployment.engines.run_config import RunConfig
from fedcd.deployment.engines.run_log import announce
from fedcd.federation.checkpoint import discard
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan, T
from fedcd.federation.session import Session
from fedcd.model.small_counts import without_small_counts
from fedcd.model.stored import StoredResult
from fedcd.study.errors import FedcdError, InputError, ProtocolError, RoundFailed
from fedcd.sums.request import Reply
from fedcd.sums.wire import decode, packet_size
from strategies.roster import Roster


class PlanStrategy(Strategy):
    """Every node answers every round. A missing reply is waited for, and is never skipped."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.masked = False
        self.engine = "superlink"
        self._compact_nodes: set[int] = set()

    def describe_run(self) -> str:
        aggregation = f"{'with' if self.masked else 'without'} secure aggregation"
        return f"at {len(self._roster.nodes)} sites, {aggregation}"

    def summary(self) -> None:
        announce(f"Running {job_name(self.config.settings)} {self.describe_run()}")

    def plan(self, cost: Cost) -> Plan[StoredResult]:
        return job_of(self.config.settings).plan(self.config.study, self.config.settings, cost)

    def start(self, grid: Grid) -> Any:  # type: ignore[override]
        """Run as many rounds as the job needs, and return its result, saved if `out` is set."""
        config, cost, began = self.config, Cost(), time.perf_counter()
        result = (
            self.run(grid, self.plan(cost), cost)
            .with_settings(engine=self.engine, masked=self.masked)
            .with_notices(*config.notices)
            .with_total_seconds(time.perf_counter() - began)
        )
        if self.engine == "superlink":
            result = without_small_counts(result)
        if config.out is not None:
            result.save(config.out, overwrite=config.overwrite)
        if config.checkpoint:
            discard(config.checkpoint.folder)
        return result

    def run(self, grid: Grid, plan: Plan[T], cost: Cost) -> T:
        """Run rounds until the plan is finished, and return what it returns."""
        config = self.config
        # Flower simulates nodes on a grid in this process. Real ones are behind the SuperLink.
        simulated = isinstance(grid, InMemoryGrid)
        self.engine = "ray" if simulated else "superlink"
        self._roster = Roster(grid, config.sites, config.patience)
        self.masked = config.masks(len(self._roster.nodes), simulated)
        self.summary()
        plan = protected(
            plan,
            config.study,
            config.settings,
            cost,
            announce,
            deployed=not simulated,
            masked=self.masked,
            checkpoint=config.checkpoint,
        )
        session = Session(plan, cost, announce)
        self._receive = session.receive
        while session.request is not None:
            number, request = cost.total_rounds, ArrayRecord(session.request)
            messages = self.configure_train(number, request, ConfigRecord(), grid)
            try:
                self.aggregate_train(number, self._roster.exchange(messages))
            except RoundFailed as failure:
                self._compact_nodes.clear()  # Another kind of node may have taken over.
                session.retry(failure)
                self._roster.gather_again()
        return session.outcome

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Address the round's request to every node."""
        usual = RecordDict({"fitins.parameters": arrays, "fitins.config": config})
        compact = compact_records(arrays.to_numpy_ndarrays()) if self._compact_nodes else None
        return [
            Message(
                compact if compact and node in self._compact_nodes else usual,
                node,
                MessageType.TRAIN,
                group_id=str(server_round),
            )
            for node in self._roster.nodes
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Add up the sites' answers and hand them to the plan, which makes the next request."""
        self._receive(self._opened(replies))
        return None, None

    def _opened(self, replies: Iterable[Message]) -> Iterator[tuple[Reply, int]]:
        roster = self._roster
        for message in replies:
            node = message.metadata.src_node_id
            packet = read_packet(message.content, "fitres.parameters")
            try:
                reply, size = decode(packet, Reply), packet_size(packet)
            except ProtocolError as error:
                raise ProtocolError(f"{roster.label([node])}: {error}") from None
            if COMPACT in message.content:
                self._compact_nodes.add(node)
            metrics = message.content.config_records.get("fitres.metrics")
            simulated = metrics.get(SIMULATED_NODES, 0) if metrics else 0
            expected = self.config.sites or simulated
            if isinstance(expected, int) and len(roster.nodes) != expected:
                raise InputError(
                    f"{len(roster.nodes)} nodes are connected. Set `sites` in the run config to "
                    "the number that take part, so that none can be left out unnoticed."
                )
            if reply.site != UNNAMED and roster.names.setdefault(node, reply.site) != reply.site:
                raise FedcdError(
                    f"{roster.label([node])}: its node calls itself {reply.site!r}. Correct "
                    "`name` in its site file."
                )
            yield reply.model_copy(update={"site": roster.names.get(node, reply.site)}), size

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None
