"""What the coordinator does with a running SuperLink: register sites and submit studies."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from filelock import FileLock

from fedcd.deployment import templates
from fedcd.deployment.engines.environment import private_home
from fedcd.deployment.engines.flower import START_SECONDS, Control, is_listening, write_app
from fedcd.deployment.engines.flower_internals import ControlApi
from fedcd.deployment.engines.jobs import JOBS, job_of
from fedcd.deployment.engines.run_config import RosterFile, RunConfig
from fedcd.deployment.kit import Kit
from fedcd.discovery.site_variable import declare_site_variable
from fedcd.federation import checkpoint
from fedcd.site.peers import key_fingerprint, key_text, parse_public_key
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.paths import user_path, write_atomically
from fedcd.study.settings import choose, flag_name
from fedcd.study.study_file import load_study
from fedcd.study.text import at_sites, listing
from fedcd.study.toml_files import load_toml

CHECKPOINT = "checkpoint"
"""The checkpoint's folder, within that of the result."""
_STOP_SECONDS = 30
"""A ServerApp learns that it is stopped at its next call, at the latest with its heartbeat."""


def _registered(kit: Kit) -> dict[str, int]:
    return dict(load_toml(RosterFile, kit.roster, 1).nodes) if kit.roster.exists() else {}


def _stored_keys(kit: Kit) -> dict[str, EllipticCurvePublicKey]:
    files = {site: path for site in kit.sites if (path := kit.public_key(site)).exists()}
    return {site: _read_key(path) for site, path in files.items()}


def _read_key(path: Path) -> EllipticCurvePublicKey:
    if not path.is_file() or (key := parse_public_key(path.read_bytes())) is None:
        raise InputError(f"{path} is not a node's public key. Name the site's node.pub.")
    return key


@contextlib.contextmanager
def _roster(kit: Kit) -> Iterator[tuple[ControlApi, dict[str, int]]]:
    """Each site's node id, to be changed. The SuperLink is first told of the keys that it lacks.

    It keeps its state in memory, which is several times faster, and so forgets them when it stops.
    """
    if not is_listening(kit.link_port):
        start = kit.coordinator / "start-superlink.sh"
        raise FedcdError(
            f"No SuperLink is running on this machine. Start it with {start}, and give it a few "
            "seconds."
        )
    link = ControlApi(kit.connection["address"], kit.coordinator / "ca.crt", START_SECONDS)
    with FileLock(kit.roster.with_suffix(".lock")):
        nodes, known = _registered(kit), link.node_ids()
        try:
            for site, key in _stored_keys(kit).items():
                if nodes.get(site) not in known:
                    nodes[site] = link.register(key)
            yield link, nodes
        finally:
            # A node id can pass the range of a TOML integer.
            listed = {"format_version": 1, "nodes": {name: str(n) for name, n in nodes.items()}}
            write_atomically({kit.roster: tomli_w.dumps(listed).encode()})


def restore(kit: Kit) -> list[str]:
    """Wait for a SuperLink that is starting, and register every stored key with it."""
    deadline = time.monotonic() + START_SECONDS
    while not is_listening(kit.link_port) and time.monotonic() < deadline:
        time.sleep(0.1)
    with _roster(kit) as (_, nodes):
        if not (kit.coordinator / "peers.toml").exists():
            _write_peers(kit)
        return list(nodes)


def remove(kit: Kit, site: str) -> bool:
    """Revoke a site's key, and go on without it. Say whether peers.toml is complete."""
    site = choose("site", site, kit.sites)
    if len(kit.sites) == 1:
        raise InputError(f"{site} is the kit's only site. Add another one first.")
    with _roster(kit) as (link, nodes):
        if site in nodes:
            link.unregister(nodes.pop(site))
        kit.public_key(site).unlink(missing_ok=True)
        smaller = kit.with_sites([name for name in kit.sites if name != site])
    return _write_peers(smaller)


def register(kit: Kit, site: str, public_key: Path, replace: bool = False) -> bool:
    """Let the node that holds this key connect as `site`. Say whether peers.toml is complete."""
    site, key = choose("site", site, kit.sites), _read_key(public_key)
    if site in _registered(kit) and not replace:
        raise InputError(f"{site} is already registered. Pass --replace to revoke its old key.")
    keys = _stored_keys(kit)
    if owners := [name for name, stored in keys.items() if stored == key]:
        raise InputError(f"{public_key} is already the key of {owners[0]}. Ask for a new one.")
    with _roster(kit) as (link, nodes):
        old, nodes[site] = nodes.get(site), link.register(key)
        kit.public_key(site).parent.mkdir(exist_ok=True)
        write_atomically({kit.public_key(site): f"{key_text(key)}\n".encode()})
        if old is not None:
            link.unregister(old)
    return _write_peers(kit)


