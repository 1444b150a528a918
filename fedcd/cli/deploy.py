"""The commands of a deployment: `kit`, `keygen`, `register`, `submit` and `rehearse`."""

import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fedcd.cli.learn import site_names
from fedcd.cli.options import Out, with_flags
from fedcd.cli.running import say
from fedcd.deployment.engines.run_log import show
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.paths import user_path
from fedcd.study.settings import JOB_SETTINGS, choose, flag_name

KitFolder = Annotated[Path, Argument(metavar="KIT", help="The folder that `fedcd kit` wrote.")]
StudyFile = Annotated[Path | None, Option(help="A study file.")]
Overrides = Annotated[
    list[str] | None, Option(help="""Keys of a run config, such as 'patience=60 masking="off"'.""")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result or checkpoint.")]

_HOW_TO_RESUME = "The finished rounds are saved. Add --resume to the command to go on."


def kit(
    folder: Annotated[Path, Argument(help="A new folder.")],
    host: Annotated[
        str, Option(help="The name or IPv4 address by which sites reach this machine.")
    ],
    site: Annotated[list[str], Option(help="A site's name. Give it once for each.")],
    port: Annotated[int, Option(help="The port that the sites connect to.")] = 9443,
    link_port: Annotated[int, Option(help="The SuperLink's own port, on loopback.")] = 9093,
    study: Annotated[Path | None, Option(help="A study file, for every site to read.")] = None,
) -> None:
    """Write a federation kit: certificates, the study, configuration and service files."""
    from fedcd.deployment.kit import write_kit

    _, fingerprint = write_kit(folder, host, site, port, link_port, study)
    print(
        f"Wrote {folder}. Next:\n"
        f"  1. Run {folder}/coordinator/start-superlink.sh and start-proxy.sh.\n"
        f"  2. Send each site its own folder from {folder}/sites, and tell it by another route\n"
        f"     that the SHA-256 fingerprint of ca.crt is\n     {fingerprint}\n"
        f"  3. When a site sends its node.pub: fedcd register {folder} SITE node.pub"
    )


def keygen(
    folder: Annotated[Path, Argument(help="The site's folder from the kit.")] = Path(),
) -> None:
    """Make a site's key, at the site."""
    from fedcd.deployment.credentials import make_node_key
    from fedcd.site.peers import key_fingerprint, load_private_key

    public = make_node_key(folder)
    fingerprint = key_fingerprint(load_private_key(folder / "node.key").public_key())
    print(
        f"Send {public} to the coordinator. Keep node.key here.\n"
        f"Tell the other sites, by another route, that its fingerprint is {fingerprint}"
    )


def register(
    folder: KitFolder,
    site: Annotated[str | None, Argument(help="The site's name in the kit.")] = None,
    public_key: Annotated[Path | None, Argument(help="The node.pub that the site sent.")] = None,
    replace: Annotated[bool, Option("--replace", help="Revoke the site's earlier key.")] = False,
    restore: Annotated[
        bool, Option("--restore", help="Only tell a restarted SuperLink of the stored keys.")
    ] = False,
    add: Annotated[bool, Option("--add", help="Write the folder of a new site.")] = False,
    remove: Annotated[bool, Option("--remove", help="Go on without this site.")] = False,
) -> None:
    """Let a site's node connect to the running SuperLink."""
    from fedcd.deployment import coordinator
    from fedcd.deployment.kit import Kit, add_site

    opened, complete = Kit.open(folder), False
    if restore + add + remove + (public_key is not None) != 1 or restore != (site is None):
        raise InputError(
            "Name a site and its node.pub, --add or --remove. Or pass --restore alone."
        )
    if site is None:
        print(f"Registered: {', '.join(coordinator.restore(opened)) or 'no site yet'}.")
    elif public_key:
        complete = coordinator.register(opened, site, public_key, replace)
        print(f"Registered {site}. It can start its node now.")
    elif add:
        print(f"Send {add_site(opened, site)} to {site}, and register the node.pub that it sends.")
    else:
        complete = coordinator.remove(opened, site)
        print(f"Removed {site}. A run that it took part in must start again, with --overwrite.")
    if complete:
        peers = opened.coordinator / "peers.toml"
        print(f"Now send {peers} to every site, to confirm with the others and put in its folder.")


def _config(run_config: list[str] | None, **flags: Any) -> dict[str, Any]:
    from fedcd.deployment.engines.flower import parse_overrides
    from fedcd.deployment.engines.run_config import DEFAULTS

    keys = [key for key in DEFAULTS if key not in ("out", "sites", "checkpoint")]
    given = {
        flag_name(k): str(v) if isinstance(v, Path) else v
        for k, v in flags.items()
        if v is not None
    }
    return {**parse_overrides(run_config, keys), **given}


@with_flags(*JOB_SETTINGS, unset=True)
def submit(
    folder: KitFolder,
    out: Out,
    study: StudyFile = None,
    run_config: Overrides = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last finished round.")] = False,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Run a study at every site of a federation, from the SuperLink's machine."""
    from fedcd.deployment import coordinator
    from fedcd.deployment.kit import Kit
    from fedcd.federation.checkpoint import discard

    config = _config(run_config, study=study, **settings)
    began, saved_in = time.time(), f"The run is finished, and its result is in {out}."
    if resume and coordinator.is_finished(out):
        coordinator.check_same_run(Kit.open(folder), config, out)
        print(saved_in)
        return
    try:
        coordinator.submit(Kit.open(folder), config | {"overwrite": overwrite}, out, resume, show)
    except FedcdError as error:
        if coordinator.is_finished(out, began):
            discard(out / coordinator.CHECKPOINT)
            print(f"{error}\n{saved_in}")
            return
        if isinstance(error, InputError) or not coordinator.has_checkpoint(out):
            raise
        raise FedcdError(f"{error}\n{_HOW_TO_RESUME}") from None
    except (KeyboardInterrupt, SystemExit):
        if coordinator.is_finished(out, began):
            say(saved_in)
        else:
            saved = coordinator.has_checkpoint(out)
            say(f"Stopped. {_HOW_TO_RESUME if saved else 'No round was finished: run it again.'}")
        raise


@with_flags(*JOB_SETTINGS, unset=True)
def rehearse(
    files: Annotated[list[Path], Argument(help="One file a site.")],
    out: Out,
    study: StudyFile = None,
    site_file: Annotated[
        Path | None, Option(help="A site.toml whose [policy] and [file] all use.")
    ] = None,
    site_column: Annotated[str | None, Option(help="Split one file by this column.")] = None,
    blank_site: Annotated[
        str | None, Option(help="The site of the rows whose --site-column is empty.")
    ] = None,
    node: Annotated[str, Option(help="fedcd, or flower for Flower's own SuperNode.")] = "fedcd",
    run_config: Overrides = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Run a whole federation on loopback: TLS, node keys, the proxy, policies and masks."""
    from fedcd.deployment import coordinator
    from fedcd.deployment.engines.run_config import RunConfig
    from fedcd.deployment.rehearsal import NODES, rehearsal, shared_tables, split_file
    from fedcd.federation.checkpoint import discard

    config = _config(run_config, study=study, **settings)
    config["overwrite"] = overwrite
    RunConfig.parse(config | {"out": str(out)})
    for file in files:
        if not file.is_file():
            raise InputError(f"There is no file {file}. Check the path.")
    shared = shared_tables(site_file) if site_file else {}
    coordinator.prepare_checkpoint(out, False, overwrite)
    study = user_path(config["study"]) if config.get("study") else None
    with ExitStack() as stack:
        sites = site_names(files)
        if site_column is not None:
            if len(files) > 1:
                raise InputError("--site-column splits one file. Give one, or leave it out.")
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            reading = shared.get("file", {})
            sites, study = split_file(files[0], site_column, blank_site, study, reading, scratch)
            config["study"] = str(study)
        node = choose("node", node, NODES)
        stage = stack.enter_context(rehearsal(sites, shared, say, study, node))
        try:
            coordinator.submit(stage.kit, config, out, False, show)
        finally:
            discard(out / coordinator.CHECKPOINT)  # Its sites are about to be gone.
            for site in stage.kit.sites:
                if (log := stage.kit.site(site) / "audit.jsonl").exists():
                    (out / "audit").mkdir(parents=True, exist_ok=True)
                    shutil.copy(log, out / "audit" / f"{site}.jsonl")
    print(f"The sites' audit logs are in {out / 'audit'}")
