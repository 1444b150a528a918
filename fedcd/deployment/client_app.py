"""The Flower client: records in, the site's gate, records out."""

import logging
import os
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.client import Client, NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import NDArrays, Scalar

from fedcd.site.audit import AuditLog
from fedcd.site.config import SiteConfig
from fedcd.site.gate import Site
from fedcd.site.sources import MANIFEST_VARIABLE, Source, from_manifest
from fedcd.study.errors import InputError
from fedcd.sums.request import Refusal
from fedcd.sums.wire import Packet, encode, packet_size

SIMULATED_NODES = "simulated-nodes"
"""The metric in which a simulated node says how many there are. A real one says 0."""
UNNAMED = "unnamed node"
"""What a node calls itself when it cannot read its site file."""
COMPACT = "packet"
"""The name of the one record in the compact form of a message."""
_LARGEST_COMPACT = 5 * 2**20
"""The size of Flower's own chunks."""

Simulate = Callable[[Context], tuple[str, Source]]
"""Gives a simulated node its name and its rows."""


class _NodeMemory(MutableMapping[str, Packet]):
    """Arrays in the node's state, which Flower keeps at the site for the length of a run."""

    def __init__(self, state: RecordDict) -> None:
        self._records = state.array_records

    def __getitem__(self, key: str) -> Packet:
        return self._records[key].to_numpy_ndarrays()

    def __setitem__(self, key: str, arrays: Packet) -> None:
        self._records[key] = ArrayRecord(arrays)

    def __delitem__(self, key: str) -> None:
        del self._records[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)


class SiteClient(NumPyClient):
    def __init__(self, context: Context, simulate: Simulate) -> None:
        self._context, self._simulate = context, simulate
        self._opened: tuple[SiteConfig, Site] | None = None

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        nodes = int(self._context.node_config.get("num-partitions", 0))
        try:
            reply = self._site().handle(parameters)
        except (InputError, OSError):
            # The error names the site's own folders, so it stays there.
            logging.getLogger("fedcd.site").exception("This node is not set up.")
            reason = (
                "It cannot use its site file. Its own log says why, as does `fedcd check "
                "--site-file site.toml` there."
            )
            reply = encode(Refusal(site=UNNAMED, reason=reason, bad_input=True))
        return reply, 0, {SIMULATED_NODES: nodes}

    def close(self) -> None:
        if self._opened:
            self._opened[1].close()

    def _site(self) -> Site:
        """This node's site. At a real one, the coordinator has no say in its data or policy."""
        context, memory = self._context, _NodeMemory(self._context.state)
        if "site" in context.node_config:
            site_config = SiteConfig.load(Path(str(context.node_config["site"])))
            if self._opened is None or self._opened[0] != site_config:
                audit, peers = (
                    AuditLog(site_config.audit_log, str(context.run_id)),
                    site_config.load_peers(),
                )
                self._opened = (
                    site_config,
                    Site(
                        site_config.name,
                        site_config,
                        memory,
                        site_config.policy_in_force(),
                        audit,
                        site_config.secret(),
                        peers,
                    ),
                )
            return self._opened[1]
        if "partition-id" not in context.node_config:
            raise InputError("""Start the node with --node-config 'site="/path/to/site.toml"'.""")
        return Site(*self._simulate(context), memory)


def compact_records(packet: Packet) -> RecordDict | None:
    """A small packet as one record, or None for a large one, which Flower must cut into chunks.

    Each record and each array costs an HTTP call to upload and another to download. So `fedcd
    node` answers in this form where it can, and is then asked in it too.
    """
    if packet_size(packet) > _LARGEST_COMPACT:
        return None
    arrays = [packet[0].tobytes(), *(array.astype("<i8").tobytes() for array in packet[1:])]
    return RecordDict({COMPACT: ConfigRecord({"arrays": arrays})})


def read_packet(content: RecordDict, arrays_key: str) -> Packet:
    """The packet in a message, in the compact form or as the arrays of a NumPyClient."""
    try:
        if COMPACT not in content:
            return content.array_records[arrays_key].to_numpy_ndarrays()
        header, *arrays = cast(list[bytes], content.config_records[COMPACT]["arrays"])
        return [np.frombuffer(header, np.uint8), *(np.frombuffer(a, "<i8").copy() for a in arrays)]
    except (KeyError, ValueError, TypeError, EOFError, MemoryError):
        return []  # Decoding refuses it, as a message with no header.


def answer_records(client: NumPyClient, request: RecordDict) -> RecordDict:
    """Put a message's content to the client, as Flower's own node does."""
    reply, _, metrics = client.fit(read_packet(request, "fitins.parameters"), {})
    return compact_records(reply) or RecordDict(
        {"fitres.parameters": ArrayRecord(reply), "fitres.metrics": ConfigRecord(dict(metrics))}
    )


def listed_site(context: Context) -> tuple[str, Source]:
    return from_manifest(
        Path(os.environ.get(MANIFEST_VARIABLE, "")), int(context.node_config["partition-id"])
    )


def make_client_app(simulate: Simulate) -> ClientApp:
    def client_fn(context: Context) -> Client:
        return SiteClient(context, simulate).to_client()

    return ClientApp(client_fn=client_fn)


app = make_client_app(listed_site)