def _write_peers(kit: Kit) -> bool:
    if len(keys := _stored_keys(kit)) < len(kit.sites):
        return False
    peers = templates.peers_file({name: key_fingerprint(stored) for name, stored in keys.items()})
    folders = [kit.coordinator, *filter(Path.is_dir, map(kit.site, kit.sites))]
    write_atomically({folder / "peers.toml": peers.encode() for folder in folders})
    return True


def submit(
    kit: Kit, run_config: Mapping[str, Any], out: Path, resume: bool, on_line: Callable[[str], None]
) -> None:
    """Run a study at every site of the kit. The ServerApp writes the result into `out`."""
    if waiting := [site for site in kit.sites if site not in _registered(kit)]:
        raise InputError(f"{at_sites(waiting)}: not registered yet. Use `fedcd register`.")
    config = _with_paths(kit, run_config)
    config |= {"out": str(out.absolute()), "sites": str(kit.roster), "checkpoint": ""}
    RunConfig.parse(config).masks(len(kit.sites), simulated=False)
    prepare_checkpoint(out, resume, bool(config.get("overwrite")))
    config["checkpoint"] = str(out.absolute() / CHECKPOINT)
    patience = RunConfig.parse(config).patience
    with _roster(kit):
        pass
    with private_home() as home:
        try:
            Control(home, kit.connection, patience).run(write_app(home / "app"), config, on_line)
        except (KeyboardInterrupt, SystemExit):
            _wait_for_release(out / CHECKPOINT)
            raise


def _with_paths(kit: Kit, run_config: Mapping[str, Any]) -> dict[str, Any]:
    config = dict(run_config)
    if study := config.get("study") or (kit.study.exists() and kit.study):
        config["study"] = str(user_path(study).absolute())
    if config.get("graph"):
        config["graph"] = str(user_path(config["graph"]).absolute())
    return config


def check_same_run(kit: Kit, run_config: Mapping[str, Any], out: Path) -> None:
    """Refuse to pass the result in `out` for that of another study, or of other settings."""
    asked = RunConfig.parse(_with_paths(kit, run_config))
    kind, settings = job_of(asked.settings).result, asked.settings.model_dump(mode="json")
    changed = ["the job"]
    if (out / kind.file_name).exists():
        stored = kind.load(out)
        if not settings.get("site_effects"):  # The result has the strategy's choice in its place.
            settings.pop("site_effects", None)
        changed = [flag_name(k) for k, value in settings.items() if value != stored.settings.get(k)]
        if declare_site_variable(load_study(stored.study)) != declare_site_variable(asked.study):
            changed.append("the study")
    if changed:
        raise InputError(
            f"{out} holds the finished result of another run, which differs in {listing(changed)}. "
            "For a new run, leave out --resume and choose another --out."
        )


def _wait_for_release(folder: Path) -> None:
    """Wait for a stopped run to let go of its checkpoint, so that a resume can follow at once."""
    if folder.is_dir():
        with contextlib.suppress(OSError), FileLock(folder / "lock", _STOP_SECONDS):
            pass


def is_finished(out: Path, since: float = 0) -> bool:
    """Whether `out` holds a result that is later than `since`, and than any checkpoint there."""
    with contextlib.suppress(OSError):
        since = max(since, (out / CHECKPOINT / checkpoint.MANIFEST).stat().st_mtime)
    results = (out / job.result.file_name for job in JOBS.values())
    return any(path.exists() and path.stat().st_mtime >= since for path in results)


def has_checkpoint(out: Path) -> bool:
    return (out / CHECKPOINT / checkpoint.MANIFEST).exists()


def prepare_checkpoint(out: Path, resume: bool, overwrite: bool) -> None:
    """Refuse to resume from nothing, and to discard finished rounds unasked."""
    exists = has_checkpoint(out)
    if resume and not exists:
        raise InputError(f"There is no checkpoint in {out}. Leave out --resume.")
    if exists and not resume:
        if not overwrite:
            raise InputError(
                f"{out} holds an unfinished run. `fedcd submit --resume` goes on with it, and "
                "--overwrite starts again."
            )
        checkpoint.discard(out / CHECKPOINT)
