"""Every use of Flower's private API. It may change in any release, so Flower's version is pinned.

A message travels as a tree of objects, each of which costs one HTTP call to upload and another to
download. Flower's public node and command line are built on the same calls, with fixed sleeps and
a new process around each.
"""

import ipaddress
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import control_pb2, fleet_pb2, heartbeat_pb2, message_pb2, node_pb2, run_pb2
from flwr.supercore.control.control_http_client import ControlHttpClient
from flwr.supercore.inflatable import inflatable_object, inflatable_utils
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedcd.study.errors import FedcdError
from fedcd.sums.wire import MAX_PACKET_BYTES

HEARTBEAT_SECONDS = 30
"""The SuperLink takes a node for offline when it has heard nothing for twice as long."""
_CALL_SECONDS = 60
"""How long one call may stall. It carries at most 5 MB."""
_RETRY_PAUSES = (0.1, 0.2, 0.5, 1, 2, 2, 4)
"""After these, about ten seconds in all, a node gives its message up and connects anew."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
"""Between tries for an object that is announced but not yet uploaded. Flower's own first pause is
a whole second, and nearly every round would meet it."""

_REST_FACTOR, _LONGEST_REST = 3, 3.0
"""A slow reply means a busy SuperLink. Resting several times as long keeps the polls of many nodes
from crowding out the messages that they wait for."""

GRID_ERRORS = (httpx.HTTPError, inflatable_utils.ObjectPushError)
"""What a Grid raises for a fault that may be gone on the next try."""

T = TypeVar("T")


class LinkError(FedcdError):
    """A call to the SuperLink failed. `status` is its HTTP status, or 0 if there was no reply."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """Whether the SuperLink understood the call and said no, so that repeating it is futile."""
        return httpx.codes.is_client_error(self.status)


class ReplyLost(LinkError):
    """To repeat the call would not bring the reply back."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _connected(client: T, address: str, authority: Path | None, seconds: float) -> T:
    """Give one of Flower's clients a connection that follows no redirect.

    `https_proxy` and `no_proxy` apply, as a hospital may have no other way out. They never apply
    to this machine itself.
    """
    opened: Any = client
    opened.close()
    opened._client = httpx.Client(
        verify=ssl.create_default_context(cafile=authority) if authority else False,
        timeout=seconds,
        trust_env=not is_loopback(address.rpartition(":")[0]),
    )
    return client


