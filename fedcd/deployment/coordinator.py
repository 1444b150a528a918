"""What the coordinator does with a running SuperLink: register sites and submit studies."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from fedcd.core.errors import FedcdError, InputError
from fedcd.core.files import write_atomically
from fedcd.core.settings import choose
from fedcd.core.text import at_sites
from fedcd.core.validation import load_toml
from fedcd.deployment.kit import Kit
from fedcd.engines.environment import private_home
from fedcd.engines.flower import Control, is_listening, write_app
from fedcd.engines.run_config import RosterFile, RunConfig
from fedcd.rounds import checkpoint

CHECKPOINT = "checkpoint"
"""The checkpoint's folder, within that of the result."""


def _registered(kit: Kit) -> dict[str, int]:
    return dict(load_toml(RosterFile, kit.roster, 1).nodes) if kit.roster.exists() else {}


@contextlib.contextmanager
def _control(kit: Kit) -> Iterator[tuple[Control, Path]]:
    if not is_listening(kit.link_port):
        start = kit.coordinator / "start-superlink.sh"
        raise FedcdError(f"No SuperLink is running on this machine. Start it with {start}.")
    with private_home() as home:
        yield Control(home, kit.connection), home


def register(kit: Kit, site: str, public_key: Path, replace: bool = False) -> None:
    """Let the node that holds this key connect as `site`."""
    site, nodes = choose("site", site, kit.sites), _registered(kit)
    if not public_key.is_file() or not public_key.read_bytes().startswith(b"ecdsa-sha2-nistp384 "):
        raise InputError(f"{public_key} is not a node's public key. Name the site's node.pub.")
    if site in nodes and not replace:
        raise InputError(f"{site} is already registered. Pass --replace to revoke its old key.")
    with _control(kit) as (control, _):
        old, nodes[site] = (
            nodes.get(site),
            int(control.ask("supernode", "register", str(public_key.absolute()))["node-id"]),
        )
        # A node id can pass the range of a TOML integer.
        listed = {"format_version": 1, "nodes": {name: str(node) for name, node in nodes.items()}}
        write_atomically({kit.roster: tomli_w.dumps(listed).encode()})
        if old is not None:
            control.ask("supernode", "unregister", str(old))


def submit(
    kit: Kit, run_config: Mapping[str, Any], out: Path, resume: bool, on_line: Callable[[str], None]
) -> None:
    """Run a study at every site of the kit. The ServerApp writes the result into `out`."""
    if waiting := [site for site in kit.sites if site not in _registered(kit)]:
        raise InputError(f"{at_sites(waiting)}: not registered yet. Use `fedcd register`.")
    config = {**run_config, "out": str(out.absolute()), "sites": str(kit.roster), "checkpoint": ""}
    if config.get("study"):
        config["study"] = str(Path(config["study"]).absolute())
    RunConfig.parse(config).masks(len(kit.sites), simulated=False)
    prepare_checkpoint(out, resume, bool(config.get("overwrite")))
    config["checkpoint"] = str(out.absolute() / CHECKPOINT)
    RunConfig.parse(config)
    with _control(kit) as (control, home):
        run_id = control.submit(write_app(home / "app"), config)
        try:
            control.follow(run_id, on_line)
        except (KeyboardInterrupt, SystemExit):
            with contextlib.suppress(FedcdError):
                control.ask("stop", run_id)
            raise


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
