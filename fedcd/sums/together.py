"""Several requests in one round."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.limits import MAX_ROUND_PARTS, MAX_ROUND_SUMS
from fedcd.sums.request import Answer, Request
from fedcd.sums.wire import Vector, decode, encode


class Together(Request):
    """The parts are answered by sums alone, and the answer holds those end to end."""

    headers: tuple[tuple[str, int], ...] = Field(min_length=1, max_length=MAX_ROUND_PARTS)
    """Each part's header, and the number of its arrays."""
    lengths: Vector
    arrays: Vector

    @classmethod
    def of(cls, parts: Sequence[Request]) -> Self:
        packets = [encode(part) for part in parts]
        arrays = [array for packet in packets for array in packet[1:]]
        return cls(
            study=parts[0].study,
            headers=tuple((packet[0].tobytes().decode(), len(packet) - 1) for packet in packets),
            lengths=np.array([len(array) for array in arrays], np.int64),
            arrays=np.concatenate([np.zeros(0, np.int64), *arrays]),
        )

    @cached_property
    def _parts(self) -> list[Request]:
        arrays = iter(np.split(self.arrays, np.cumsum(self.lengths)))
        return [
            decode([np.frombuffer(header.encode(), np.uint8), *islice(arrays, count)], Request)
            for header, count in self.headers
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for part in self._parts:
            if isinstance(part, Together) or part.answer_type is not Answer:
                raise ValueError("a part is not answered by sums")
            if part.study != self.study or part.masking:
                raise ValueError("a part differs from the whole")
        if self.sums_size() > MAX_ROUND_SUMS:
            raise ValueError("the answer would be too large")
        return self

    def parts(self) -> list[Request]:
        return self._parts

    def sums_size(self) -> int:
        return sum(part.sums_size() for part in self._parts)

    def summary(self) -> str:
        return f"{len(self._parts)} requests at once, the first for {self._parts[0].summary()}"
