"""A whole federation on loopback, made from a real kit and started by the kit's own scripts."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from fedcd.core.validation import read_toml
from fedcd.deployment.coordinator import register
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.kit import write_kit
from fedcd.engines.environment import private_home, quiet_environment
from fedcd.engines.flower import free_port, wait_for_port
from fedcd.engines.supervisor import supervised
from fedcd.rounds.session import Progress

SUPERLINK, PROXY = "(superlink)", "(proxy)"


def has_nginx() -> bool:
    return bool(shutil.which("nginx", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin"))


class Rehearsal:
    def __init__(self, home: Path, files: Mapping[str, Path], shared: Mapping[str, Any]) -> None:
        """`shared` holds tables of a site file that replace the template's at every site."""
        self.home, self.port = home, free_port()
        self.kit, _ = write_kit(home / "kit", "127.0.0.1", list(files), self.port, free_port())
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._running: dict[str, contextlib.ExitStack] = {}
        for name, file in files.items():
            path = self.kit.site(name) / "site.toml"
            own = {"data": str(file.absolute()), **shared}
            path.write_text(tomli_w.dumps(read_toml(path) | own), "utf-8")
            make_node_key(path.parent)

    def log(self, name: str) -> Path:
        return self.home / f"{name}.log"

    def start(self, name: str, script: Path, *arguments: str) -> None:
        self._running[name] = contextlib.ExitStack()
        command = ["sh", str(script), *arguments]
        self.processes[name] = self._running[name].enter_context(
            supervised(command, quiet_environment(self.home), self.log(name), scratch=self.home)
        )

    def start_superlink(self) -> None:
        self.start(SUPERLINK, self.kit.coordinator / "start-superlink.sh")
        wait_for_port(self.kit.link_port, self.processes[SUPERLINK], self.log(SUPERLINK))

    def start_proxy(self) -> None:
        self.start(PROXY, self.kit.coordinator / "start-proxy.sh")
        wait_for_port(self.port, self.processes[PROXY], self.log(PROXY))

    def node_options(self) -> list[str]:
        """Each node on one machine needs its own port, and without a proxy another address."""
        direct = [] if PROXY in self._running else ["--superlink", self.kit.connection["address"]]
        return ["--port", str(free_port()), *direct]

    def start_node(self, site: str) -> None:
        self.start(site, self.kit.site(site) / "start-node.sh", *self.node_options())

    def kill(self, name: str) -> None:
        self._running.pop(name).close()

    def close(self) -> None:
        for name in list(self._running):
            self.kill(name)


@contextlib.contextmanager
def rehearsal(
    files: Mapping[str, Path], shared: Mapping[str, Any], progress: Progress
) -> Iterator[Rehearsal]:
    with private_home() as home, contextlib.closing(Rehearsal(home, files, shared)) as stage:
        progress("Starting the SuperLink, with TLS and node authentication")
        stage.start_superlink()
        if has_nginx():
            progress("Starting the proxy")
            stage.start_proxy()
        else:
            progress("Note: nginx is not installed, so the nodes go straight to the SuperLink.")
        for site in files:
            progress(f"Registering and starting the node of {site}")
            register(stage.kit, site, stage.kit.site(site) / "node.pub")
            stage.start_node(site)
        yield stage
