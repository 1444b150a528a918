"""The fixed set of nodes in a run, and one exchange of messages with all of them."""

import time
from collections.abc import Iterable, Mapping

from flwr.app import Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedcd.core.errors import FedcdError, RoundFailed
from fedcd.core.text import at_sites
from fedcd.engines.run_log import announce

_REMINDER_SECONDS = 30


class Roster:
    def __init__(self, grid: Grid, sites: int | Mapping[int, str], patience: float) -> None:
        """Wait for the nodes. `sites` names them by id, counts them, or is 0 in a simulation."""
        self._grid, self._patience = grid, patience
        self.names = {} if isinstance(sites, int) else dict(sites)
        """The site at each node, as far as it is known."""
        self.nodes = sorted(self.names) or self._count_in(sites if isinstance(sites, int) else 0)
        if self.names:
            self._wait_for_named()

    def _count_in(self, expected: int) -> list[int]:
        deadline, earlier = time.monotonic() + self._patience, None
        while True:
            nodes = sorted(self._grid.get_node_ids())
            if len(nodes) >= expected if expected else nodes and nodes == earlier:
                return nodes
            if time.monotonic() > deadline:
                raise FedcdError(
                    f"Only {len(nodes)} sites connected in {self._patience:g} seconds."
                )
            earlier = nodes
            time.sleep(0.5)

    def _wait_for_named(self) -> None:
        clock = _Clock()
        while absent := set(self.nodes).difference(self._grid.get_node_ids()):
            if clock.waited > self._patience:
                raise FedcdError(f"{self.label(absent)}: not connected. Start the node.")
            clock.pause(f"{self.label(absent)}: waiting for the node to connect")

    def label(self, nodes: Iterable[int]) -> str:
        nodes = list(nodes)
        if not self.names:  # Until the first replies, nodes have only long random numbers.
            return f"{len(nodes)} of {len(self.nodes)} nodes"
        return at_sites(sorted(self.names.get(node, f"at node {node}") for node in nodes))

    def exchange(self, messages: Iterable[Message]) -> list[Message]:
        """A reply from every node. What a failed node said is dropped: it could quote a cell."""
        messages = list(messages)
        sent = list(self._grid.push_messages(messages))
        if len(sent) < len(messages) or not all(sent):
            self._stop_for(set(self.nodes).difference(self._grid.get_node_ids()))
            raise RoundFailed("The SuperLink did not take the request.")
        # A reply that the SuperLink makes up for a failed node does not carry that node's id.
        pending = {key: m.metadata.dst_node_id for key, m in zip(sent, messages, strict=True)}
        replies, crashed, clock = [], [], _Clock()
        while True:
            for reply in self._grid.pull_messages(list(pending)):
                node = pending.pop(reply.metadata.reply_to_message_id)
                if not reply.has_error():
                    replies.append(reply)
                elif reply.error.code == ErrorCode.NODE_UNAVAILABLE:
                    self._stop_for([node])
                else:
                    crashed.append(node)
            if not pending:
                break
            late = self.label(pending.values())
            if clock.waited > self._patience:
                raise RoundFailed(f"{late}: no answer in {self._patience:g} seconds.")
            clock.pause(f"{late}: still working")
        if crashed:
            raise RoundFailed(f"{self.label(crashed)}: the client failed. Its own log says why.")
        return replies

    def _stop_for(self, lost: Iterable[int]) -> None:
        if lost := list(lost):
            raise FedcdError(f"{self.label(lost)}: lost, and no site is ever left out.")


class _Clock:
    """Paces a polling loop, and says now and then what it waits for."""

    def __init__(self) -> None:
        self._started, self._reminders = time.monotonic(), 0

    @property
    def waited(self) -> float:
        return time.monotonic() - self._started

    def pause(self, reason: str) -> None:
        if self.waited > (self._reminders + 1) * _REMINDER_SECONDS:
            self._reminders += 1
            announce(f"{reason} ({self.waited:.0f} s)")
        time.sleep(min(0.05 + self.waited / 10, 1))
