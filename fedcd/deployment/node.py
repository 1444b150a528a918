"""A site's node: one long-lived process that connects out to the SuperLink and answers it.

It runs only the fedcd that is installed at the site, and opens no port. Nothing on its path needs
a shell or a POSIX-only call.
"""

import contextlib
import logging
import re
import ssl
import threading
import time
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from flwr.app import Context, Message, RecordDict, UserConfig

from fedcd.deployment.client_app import SiteClient, answer_records, listed_site
from fedcd.deployment.engines.flower_internals import HEARTBEAT_SECONDS, Fleet, LinkError
from fedcd.deployment.engines.kernels import prepare_site_kernels
from fedcd.site.config import SiteConfig
from fedcd.site.peers import key_fingerprint
from fedcd.study.errors import FedcdError, InputError

_LOG = logging.getLogger("fedcd.node")

_SHORTEST_POLL, _LONGEST_POLL = 0.03, 1.0
"""Seconds between two looks for a message."""
_POLL_SHARE = 0.15
"""A node sleeps for this share of the time that it expects to wait. So it looks about equally
often in a slow round and in a fast one, and the SuperLink's work grows only with the sites."""
_RECONNECT_SECONDS = 2
_RUN_CHECK_SECONDS = 5
"""How often a node with nothing to do asks whether its runs have ended."""
_UNREACHED_SECONDS = 600
"""A node that cannot ask that for so long forgets its runs. One that goes on gets new keys."""
_MOST_RUNS = 4
"""Each run holds a copy of the table in memory."""


def open_node(site_file: Path, superlink: str | None) -> "Node":
    """Check a site's folder, and compile what its answers need. It makes no connection."""
    config = SiteConfig.load(site_file)
    address = superlink or config.superlink
    if not address or not re.fullmatch(r"[A-Za-z0-9.-]+:\d{1,5}", address):
        raise InputError(
            f'{site_file} must give the coordinator\'s address, as superlink = "HOST:PORT". Add '
            "that, or pass --superlink."
        )
    peers, authority = config.load_peers(), site_file.absolute().with_name("ca.crt")
    if peers.own_key is None:
        raise InputError(f"There is no {config.node_key}. Make it with `fedcd keygen`.")
    if not config.data.is_file():
        raise InputError(f"There is no file {config.data}. Correct `data` in {site_file}.")
    try:
        fleet = Fleet(address, authority, peers.own_key)
    except (OSError, ssl.SSLError):
        raise InputError(f"Cannot read {authority}. Copy it from the kit again.") from None
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        raise InputError(f"Cannot use the proxy that the environment names: {error}") from None
    _LOG.info("Site %s has the key %s.", config.name, key_fingerprint(peers.own_key.public_key()))
    if peers.pinned:
        _LOG.info("Its masked sums must be with exactly %s.", ", ".join(sorted(peers.pinned)))
    else:
        _LOG.warning(
            "It adds to no masked sum until %s is there. Ask the coordinator for that file, and "
            "confirm each fingerprint in it with that site.",
            config.peers,
        )
    if not config.policy_in_force().studies:
        _LOG.warning("It answers no study until you run `fedcd approve --study FILE`.")
    prepare_site_kernels()
    return Node(site_file.absolute(), fleet, config.audit_log.with_name("node.id"))


