"""Tell the user that a long step is still going."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LONGEST_SILENCE = 4.0
"""Seconds. A user who sees nothing for longer starts to wonder whether the program hangs."""
_LOOKS_A_SILENCE = 8


@contextmanager
def never_silent(say: Callable[[str], None], step: str) -> Iterator[Callable[[str], None]]:
    """A replacement for `say` which repeats its last line, or else `step`, while no other comes."""
    began = spoke = time.monotonic()
    ended = threading.Event()

    def tell(line: str) -> None:
        nonlocal step, began, spoke
        step, began, spoke = line, time.monotonic(), time.monotonic()
        say(line)

    def watch() -> None:
        nonlocal spoke
        while not ended.wait(_LONGEST_SILENCE / _LOOKS_A_SILENCE):
            if (now := time.monotonic()) - spoke >= _LONGEST_SILENCE:
                spoke = now
                say(f"  {step} ({now - began:.0f} s so far)")

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield tell
    finally:
        ended.set()
        watcher.join()
