"""The encoding of messages: a JSON header, then integer arrays. Nothing else is ever decoded."""

import hashlib
import json
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from fedcd.core.errors import ProtocolError
from fedcd.core.native import Floats, Ints

PROTOCOL_VERSION = 1
MAX_HEADER_BYTES = 32 * 2**20
MAX_PACKET_BYTES = 256 * 2**20

TOPICS = ("base", "together", "hello", "setup", "families", "em", "lim", "analysis")
"""The modules that define messages. A process imports only those that it meets."""

Packet = list[NDArray[Any]]

_SCALE = 2.0**30


def to_fixed(values: Floats) -> Ints:
    """Fixed point, in which sums over sites are exact and do not depend on their order."""
    scaled = np.multiply(values, _SCALE, dtype=np.float64)
    if not -(2.0**62) < scaled.min(initial=0) <= scaled.max(initial=0) < 2.0**62:
        raise OverflowError("a statistic is not finite, or too large to send")
    return np.rint(scaled, out=scaled).astype(np.int64)


def from_fixed(values: Ints) -> Floats:
    return values / _SCALE


def _vector(value: object) -> Ints:
    if not isinstance(value, np.ndarray) or value.dtype != np.int64 or value.ndim != 1:
        raise ValueError("not a vector of 64-bit integers")
    return np.ascontiguousarray(value)


Vector = Annotated[
    NDArray[np.int64],
    PlainValidator(_vector),
    PlainSerializer(lambda vector: vector.tolist(), when_used="json"),
]


class Record(BaseModel):
    """A frozen part of a message that validates itself."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _kind(cls: type) -> str:
    return f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}"


class Message(Record):
    """Something that travels. Its `Vector` fields go as arrays, and the rest as JSON."""

    kinds: ClassVar[dict[str, type["Message"]]] = {}

    def __init_subclass__(cls) -> None:
        Message.kinds[_kind(cls)] = cls


M = TypeVar("M", bound=Message)


def topic(message: Message) -> str:
    return _kind(type(message)).partition(".")[0]


def packet_size(packet: Sequence[NDArray[Any]]) -> int:
    return sum(array.nbytes for array in packet)


def packet_digest(packet: Sequence[NDArray[Any]]) -> bytes:
    digest = hashlib.sha256()
    for array in packet:
        digest.update(hashlib.sha256(array.tobytes()).digest())
    return digest.digest()


def encode(message: Message) -> Packet:
    arrays = {name: value for name, value in message if isinstance(value, np.ndarray)}
    header = {
        "protocol": PROTOCOL_VERSION,
        "kind": _kind(type(message)),
        "arrays": list(arrays),
        "fields": message.model_dump(mode="json", exclude=set(arrays), exclude_defaults=True),
    }
    text = json.dumps(header, separators=(",", ":"))
    return [np.frombuffer(text.encode(), np.uint8), *arrays.values()]


def decode(packet: Sequence[NDArray[Any]], expected: type[M]) -> M:
    """The message in `packet`, which must be an `expected`. Errors quote none of its content."""
    if not packet or packet[0].dtype != np.uint8:
        raise ProtocolError("The message has no header.")
    if packet[0].nbytes > MAX_HEADER_BYTES or packet_size(packet) > MAX_PACKET_BYTES:
        raise ProtocolError("The message is too large.")
    try:
        header = json.loads(packet[0].tobytes())
        if header["protocol"] != PROTOCOL_VERSION:
            raise ProtocolError(
                f"The message is not in protocol version {PROTOCOL_VERSION}. "
                "Run the same release of fedcd on both sides."
            )
        if (module := str(header["kind"]).partition(".")[0]) in TOPICS:
            import_module(f"fedcd.protocol.{module}")
        kind = Message.kinds[header["kind"]]
        if not issubclass(kind, expected):
            raise ProtocolError("The message is of an unexpected kind.")
        arrays = dict(zip(header["arrays"], packet[1:], strict=True))
        return kind.model_validate({**header["fields"], **arrays})
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        raise ProtocolError("The message is malformed.") from None
