"""Hold many short strings in about a third of the memory that a tuple of them takes."""

from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

MANY = 4_096
"""Fewer strings than this are not worth packing."""


class Texts(Sequence[str]):
    """The strings end to end, and where each one ends."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._joined = "".join(texts)
        bounds = np.cumsum([0, *map(len, texts)])
        self._bounds = bounds.astype(np.min_scalar_type(len(self._joined)))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @overload
    def __getitem__(self, place: int) -> str: ...
    @overload
    def __getitem__(self, place: slice) -> list[str]: ...
    def __getitem__(self, place: int | slice) -> str | list[str]:
        chosen = range(len(self))[place]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self._joined[self._bounds[chosen] : self._bounds[chosen + 1]]

    def __iter__(self) -> Iterator[str]:
        bounds = self._bounds.tolist()
        return map(self._joined.__getitem__, map(slice, bounds, bounds[1:]))


def compact(texts: Sequence[str]) -> Sequence[str]:
    return tuple(texts) if len(texts) < MANY else Texts(texts)
