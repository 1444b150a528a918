"""The one launcher of Flower: start a private SuperLink, run an app on it, and learn its status."""

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import click
import tomli_w

from fedcd.core.errors import FedcdError, InputError
from fedcd.core.settings import choose
from fedcd.core.version import VERSION
from fedcd.engines.environment import program, quiet_environment
from fedcd.engines.run_config import DEFAULTS
from fedcd.engines.run_log import announced_error
from fedcd.engines.supervisor import supervised

SERVER_APP = "strategies.server_app:app"
CLIENT_APP = "fedcd.client_app:app"

_START_SECONDS = 120
"""A SuperLink starts in seconds, but takes far longer on a busy machine with no bytecode."""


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
    deadline = time.monotonic() + _START_SECONDS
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
    """Flower's command line, pointed at one SuperLink."""

    def __init__(self, home: Path, connection: Mapping[str, Any]) -> None:
        self._home, self._environment = home, quiet_environment(home)
        folder = Path(self._environment["FLWR_HOME"])
        folder.mkdir(exist_ok=True)
        (folder / "config.toml").write_text(flower_config(connection), "utf-8")

    def ask(self, *arguments: str) -> dict[str, Any]:
        """Run a `flwr` command that answers in JSON."""
        done = subprocess.run(
            [program("flwr"), *arguments, "--format", "json"],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        try:
            answer = dict(json.loads(done.stdout, strict=False))
        except ValueError:
            answer = {"error-message": done.stdout + done.stderr}
        if not answer.get("success"):
            raise FedcdError(f"`flwr {arguments[0]}` failed: {answer.get('error-message')}")
        return answer

    def submit(self, app: Path, run_config: Mapping[str, Any], options: Sequence[str] = ()) -> str:
        """Start a run and return its id."""
        overrides = self._home / "run-config.toml"  # A file, as the flag cannot quote every text.
        overrides.write_text(tomli_w.dumps(run_config), "utf-8")
        return str(self.ask("run", str(app), "--run-config", str(overrides), *options)["run-id"])

    def follow(self, run_id: str, on_line: Callable[[str], None]) -> None:
        """Pass on a run's log until it ends, and raise unless it completed."""
        lines: list[str] = []
        while True:
            with contextlib.closing(self._log(run_id)) as log:
                for line in islice(log, len(lines), None):
                    lines.append(line)
                    on_line(line)
            # `flwr` exits with 0 whatever became of the run, even if the stream merely broke.
            run = self.ask("ls", "--run-id", run_id)["runs"][0]
            if run["status"].startswith("finished"):
                break
        if run["status"] != "finished:completed":
            ending = [f"The run ended as {run['status']}. {run['status-details']}", *lines[-30:]]
            raise announced_error(lines) or FedcdError("\n".join(ending))

    def _log(self, run_id: str) -> Generator[str, None, None]:
        with subprocess.Popen(
            [program("flwr"), "log", run_id, "--stream"],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
        ) as stream:
            try:
                for line in stream.stdout or ():
                    yield line.rstrip("\n")
            finally:
                stream.kill()


@contextlib.contextmanager
def simulation_link(
    home: Path, cwd: Path, variables: Mapping[str, str] | None = None
) -> Iterator[Control]:
    """A SuperLink on loopback that runs apps on Ray. `variables` are added to its environment."""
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
