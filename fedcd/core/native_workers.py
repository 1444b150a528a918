"""Compile several kernels side by side, in processes of their own that fill the cache."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from fedcd.core.native import Kernel, cache_folder, cores
from fedcd.core.text import counted

_MOST_WORKERS = 4
"""Each takes 250 MB, and the largest kernel alone takes about a quarter of the time."""


def make_ready(kernels: Iterable[Kernel[Any]], progress: Callable[[str], None]) -> None:
    """Load the kernels. One that a worker could not put in the cache is compiled here."""
    wanted = list(dict.fromkeys(kernels))
    if lacking := [kernel for kernel in wanted if not kernel.is_compiled()]:
        progress(f"Compiling {counted(len(lacking), 'numeric kernel')}, once for this machine")
        folder = cache_folder()
        if os.access(next(p for p in (folder, *folder.parents) if p.exists()), os.W_OK):
            _compile_in_workers(lacking)
    for kernel in wanted:
        kernel.load()


def _compile_in_workers(kernels: list[Kernel[Any]]) -> None:
    # The largest go first, so that no worker is left with one at the end.
    kernels.sort(key=lambda kernel: -len(kernel.function.__globals__))
    names = [f"{kernel.function.__module__}:{kernel.function.__name__}" for kernel in kernels]
    # The build optimises each whole kernel, so numba's own passes over its parts are wasted.
    environment = os.environ | {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    # The workers share a pipe with one byte for each kernel, and each takes the next when it can.
    jobs, feed = os.pipe()
    os.write(feed, bytes(range(len(names))))
    os.close(feed)
    with ExitStack() as stack:
        stack.callback(os.close, jobs)
        workers = []
        for _ in range(min(cores(), len(names), _MOST_WORKERS)):
            command = [sys.executable, "-P", "-m", __name__, *names]
            worker = subprocess.Popen(
                command, stdin=jobs, stderr=subprocess.DEVNULL, env=environment
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for worker in workers:
            worker.wait()


if __name__ == "__main__":
    gc.disable()  # The compiler makes millions of objects, and this process ends soon.
    while job := os.read(sys.stdin.fileno(), 1):
        module, _, name = sys.argv[1 + job[0]].partition(":")
        getattr(import_module(module), name).load()
    os._exit(0)