class Node:
    def __init__(self, site_file: Path, fleet: Fleet, id_file: Path) -> None:
        """`id_file` remembers the SuperLink's number for this node. Losing it costs a minute."""
        self._site_file, self._fleet, self._id_file = site_file, fleet, id_file
        self._runs: dict[int, SiteClient] = {}
        self._runs_checked = time.monotonic()
        self._stopped, self._online = threading.Event(), threading.Event()

    def run(self) -> None:
        """Answer until `stop`, Ctrl-C or SIGTERM. No fault of the SuperLink ends it."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self._id_file.with_suffix(".lock"), blocking=False))
            except Timeout:
                raise InputError("This site's node is already running. Stop that one.") from None
            except OSError as error:
                raise InputError(
                    f"Cannot write in {self._id_file.parent}: {error.strerror}. The audit log "
                    "goes there, so let this account write to it."
                ) from None
            with contextlib.suppress(OSError, ValueError):
                self._fleet.node_id = int(self._id_file.read_text()) % 2**64
            threading.Thread(target=self._beat, daemon=True).start()
            stack.callback(lambda: self._forget(*self._runs))
            stack.callback(self._disconnect)
            stack.callback(self.stop)
            self._stay_connected()

    def stop(self) -> None:
        self._stopped.set()

    def _stay_connected(self) -> None:
        last_problem = ""
        while not self._stopped.is_set():
            try:
                self._connect()
                last_problem = ""
                self._serve()
            except LinkError as error:
                problem = str(error)
                if error.status == httpx.codes.PRECONDITION_FAILED:
                    problem = (
                        "The SuperLink turns this node away. The coordinator has not registered "
                        "its key or has revoked it, or another node with that key is online."
                    )
                # The same fault is logged once, however long it lasts.
                if problem != last_problem:
                    _LOG.warning("%s The node keeps trying.", problem)
                last_problem = problem
                if time.monotonic() - self._runs_checked > _UNREACHED_SECONDS:
                    self._forget(*self._runs)
                self._stopped.wait(_RECONNECT_SECONDS)

    def _connect(self) -> None:
        """Sign off and on. The coordinator sees that, and repeats a round that this node lost.

        After a kill, the SuperLink would otherwise turn the node away until its heartbeat expires.
        """
        self._disconnect()
        self._fleet.activate()
        self._online.set()
        with contextlib.suppress(OSError):
            self._id_file.write_text(str(self._fleet.node_id))
        _LOG.info("Connected to the SuperLink.")

    def _disconnect(self) -> None:
        self._online.clear()
        if self._fleet.node_id:
            with contextlib.suppress(LinkError):
                self._fleet.deactivate()

    def _beat(self) -> None:
        while not self._stopped.wait(HEARTBEAT_SECONDS / 3):
            if self._online.is_set():
                with contextlib.suppress(LinkError):  # The main loop meets the same fault.
                    self._fleet.heartbeat()

    def _serve(self) -> None:
        idle_since, usual_wait, last_wait = time.monotonic(), 0.0, 0.0
        while not self._stopped.is_set():
            waited = time.monotonic() - idle_since
            if self._answer_next():
                # One long wait, such as that between two runs, must not slow the next round.
                usual_wait, last_wait = min(waited, last_wait), waited
                idle_since = self._runs_checked = time.monotonic()
                waited = 0.0
            elif time.monotonic() - self._runs_checked > _RUN_CHECK_SECONDS:
                self._forget_ended_runs()
            pause = _POLL_SHARE * max(waited, usual_wait)
            self._stopped.wait(max(min(pause, _LONGEST_POLL), _SHORTEST_POLL, self._fleet.rest))

    def _answer_next(self) -> bool:
        """Answer a message if one is waiting, and say whether one was."""
        try:
            if (message := self._fleet.receive()) is None:
                return False
            answer = answer_records(self._client(message.metadata.run_id), message.content)
            self._fleet.send(Message(answer, reply_to=message))
        except LinkError as error:
            if error.status != httpx.codes.FORBIDDEN or not self._runs:
                raise
            _LOG.info("A run was stopped before its answer was sent.")
        except Exception as error:
            _LOG.exception("A message could not be handled.")
            raise LinkError("A message was dropped.") from error
        return True

    def _client(self, run_id: int) -> SiteClient:
        if run_id not in self._runs:
            self._forget_ended_runs()
            self._forget(*list(self._runs)[: 1 - _MOST_RUNS])
            _LOG.info("Run %d has begun.", run_id)
            node_config: UserConfig = {"site": str(self._site_file)}
            context = Context(run_id, self._fleet.node_id, node_config, RecordDict(), run_config={})
            self._runs[run_id] = SiteClient(context, listed_site)
        return self._runs[run_id]

    def _forget_ended_runs(self) -> None:
        self._forget(*(run for run in self._runs if not self._fleet.is_running(run)))
        self._runs_checked = time.monotonic()

    def _forget(self, *run_ids: int) -> None:
        for run_id in run_ids:
            with contextlib.suppress(FedcdError):  # A reservation also lapses by itself.
                self._runs.pop(run_id).close()
            _LOG.info("Run %d is over here. Its keys and its copy of the rows are gone.", run_id)