def _clock_problem(response: httpx.Response) -> str | None:
    """Flower signs the time into each call, and answers a bare 401 if that is too far off."""
    try:
        ahead = time.time() - parsedate_to_datetime(response.headers["date"]).timestamp()
    except (KeyError, ValueError):
        return None
    if -TIMESTAMP_TOLERANCE < ahead < SYSTEM_TIME_TOLERANCE:
        return None
    return (
        f"This machine's clock is about {abs(ahead):,.0f} seconds "
        f"{'ahead of' if ahead > 0 else 'behind'} the coordinator's. Set both from a time server."
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        clock = _clock_problem(error.response) if status == httpx.codes.UNAUTHORIZED else None
        raise LinkError(clock or f"The SuperLink answers with HTTP {status}.", status) from None
    except httpx.HTTPError as error:
        hint = " Check ca.crt and this machine's clock." * ("CERTIFICATE" in str(error))
        raise LinkError(f"Cannot reach the SuperLink ({error}).{hint}") from None


def _retried(call: Callable[[Any], T], request: object) -> T:
    for pause in _RETRY_PAUSES:
        try:
            with _explained():
                return call(request)
        except LinkError as error:
            if error.refused or isinstance(error, ReplyLost):
                raise
        time.sleep(pause)
    with _explained():
        return call(request)


class Fleet:
    """A node's calls to the SuperLink. None of them fetches an app."""

    def __init__(self, address: str, authority: Path, key: ec.EllipticCurvePrivateKey) -> None:
        signing = NodeAuthHttpInterceptor(key, key.public_key())
        client = FleetHttpClient(f"https://{address}", interceptors=[signing], verify=False)
        self._client = _connected(client, address, authority, _CALL_SECONDS)
        self._public_key = public_key_to_bytes(key.public_key())
        self.node_id = 0
        self.rest = 0.0
        """The least time to leave before asking again for something that was not there."""

    def _poll(self, call: Callable[[Any], T], request: object) -> T:
        started = time.monotonic()
        reply = _retried(call, request)
        self.rest = min(_REST_FACTOR * (time.monotonic() - started), _LONGEST_REST)
        return reply

    @property
    def _node(self) -> node_pb2.Node:
        return node_pb2.Node(node_id=self.node_id)

    def activate(self) -> None:
        request = fleet_pb2.ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=HEARTBEAT_SECONDS
        )
        with _explained():
            self.node_id = self._client.ActivateNode(request).node_id

    def deactivate(self) -> None:
        with _explained():
            self._client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=self.node_id))

    def heartbeat(self) -> None:
        request = heartbeat_pb2.SendNodeHeartbeatRequest(
            node=self._node, heartbeat_interval=HEARTBEAT_SECONDS
        )
        with _explained():
            self._client.SendNodeHeartbeat(request)

    def is_running(self, run_id: int) -> bool:
        try:
            _retried(self._client.GetRun, run_pb2.GetRunRequest(node=self._node, run_id=run_id))
        except LinkError as error:
            if error.refused:
                return False
            raise
        return True

    def _pull(self, request: fleet_pb2.PullMessagesRequest) -> Any:
        """The SuperLink never sends a message twice. So if its reply may have been lost, the node
        connects anew, which makes the coordinator repeat the round."""
        try:
            return self._client.PullMessages(request)
        except httpx.HTTPError as error:
            refused = isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error
            if refused or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                raise
            raise ReplyLost("A reply of the SuperLink was lost.") from None

    def receive(self) -> Message | None:
        """The next message for this node, with its content, if there is one."""
        waiting = self._poll(self._pull, fleet_pb2.PullMessagesRequest(node=self._node))
        if not waiting.messages_list:
            return None
        message, tree = (
            message_from_proto(waiting.messages_list[0]),
            waiting.message_object_trees[0],
        )
        run_id, contents = message.metadata.run_id, {}
        for part in inflatable_object.iterate_object_tree(tree):
            contents[part.object_id] = self._download(run_id, part.object_id)
            if sum(map(len, contents.values())) > 2 * MAX_PACKET_BYTES:
                raise LinkError("A message is too large.")
        whole = inflatable_utils.inflate_object_from_contents(tree.object_id, contents)
        message.content = cast(Message, whole).content
        received = message_pb2.ConfirmMessageReceivedRequest(
            node=self._node, run_id=run_id, message_object_id=tree.object_id
        )
        _retried(self._client.ConfirmMessageReceived, received)
        return message

    def _download(self, run_id: int, object_id: str) -> bytes:
        request = message_pb2.PullObjectRequest(node=self._node, run_id=run_id, object_id=object_id)
        pause = _FIRST_PAUSE
        # The SuperLink forgets an object whose upload stalls for three minutes, so this ends.
        while (reply := self._poll(self._client.PullObject, request)).object_found:
            if reply.object_available:
                return bytes(reply.object_content)
            time.sleep(max(pause, self.rest))
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise LinkError("A part of a message is gone from the SuperLink.")

    def send(self, reply: Message) -> None:
        with inflatable_object.no_object_id_recompute():
            reply.metadata.__dict__["_message_id"] = reply.object_id
            objects = inflatable_object.get_all_nested_objects(reply)
            announcement = fleet_pb2.PushMessagesRequest(
                node=self._node,
                messages_list=[message_to_proto(remove_content_from_message(reply))],
                message_object_trees=[inflatable_object.get_object_tree(reply)],
            )
            session = _retried(self._client.PushMessages, announcement)
            for object_id in session.objects_to_push:
                upload = message_pb2.PushObjectRequest(
                    node=self._node,
                    run_id=reply.metadata.run_id,
                    session_id=session.session_id,
                    object_id=object_id,
                    object_content=objects[object_id].deflate(),
                )
                if not _retried(self._client.PushObject, upload).stored:
                    raise LinkError("The SuperLink did not keep a part of an answer.")


class RunStatus(NamedTuple):
    stage: str
    """"pending", "starting", "running" or "finished"."""
    ending: str
    """Once it is finished: "completed", "failed" or "stopped"."""
    details: str


class ControlApi:
    """The coordinator's calls to a SuperLink on this machine. Each waits at most `seconds`."""

    def __init__(self, address: str, authority: Path | None, seconds: float) -> None:
        client = ControlHttpClient(f"{'https' if authority else 'http'}://{address}", verify=False)
        self._client = _connected(client, address, authority, seconds)

    def node_ids(self) -> set[int]:
        with _explained():
            nodes = self._client.ListNodes(control_pb2.ListNodesRequest()).nodes_info
        return {node.node_id for node in nodes if node.status != "unregistered"}

    def register(self, key: ec.EllipticCurvePublicKey) -> int:
        request = control_pb2.RegisterNodeRequest(public_key=public_key_to_bytes(key))
        with _explained():
            return int(self._client.RegisterNode(request).node_id)

    def unregister(self, node_id: int) -> None:
        with _explained():
            self._client.UnregisterNode(control_pb2.UnregisterNodeRequest(node_id=node_id))

    def status(self, run_id: int) -> RunStatus:
        with _explained():
            runs = self._client.ListRuns(control_pb2.ListRunsRequest(run_id=run_id)).run_dict
        status = runs[run_id].status
        return RunStatus(status.status, status.sub_status, status.details)

    def log(self, run_id: int) -> Iterator[str]:
        """A run's log from its start, in pieces as they are written. It waits without a limit."""
        with _explained():
            for piece in self._client.StreamLogs(control_pb2.StreamLogsRequest(run_id=run_id)):
                yield piece.log_output

    def stop(self, run_id: int) -> None:
        with _explained():
            self._client.StopRun(control_pb2.StopRunRequest(run_id=run_id))


def shorten_grid_pauses() -> None:
    """Make this process's Grid ask again promptly for a reply that is still being uploaded."""
    from flwr.superlink.grid import http_grid

    vars(http_grid)["pull_objects"] = partial(
        inflatable_utils.pull_objects, initial_backoff=_FIRST_PAUSE, backoff_cap=_LONGEST_PAUSE
    )
