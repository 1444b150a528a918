"""A whole federation on loopback, made from a real kit and started as its owners would."""

import contextlib
import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from fedcd.data.reading import read_table
from fedcd.data.splitting import split
from fedcd.deployment.coordinator import register
from fedcd.deployment.credentials import make_node_key
from fedcd.deployment.engines.environment import private_home, quiet_environment
from fedcd.deployment.engines.flower import free_port, wait_for_port
from fedcd.deployment.engines.kernels import prepare_site_kernels
from fedcd.deployment.engines.supervisor import supervised
from fedcd.deployment.kit import write_kit
from fedcd.discovery.site_variable import without_site_column
from fedcd.federation.session import Progress
from fedcd.site.config import SECRET_FILE, SITE_FORMAT, SiteConfig
from fedcd.site.gate import SIMULATED_SECRET
from fedcd.study.study_file import load_study
from fedcd.study.toml_files import read_toml, validated

SUPERLINK, PROXY = "(superlink)", "(proxy)"
NODES = ("fedcd", "flower")
_LAYOUT = ("columns", "header_row", "delimiter", "decimal", "encoding", "sheet")
"""The reading options that are true of a file, and not of the CSV files split from it."""


def has_nginx() -> bool:
    return bool(shutil.which("nginx", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin"))


def shared_tables(site_file: Path) -> dict[str, Any]:
    """The `[file]` and `[policy]` of a site file. The study of a rehearsal is always approved."""
    content = {"name": "any", "data": "any"} | read_toml(site_file)
    config = validated(SiteConfig, content, str(site_file), SITE_FORMAT)
    return config.model_dump(
        include={"file", "policy"}, exclude={"policy": {"studies"}}, exclude_none=True
    )


def split_file(
    file: Path,
    site_column: str,
    blank_site: str | None,
    study_file: Path | None,
    site_options: dict[str, Any],
    folder: Path,
) -> tuple[dict[str, Path], Path]:
    """Write a CSV file for each site, and the study as it applies to those files.

    `site_options` is a site file's `[file]`. It loses the keys that the splitting has used up.
    """
    study, files = load_study(study_file), {}
    reading = study.file_options(file.stem).model_copy(update=site_options)
    tables = split(read_table(file, reading), site_column, blank_site)
    for number, (site, table) in enumerate(tables.items()):
        files[site] = folder / f"{number}.csv"
        columns = ([c.name, *np.array(list(c.values), object)[c.index]] for c in table.columns)
        with files[site].open("w", newline="", encoding="utf-8") as written:
            csv.writer(written).writerows(zip(*columns, strict=True))

    content = without_site_column(study, site_column).model_dump(exclude_defaults=True)
    for options in (site_options, content.get("file", {}), *content.get("sites", {}).values()):
        for layout in _LAYOUT:
            options.pop(layout, None)
    (folder / "study.toml").write_text(tomli_w.dumps(content), "utf-8")
    return files, folder / "study.toml"


class Rehearsal:
    def __init__(
        self, home: Path, files: Mapping[str, Path], shared: Mapping[str, Any], study: Path | None
    ) -> None:
        """`shared` holds tables of a site file, whose keys replace the kit's at every site."""
        self.home, self.port = home, free_port()
        self.kit, _ = write_kit(
            home / "kit", "127.0.0.1", list(files), self.port, free_port(), study
        )
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._running: dict[str, contextlib.ExitStack] = {}
        for name, file in files.items():
            path = self.kit.site(name) / "site.toml"
            site_file = read_toml(path) | {"data": str(file.absolute())}
            site_file |= {table: site_file[table] | keys for table, keys in shared.items()}
            path.write_text(tomli_w.dumps(site_file), "utf-8")
            SiteConfig.load(path)
            make_node_key(path.parent)
            # So the noise, and with it the graph, is that of a trial with --policy.
            (path.parent / SECRET_FILE).write_bytes(SIMULATED_SECRET)

    def log(self, name: str) -> Path:
        return self.home / f"{name}.log"

    def start(self, name: str, command: Sequence[str | Path], **variables: str) -> None:
        self._running[name] = contextlib.ExitStack()
        environment = quiet_environment(self.home) | variables
        self.processes[name] = self._running[name].enter_context(
            supervised(list(map(str, command)), environment, self.log(name), scratch=self.home)
        )

    def start_superlink(self) -> None:
        self.start(SUPERLINK, ["sh", self.kit.coordinator / "start-superlink.sh"])
        wait_for_port(self.kit.link_port, self.processes[SUPERLINK], self.log(SUPERLINK))

    def start_proxy(self) -> None:
        self.start(PROXY, ["sh", self.kit.coordinator / "start-proxy.sh"])
        wait_for_port(self.port, self.processes[PROXY], self.log(PROXY))

    def start_node(self, site: str, node: str = "fedcd", **variables: str) -> None:
        folder = self.kit.site(site)
        direct = [] if PROXY in self._running else ["--superlink", self.kit.connection["address"]]
        command: list[str | Path] = [sys.executable, "-m", "fedcd", "node", folder]
        if node == "flower":  # Each of these needs a port of its own.
            command = ["sh", folder / "start-flower-node.sh", "--port", str(free_port())]
        self.start(site, [*command, *direct], **variables)

    def kill(self, name: str) -> None:
        self._running.pop(name).close()

    def close(self) -> None:
        for name in list(self._running):
            self.kill(name)


@contextlib.contextmanager
def rehearsal(
    files: Mapping[str, Path],
    shared: Mapping[str, Any],
    progress: Progress,
    study: Path | None = None,
    node: str = "fedcd",
) -> Iterator[Rehearsal]:
    with private_home() as home, contextlib.closing(Rehearsal(home, files, shared, study)) as stage:
        progress("Starting the SuperLink, with TLS and node authentication")
        stage.start_superlink()
        if has_nginx():
            progress("Starting the proxy")
            stage.start_proxy()
        else:
            progress("Note: nginx is not installed, so the nodes go straight to the SuperLink.")
        prepare_site_kernels()  # Once here, and not in every node at the same time.
        for site in files:
            register(stage.kit, site, stage.kit.site(site) / "node.pub")
        for site in files:
            progress(f"Starting the node of {site}")
            stage.start_node(site, node)
        yield stage
