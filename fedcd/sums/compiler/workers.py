"""Compile several kernels side by side, in processes of their own that fill the cache."""

import atexit
import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

from fedcd.study.machine import cores
from fedcd.study.text import counted
from fedcd.sums.compiler.kernel import Kernel, cache_folder

_MOST_WORKERS = 4
"""Each takes about 300 MB, and the largest kernel alone takes a quarter of the time or more."""
_SECONDS_BETWEEN_LOOKS = 0.05

Workers = list["subprocess.Popen[bytes]"]


def make_ready(
    kernels: Iterable[Kernel[Any]],
    progress: Callable[[str], None],
    later: Iterable[Kernel[Any]] = (),
) -> None:
    """Load `kernels`, and have those for `later` compiled while the caller goes on.

    A kernel that no worker could put in the cache is compiled by this process when it is needed.
    """
    wanted = list(dict.fromkeys(kernels))
    # The largest go first, so that no worker is left with one at the end.
    by_size = sorted(wanted, key=lambda kernel: -len(kernel.function.__globals__))
    lacking = [each for each in (*later, *by_size) if not (each.wait or each.is_compiled())]
    if lacking:
        progress(f"Compiling {counted(len(lacking), 'numeric kernel')}, once for this machine")
        folder = cache_folder()
        if os.access(next(p for p in (folder, *folder.parents) if p.exists()), os.W_OK):
            workers = _start_workers(lacking)
            for kernel in lacking:
                kernel.wait = partial(_wait_for, kernel, workers)
    for kernel in wanted:
        kernel.load()


def _start_workers(kernels: list[Kernel[Any]]) -> Workers:
    names = [f"{kernel.function.__module__}:{kernel.function.__name__}" for kernel in kernels]
    command = [sys.executable, "-P", "-m", __name__, *names]
    # The build optimises each whole kernel, so numba's own passes over its parts are wasted.
    environment = os.environ | {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    # The workers share a pipe with one byte for each kernel, and each takes the next when it can.
    jobs, feed = os.pipe()
    os.write(feed, bytes(range(len(names))))
    os.close(feed)
    quiet = subprocess.DEVNULL
    with os.fdopen(jobs) as shared:
        workers = [
            subprocess.Popen(command, stdin=shared, stdout=quiet, stderr=quiet, env=environment)
            for _ in range(min(cores(), len(names), _MOST_WORKERS))
        ]
    atexit.register(_end, workers)
    return workers


def _wait_for(kernel: Kernel[Any], workers: Workers) -> None:
    while not kernel.is_compiled() and any(worker.poll() is None for worker in workers):
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _end(workers: Workers) -> None:
    for worker in workers:
        worker.kill()
        worker.wait()


def _work(names: list[str]) -> None:
    gc.disable()  # The compiler makes millions of objects, and this process ends soon.
    from fedcd.sums.compiler.build import skip_machine_code

    skip_machine_code()
    while job := os.read(sys.stdin.fileno(), 1):
        module, _, name = names[job[0]].partition(":")
        getattr(import_module(module), name).load()
    os._exit(0)


if __name__ == "__main__":
    _work(sys.argv[1:])
