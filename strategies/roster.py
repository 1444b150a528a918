"""The fixed set of nodes in a run, and one exchange of messages with all of them."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import TypeVar

from flwr.app import Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedcd.deployment.engines.flower_internals import GRID_ERRORS, shorten_grid_pauses
from fedcd.deployment.engines.run_log import announce
from fedcd.study.errors import FedcdError, RoundFailed
from fedcd.study.text import at_sites

_REMINDER_SECONDS = 30
_CHECK_SECONDS = 1
"""How often the nodes are looked at while their answers are awaited."""
_SHORTEST_POLL, _POLL_SHARE = 0.03, 0.1
"""A poll sleeps for this share of the time waited so far, so it adds little to any wait."""
_SETTLING_SECONDS = 0.5
"""Flower lists simulated nodes one by one. A list that stays the same so long is complete."""

T = TypeVar("T")


class Roster:
    def __init__(self, grid: Grid, sites: int | Mapping[int, str], patience: float) -> None:
        """Wait for the nodes. `sites` names them by id, counts them, or is 0 in a simulation."""
        shorten_grid_pauses()
        self._grid, self._patience = grid, patience
        self.names = {} if isinstance(sites, int) else dict(sites)
        """The site at each node, as far as it is known."""
        self.nodes = sorted(self.names) or self._count_in(sites if isinstance(sites, int) else 0)
        self._connections = self._wait_for_all("not connected. Start the node.")

    def _online(self) -> dict[int, str]:
        """When each node that is online last connected."""

        def ask() -> dict[int, str]:
            if not hasattr(self._grid, "get_nodes"):  # A user's own grid may list only the ids.
                return dict.fromkeys(self._grid.get_node_ids(), "")
            return {node.node_id: node.last_activated_at for node in self._grid.get_nodes()}

        try:
            return _in_background(ask).result(self._patience)
        except TimeoutError:
            raise FedcdError(
                f"The SuperLink gave no answer in {self._patience:g} seconds."
            ) from None

    def _count_in(self, expected: int) -> list[int]:
        clock, earlier = _Clock(), None
        while True:
            nodes = sorted(self._online())
            if len(nodes) >= expected if expected else nodes and nodes == earlier:
                return nodes
            if clock.waited > self._patience:
                raise FedcdError(
                    f"Only {len(nodes)} sites connected in {self._patience:g} seconds."
                )
            earlier = nodes
            time.sleep(_SETTLING_SECONDS)

    def _wait_for_all(self, otherwise: str) -> dict[int, str]:
        clock = _Clock()
        while absent := set(self.nodes).difference(online := self._online()):
            if clock.waited > self._patience:
                raise FedcdError(f"{self.label(absent)}: {otherwise}")
            clock.remind(f"{self.label(absent)}: waiting for the node to connect")
            time.sleep(clock.pause)
        return online

    def gather_again(self) -> None:
        """After a failed round, wait for any node that is away."""
        self._connections = self._wait_for_all("lost, and no site is ever left out.")

    def label(self, nodes: Iterable[int]) -> str:
        nodes = list(nodes)
        if not self.names:  # Until the first replies, nodes have only long random numbers.
            return f"{len(nodes)} of {len(self.nodes)} nodes"
        return at_sites(sorted(self.names.get(node, f"at node {node}") for node in nodes))

    def exchange(self, messages: Iterable[Message]) -> list[Message]:
        """A reply from every node. What a failed node said is dropped: it could quote a cell."""
        awaited, given_up, clock = set(self.nodes), threading.Event(), _Clock()
        replies = _in_background(lambda: self._collect(list(messages), awaited, given_up))
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    return replies.result(min(_CHECK_SECONDS, self._patience))
                self._check(awaited.copy(), clock)
        except GRID_ERRORS:
            raise RoundFailed("A call to the SuperLink failed.") from None
        finally:
            given_up.set()

    def _check(self, awaited: set[int], clock: "_Clock") -> None:
        """A node that connects anew has lost the request, and would never answer it."""
        if awaited and clock.waited > self._patience:
            raise RoundFailed(f"{self.label(awaited)}: no answer in {self._patience:g} seconds.")
        online = self._online()
        if gone := [node for node in awaited if online.get(node) != self._connections[node]]:
            raise RoundFailed(f"{self.label(gone)}: the node stopped or was restarted.")
        clock.remind(f"{self.label(awaited)}: still working")

    def _collect(
        self, messages: list[Message], awaited: set[int], given_up: threading.Event
    ) -> list[Message]:
        sent = list(self._grid.push_messages(messages))
        if len(sent) < len(messages) or not all(sent):
            raise RoundFailed("The SuperLink did not take the request.")
        # A reply that the SuperLink makes up for a failed node does not carry that node's id.
        pending = {key: m.metadata.dst_node_id for key, m in zip(sent, messages, strict=True)}
        replies, clock = [], _Clock()
        while pending and not given_up.wait(clock.pause):
            for reply in self._grid.pull_messages(list(pending)):
                node = pending.pop(reply.metadata.reply_to_message_id)
                if not reply.has_error():
                    replies.append(reply)
                    awaited.remove(node)
                elif reply.error.code == ErrorCode.NODE_UNAVAILABLE:
                    raise RoundFailed(f"{self.label([node])}: the node stopped or was restarted.")
                else:
                    raise RoundFailed(
                        f"{self.label([node])}: the client failed. Its own log says why."
                    )
        return replies


def _in_background(call: Callable[[], T]) -> "Future[T]":
    """A call to the grid can block for hours, so it runs in a thread that can be left behind."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class _Clock:
    """Paces a polling loop, and says now and then what it waits for."""

    def __init__(self) -> None:
        self._started, self._reminders = time.monotonic(), 0

    @property
    def waited(self) -> float:
        return time.monotonic() - self._started

    @property
    def pause(self) -> float:
        return min(_SHORTEST_POLL + _POLL_SHARE * self.waited, _CHECK_SECONDS)

    def remind(self, reason: str) -> None:
        if self.waited > (self._reminders + 1) * _REMINDER_SECONDS:
            self._reminders += 1
            announce(f"{reason} ({self.waited:.0f} s)")
