"""The Flower client: records in, the site's gate, records out."""

import os
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path

from flwr.app import ArrayRecord, Context, RecordDict
from flwr.client import Client, NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import NDArrays, Scalar

from fedcd.core.errors import InputError
from fedcd.protocol.base import Refusal
from fedcd.protocol.wire import Packet, encode
from fedcd.site.gate import Site
from fedcd.site.sources import MANIFEST_VARIABLE, FileSource, Source, from_manifest

SIMULATED_NODES = "simulated-nodes"
"""The metric in which a simulated node says how many there are. A real one says 0."""

Locate = Callable[[Context], tuple[str, Source]]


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
    def __init__(self, context: Context, locate: Locate) -> None:
        self._context, self._locate = context, locate

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        context = self._context
        try:
            name, source = self._locate(context)
            reply = Site(name, source, _NodeMemory(context.state)).handle(parameters)
        except InputError as error:
            reply = encode(
                Refusal(site=f"node {context.node_id}", reason=str(error), bad_input=True)
            )
        return reply, 0, {SIMULATED_NODES: int(context.node_config.get("num-partitions", 0))}


def locate_data(context: Context) -> tuple[str, Source]:
    """This node's name and rows. Nothing that the coordinator sends has a say in them."""
    config = context.node_config
    if "data" in config:
        path = Path(str(config["data"]))
        return str(config.get("name", path.stem)), FileSource(path)
    if "partition-id" in config and (manifest := os.environ.get(MANIFEST_VARIABLE)):
        return from_manifest(Path(manifest), int(config["partition-id"]))
    raise InputError("""It has no data. Start it with --node-config 'data="/path/to/file"'.""")


def make_client_app(locate: Locate) -> ClientApp:
    def client_fn(context: Context) -> Client:
        return SiteClient(context, locate).to_client()

    return ClientApp(client_fn=client_fn)


app = make_client_app(locate_data)
