"""The encoding of messages: a JSON header, then integer arrays. Nothing else is ever decoded."""

import hashlib
import json
import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from fedcd.study.arrays import Floats, Ints
from fedcd.study.errors import ProtocolError
from fedcd.study.version import VERSION

PROTOCOL_VERSION = 2
"""Of the header itself. What a message holds may change with every release."""
MAX_HEADER_BYTES = 32 * 2**20
MAX_PACKET_BYTES = 256 * 2**20

Packet = list[NDArray[Any]]

FIXED_POINT_UNIT = 2.0**30
"""The integer that stands for 1. It leaves nine decimal digits on either side of the point."""
LARGEST_FIXED = 2.0**62 / FIXED_POINT_UNIT
"""Half of what 64 bits can hold."""


def to_fixed(values: Floats) -> Ints:
    """Fixed point, in which sums over sites are exact and do not depend on their order."""
    if not -LARGEST_FIXED < values.min(initial=0) <= values.max(initial=0) < LARGEST_FIXED:
        raise OverflowError("a statistic is not finite, or too large to send")
    scaled = np.multiply(values, FIXED_POINT_UNIT, dtype=np.float64)
    return np.rint(scaled, out=scaled).astype(np.int64)


def whole_to_fixed(counts: Floats) -> Ints:
    """`to_fixed` in one pass, for numbers of rows."""
    return np.multiply(counts, int(FIXED_POINT_UNIT), dtype=np.int64, casting="unsafe")


def from_fixed(values: Ints) -> Floats:
    return values / FIXED_POINT_UNIT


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

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Message(Record):
    """Something that travels. Its `Vector` fields go as arrays, and the rest as JSON."""

    kinds: ClassVar[dict[str, type["Message"]]] = {}
    """Every kind that this process has imported, by its module and its name."""

    def __init_subclass__(cls) -> None:
        Message.kinds[f"{cls.__module__}.{cls.__name__}"] = cls


@cache
def _statistics() -> frozenset[str]:
    """The modules of this package. A site imports one when it is first asked about it."""
    found = pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}.")
    return frozenset(module.name for module in found if ".compiler" not in module.name)


M = TypeVar("M", bound=Message)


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
        "release": VERSION,
        "kind": f"{type(message).__module__}.{type(message).__name__}",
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
        if (header["protocol"], header.get("release")) != (PROTOCOL_VERSION, VERSION):
            raise ProtocolError(
                f"Its release of fedcd is not {VERSION}. Install fedcd {VERSION} there: the "
                "coordinator and every site must run the same release."
            )
        if (module := str(header["kind"]).rpartition(".")[0]) in _statistics():
            import_module(module)
        kind = Message.kinds[header["kind"]]
        if not issubclass(kind, expected):
            raise ProtocolError("The message is of an unexpected kind.")
        arrays = dict(zip(header["arrays"], packet[1:], strict=True))
        return kind.model_validate({**header["fields"], **arrays})
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        raise ProtocolError("The message is malformed.") from None
