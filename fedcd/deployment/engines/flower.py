"""The one launcher of Flower: start a private SuperLink, run an app on it, and learn its status."""

import contextlib
import json
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import tomli_w

from fedcd.deployment.engines.environment import program, quiet_environment
from fedcd.deployment.engines.flower_internals import ControlApi
from fedcd.deployment.engines.run_config import DEFAULTS
from fedcd.deployment.engines.run_log import announced_error
from fedcd.deployment.engines.supervisor import supervised
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.settings import choose
from fedcd.study.version import VERSION

SERVER_APP = "strategies.server_app:app"
CLIENT_APP = "fedcd.deployment.client_app:app"

START_SECONDS = 120
"""A SuperLink starts in seconds, but takes far longer on a busy machine with no bytecode."""
_STATUS_SECONDS = 2
"""How often a silent run is asked for its status."""
_LAST_LINES = 30
"""So much of the log is shown for a run that failed without saying why."""


def write_app(
    folder: Path,
    server_app: str = SERVER_APP,
    client_app: str = CLIENT_APP,
    config: Mapping[str, Any] = DEFAULTS,
) -> Path:
    """Make `folder` a Flower app whose components are the installed ones."""
    components = {"serverapp": server_app, "clientapp": client_app}
    project = {
        "project": {"name": "fedcd", "version": VERSION, "description": "", "license": "MIT"},
        "tool": {
            "flwr": {"app": {"publisher": "fedcd", "components": components, "config": config}}
        },
    }
    folder.mkdir()
    (folder / "pyproject.toml").write_text(tomli_w.dumps(project), "utf-8")
    return folder


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def wait_for_port(port: int, process: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_listening(port):
        if process.poll() is not None or time.monotonic() > deadline:
            raise FedcdError(f"A server did not start:\n{log.read_text(errors='replace')[-2000:]}")
        time.sleep(0.1)


def flower_config(connection: Mapping[str, Any]) -> str:
    """The text of a Flower config.toml with this one connection."""
    return tomli_w.dumps({"superlink": {"default": "fedcd", "fedcd": connection}})


def parse_overrides(texts: list[str] | None, keys: Collection[str]) -> dict[str, Any]:
    """The values of `--run-config`, in Flower's syntax. A mistyped key gets a suggestion."""
    if not texts:
        return {}
    from flwr.common.config import parse_config_args

    try:
        given = parse_config_args(texts)
    except (click.ClickException, ValueError, OSError) as error:
        raise InputError(f"--run-config: {error}") from None
    if not given and any(text.strip() and not text.endswith(".toml") for text in texts):
        raise InputError("""--run-config takes key=value pairs, such as 'mixture="GW" seed=1'.""")
    return {choose("run-config key", key, keys): value for key, value in given.items()}


class Control:
    """Runs apps on one SuperLink, and waits at most `patience` for any sign of life from it."""

    def __init__(
        self, home: Path, connection: Mapping[str, Any], patience: float = START_SECONDS
    ) -> None:
        self._home, self._environment, self._patience = home, quiet_environment(home), patience
        folder = Path(self._environment["FLWR_HOME"])
        folder.mkdir(exist_ok=True)
        (folder / "config.toml").write_text(flower_config(connection), "utf-8")
        authority = connection.get("root-certificates")
        self._api = ControlApi(connection["address"], authority and Path(authority), patience)

    def run(
        self,
        app: Path,
        run_config: Mapping[str, Any],
        on_line: Callable[[str], None],
        options: Sequence[str] = (),
    ) -> None:
        """Run an app and pass on its log. Raise unless it completed, and never leave it running."""
        with ThreadPoolExecutor(1) as pool:  # Ctrl-C must not lose the id of a run that starts.
            started = pool.submit(self._submit, app, run_config, options)
            try:
                self._follow(started.result(), on_line)
            except BaseException:
                with contextlib.suppress(FedcdError):
                    self._api.stop(started.result())
                raise

    def _submit(self, app: Path, run_config: Mapping[str, Any], options: Sequence[str]) -> int:
        overrides = self._home / "run-config.toml"  # A file, as the flag cannot quote every text.
        overrides.write_text(tomli_w.dumps(run_config), "utf-8")
        command = [program("flwr"), "run", str(app), "--run-config", str(overrides), *options]
        try:
            done = subprocess.run(
                [*command, "--format", "json"],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=START_SECONDS,
                start_new_session=True,
            )
            answer = dict(json.loads(done.stdout, strict=False))
        except subprocess.TimeoutExpired:
            answer = {"error-message": f"no answer in {START_SECONDS} seconds"}
        except ValueError:
            answer = {"error-message": done.stdout + done.stderr}
        if not answer.get("success"):
            raise FedcdError(f"`flwr run` failed: {answer.get('error-message')}")
        return int(answer["run-id"])

    def _follow(self, run_id: int, on_line: Callable[[str], None]) -> None:
        lines: list[str] = []
        deadline = time.monotonic() + max(self._patience, START_SECONDS)
        while True:
            # A stream that ends may merely have broken. The next one starts from the beginning.
            seen = 0
            for line in self._log(run_id):
                if line is None:
                    if self._api.status(run_id).stage != "running" and time.monotonic() > deadline:
                        break
                elif (seen := seen + 1) > len(lines):
                    lines.append(line)
                    on_line(line)
            status = self._api.status(run_id)
            if status.stage == "finished":
                break
            if status.stage != "running" and time.monotonic() > deadline:
                raise FedcdError("The SuperLink did not start the run. Its own log may say why.")
            time.sleep(_STATUS_SECONDS)
        if status.ending != "completed":
            ending = [f"The run ended as {status.ending}. {status.details}", *lines[-_LAST_LINES:]]
            raise announced_error(lines) or FedcdError("\n".join(ending))

    def _log(self, run_id: int) -> Iterator[str | None]:
        """The lines of a run's log as they come, and None for every while that it is silent."""
        pieces: queue.SimpleQueue[str | None] = queue.SimpleQueue()

        def read() -> None:
            try:
                with contextlib.suppress(FedcdError, ValueError):
                    for piece in self._api.log(run_id):
                        pieces.put(piece)
            finally:
                pieces.put(None)

        threading.Thread(target=read, daemon=True).start()
        unfinished = ""
        while True:
            try:
                if (piece := pieces.get(timeout=_STATUS_SECONDS)) is None:
                    return
                *whole, unfinished = (unfinished + piece).split("\n")
                yield from whole
            except queue.Empty:
                yield None


@contextlib.contextmanager
def simulation_link(
    home: Path, cwd: Path, variables: Mapping[str, str] | None = None
) -> Iterator[Control]:
    """A SuperLink on loopback that runs apps on Ray. `variables` are added to its environment."""
    if find_spec("ray") is None:
        raise FedcdError(
            "A simulation needs Ray, which is not installed, and has no release for some systems. "
            "The local engine gives the same graph."
        )
    port, log = free_port(), home / "superlink.log"
    command = [program("flower-superlink"), "--insecure", "--simulation"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = {**quiet_environment(home), **(variables or {})}
    with supervised(command, environment, log, cwd, scratch=home) as process:
        wait_for_port(port, process, log)
        yield Control(home, {"address": f"127.0.0.1:{port}", "insecure": True})


def federation_options(nodes: int, backend: Mapping[str, Any] | None = None) -> list[str]:
    """The flags of `flwr run` for a simulation with one core a node, unless `backend` differs."""
    values = {"num-supernodes": nodes, "client-resources-num-cpus": 1, **(backend or {})}
    return ["--federation-config", " ".join(f"{k}={json.dumps(v)}" for k, v in values.items())]
