"""Run the cells of a grid as Ray tasks.

Ray's driver is a process of its own, in fedcd's quiet environment and under its supervisor. It
reads the jobs from a private folder, and leaves a file there for each job that is finished.
"""

import json
import logging
import os
import re
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from fedcd.deployment.engines.environment import private_home, quiet_environment
from fedcd.deployment.engines.supervisor import supervised
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.paths import write_atomically
from fedcd.study.version import VERSION
from simulations.studies.design import Cell, Finished, Job, Learner, Scores

_FOR_A_LOCAL_RAY = ("RAY_ADDRESS", "RAY_TMPDIR", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
_IN_FLIGHT = 2_000


def check_address(address: str) -> None:
    """Ray itself would try an address that nobody listens on for many minutes."""
    parts = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)
    if parts is None or int(parts[2]) > 65_535:
        raise InputError("--address takes the HOST:PORT that `ray start --head` printed.")
    try:
        socket.create_connection((parts[1], int(parts[2])), timeout=10).close()
    except (OSError, UnicodeError):
        raise InputError(f"Nothing answers at {address}. Check that the cluster runs.") from None


def driver_environment(home: Path, address: str | None) -> dict[str, str]:
    environment = quiet_environment(home) | {"OPENBLAS_NUM_THREADS": "1"}
    if address is not None:
        for name in _FOR_A_LOCAL_RAY:
            del environment[name]
        environment |= {name: os.environ[name] for name in _FOR_A_LOCAL_RAY if name in os.environ}
    return environment


def on_ray(jobs: Sequence[Job], address: str | None) -> Finished:
    """Each job with its scores, as they finish. Closing the iterator ends the tasks."""
    if address is not None:
        check_address(address)
    with private_home() as home:
        (home / "jobs.json").write_text(json.dumps(jobs))
        command = [sys.executable, "-m", __name__, str(home), address or "local"]
        environment, log, left = driver_environment(home, address), home / "driver.log", len(jobs)
        with supervised(command, environment, log, scratch=home) as driver:
            while left:
                ended = driver.poll() is not None
                for file in list(home.glob("*.done")):
                    scores = json.loads(file.read_bytes())
                    file.unlink()
                    left -= 1
                    yield jobs[int(file.stem)], [Scores(*each) for each in scores]
                if ended and left:
                    tail = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
                    raise FedcdError(f"Ray stopped. Run the same command to resume.\n{tail}")
                time.sleep(0.2)


def _drive(home: Path, address: str) -> None:
    import ray

    @ray.remote
    def task(number: int, job: str, version: str) -> tuple[int, str]:
        from fedcd.study.version import VERSION as here
        from simulations.studies.cell import run_cell

        if here != version:
            raise FedcdError(f"A node of the cluster has fedcd {here}. Install {version} there.")
        cell, learners = json.loads(job)
        return number, json.dumps(run_cell(Cell(*cell), [Learner(*each) for each in learners]))

    ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    waiting = list(enumerate(json.loads((home / "jobs.json").read_bytes())))[::-1]
    running: list[ray.ObjectRef[tuple[int, str]]] = []
    while waiting or running:
        while waiting and len(running) < _IN_FLIGHT:
            number, job = waiting.pop()
            running.append(task.remote(number, json.dumps(job), VERSION))
        (finished,), running = ray.wait(running)
        number, scores = ray.get(finished)
        write_atomically({home / f"{number}.done": scores.encode()})


if __name__ == "__main__":
    _drive(Path(sys.argv[1]), sys.argv[2])
