"""Split work into batches that each fit in one request or one round."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batches(
    items: Iterable[T],
    size: Callable[[T], int],
    most_size: int,
    most_count: int,
    count: Callable[[T], int] = lambda _item: 1,
) -> Iterator[list[T]]:
    """The items in order, in batches whose total size and total count are within the limits.

    An item that is too large by itself gets a batch of its own. Items are taken only as needed.
    """
    batch: list[T] = []
    total_size = total_count = 0
    for item in items:
        own_size, own_count = size(item), count(item)
        if batch and (total_size + own_size > most_size or total_count + own_count > most_count):
            yield batch
            batch, total_size, total_count = [], 0, 0
        batch.append(item)
        total_size, total_count = total_size + own_size, total_count + own_count
    if batch:
        yield batch
