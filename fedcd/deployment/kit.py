"""A federation kit: a folder for the coordinator, and one to send to each site."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import tomli_w
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import BaseModel, ConfigDict

from fedcd.deployment import templates
from fedcd.deployment.credentials import fingerprint, make_certificates
from fedcd.deployment.engines.flower import flower_config
from fedcd.deployment.engines.flower_internals import is_loopback
from fedcd.study.errors import InputError
from fedcd.study.paths import write_atomically
from fedcd.study.study_file import Study, load_study
from fedcd.study.toml_files import load_toml, read_toml

KIT_FORMAT = 1


class _Federation(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    link_port: int
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Kit:
    folder: Path
    link_port: int
    sites: tuple[str, ...]

    @classmethod
    def open(cls, folder: Path) -> Self:
        federation = load_toml(_Federation, folder / "coordinator" / "federation.toml", KIT_FORMAT)
        return cls(folder.absolute(), federation.link_port, federation.sites)

    def with_sites(self, sites: Sequence[str]) -> Self:
        """Store another list of sites."""
        federation = _Federation(link_port=self.link_port, sites=tuple(sites))
        text = tomli_w.dumps(federation.model_dump())
        write_atomically({self.coordinator / "federation.toml": text.encode()})
        return replace(self, sites=federation.sites)

    @property
    def coordinator(self) -> Path:
        return self.folder / "coordinator"

    @property
    def roster(self) -> Path:
        return self.coordinator / "roster.toml"

    @property
    def study(self) -> Path:
        return self.coordinator / "study.toml"

    def public_key(self, site: str) -> Path:
        return self.coordinator / "keys" / f"{site}.pub"

    def site(self, name: str) -> Path:
        return self.folder / "sites" / name

    @property
    def connection(self) -> dict[str, Any]:
        authority = str(self.coordinator / "ca.crt")
        return {"address": f"127.0.0.1:{self.link_port}", "root-certificates": authority}


def _check_names(sites: Sequence[str]) -> None:
    for name in sites:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
            raise InputError(
                f"The site name {name!r} must be of letters, digits, `.`, `_` and `-`."
            )
    if len({name.lower() for name in sites}) < len(sites):
        raise InputError("A site is named twice. Give each its own name.")


def _check(folder: Path, host: str, sites: Sequence[str], ports: Sequence[int]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and may hold a federation's keys. Name a new folder.")
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?", host):
        raise InputError(f"{host!r} is no host name or IPv4 address. Give it without a port.")
    _check_names(sites)
    if len(set(ports)) < len(ports) or not all(0 < port < 65536 for port in ports):
        raise InputError("--port and --link-port must be two different ports from 1 to 65535.")


def _site_files(
    name: str, address: str, authority: str, study_text: str | bytes, study: Study
) -> dict[str, str | bytes]:
    return {
        "ca.crt": authority,
        "study.toml": study_text,
        "site.toml": templates.site_file(name, address, study.file_options(name)),
        "start-flower-node.sh": templates.start_flower_node(address),
        "fedcd-node.service": templates.NODE_SERVICE,
        "fedcd-node.xml": templates.NODE_TASK.encode("utf-16"),
    }


def _write(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        path.chmod({".sh": 0o755, ".key": 0o600}.get(path.suffix, 0o644))


def add_site(kit: Kit, name: str) -> Path:
    """Write the folder of one more site. It takes the coordinator's address from another's."""
    _check_names([*kit.sites, name])
    site_files = map(read_toml, sorted(kit.folder.glob("sites/*/site.toml")))
    if not (address := next(filter(None, (file.get("superlink") for file in site_files)), None)):
        raise InputError(
            f"No site file in {kit.folder / 'sites'} gives this machine's address. Put one of "
            'them back, with the line superlink = "HOST:PORT".'
        )
    study = load_study(kit.study if kit.study.exists() else None)
    study_text = kit.study.read_bytes() if kit.study.exists() else templates.EMPTY_STUDY
    authority = (kit.coordinator / "ca.crt").read_text()
    _write(kit.site(name), _site_files(name, address, authority, study_text, study))
    kit.with_sites([*kit.sites, name])
    return kit.site(name)


def write_kit(
    folder: Path,
    host: str,
    sites: Sequence[str],
    port: int,
    link_port: int,
    study_file: Path | None = None,
) -> tuple[Kit, str]:
    """Write a kit whole or not at all. Return it, and its authority's fingerprint."""
    _check(folder, host, sites, (port, link_port))
    study = load_study(study_file)
    kit = Kit(folder.absolute(), link_port, tuple(sites))
    authority, certificate, key = make_certificates(host)
    trusted = authority.public_bytes(Encoding.PEM).decode()
    listen = f"127.0.0.1:{port}" if is_loopback(host) else str(port)
    federation = _Federation(link_port=link_port, sites=kit.sites)
    files: dict[str, str | bytes] = {
        "coordinator/federation.toml": tomli_w.dumps(federation.model_dump()),
        "coordinator/ca.crt": trusted,
        "coordinator/server.crt": certificate.decode(),
        "coordinator/server.key": key.decode(),
        "coordinator/flower/config.toml": flower_config(kit.connection),
        "coordinator/nginx.conf": templates.nginx_conf(listen, link_port),
        "coordinator/start-superlink.sh": templates.start_superlink(link_port),
        "coordinator/start-proxy.sh": templates.START_PROXY,
        **{f"coordinator/{n}": t for n, t in templates.COORDINATOR_SERVICES.items()},
    }
    study_text = study_file.read_bytes() if study_file else templates.EMPTY_STUDY
    files["coordinator/study.toml"] = study_text
    for name in sites:
        site_files = _site_files(name, f"{host}:{port}", trusted, study_text, study)
        files |= {f"sites/{name}/{file}": content for file, content in site_files.items()}
    try:
        kit.folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f".{kit.folder.name}.", dir=kit.folder.parent))
        try:
            _write(draft, files)
            draft.replace(kit.folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Name another folder.") from None
    return kit, fingerprint(authority)
