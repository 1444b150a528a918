"""Run a command, and end every process that it started once its owner is gone.

The supervisor leads a session of its own and waits for its standard input to close. That happens
however the owner ends, even by SIGKILL.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

_SET_CHILD_SUBREAPER = 36
"""PR_SET_CHILD_SUBREAPER, from Linux's prctl.h."""


@contextlib.contextmanager
def supervised(
    command: Sequence[str],
    environment: Mapping[str, str],
    log: Path,
    cwd: Path | None = None,
    scratch: Path | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Keep `command` running for the length of a `with` block.

    The process that is yielded ends when the command does. If the owner is killed, the folder
    `scratch` is deleted for it.
    """
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(scratch or ""), *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            cwd=cwd,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.communicate(b"stop")


def _end_descendants() -> None:
    # Flower gives its executor a session of its own, so no one signal reaches them all.
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _supervise(scratch: str, *command: str) -> None:
    if sys.platform == "linux":  # Adopt orphans, so that they stay descendants.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    done, abandoned = threading.Event(), threading.Event()

    def watch_owner() -> None:
        if not os.read(0, 16):
            abandoned.set()
        done.set()

    threading.Thread(target=watch_owner, daemon=True).start()
    while child.poll() is None and not done.wait(0.1):
        pass
    _end_descendants()
    if scratch and abandoned.is_set():
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
