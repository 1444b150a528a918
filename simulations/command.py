"""`flower-simulation`, with the flags of the command that Flower shipped until 1.27."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fedcd.cli.running import make_app, run, say
from fedcd.deployment.engines.environment import private_home
from fedcd.deployment.engines.flower import (
    federation_options,
    parse_overrides,
    simulation_link,
    write_app,
)
from fedcd.deployment.engines.run_config import DEFAULTS, RunConfig
from fedcd.deployment.engines.run_log import show
from fedcd.study.errors import InputError
from fedcd.study.settings import choose
from fedcd.study.toml_files import read_toml
from simulations.federation import RUN_CONFIG, Federation

SERVER_APP, CLIENT_APP = "simulations.app:server_app", "simulations.app:client_app"

_BACKEND_KEYS = (
    *("client-resources-num-cpus", "client-resources-num-gpus", "init-args-num-cpus"),
    *("init-args-num-gpus", "init-args-logging-level", "init-args-log-to-driver"),
)

command = make_app()


@command.command()
def simulate(
    app: Annotated[
        Path | None, Option(help="The folder of a Flower app. [default: the installed fedcd]")
    ] = None,
    num_supernodes: Annotated[int, Option(min=1, help="The number of simulated sites.")] = 5,
    run_config: Annotated[
        list[str] | None,
        Option(help="""Overrides, such as 'mixture="GW" seed=1', or a TOML file."""),
    ] = None,
    backend: Annotated[str, Option(help="Only ray.")] = "ray",
    backend_config: Annotated[
        str, Option(help="""JSON, such as '{"client_resources": {"num_cpus": 1}}'.""")
    ] = "{}",
    verbose: Annotated[bool, Option("--verbose", help="Show Flower's whole log.")] = False,
) -> None:
    """Run a Flower app on Ray, on this machine alone, and exit with the run's status."""
    choose("backend", backend, ["ray"])
    options = federation_options(num_supernodes, {**_backend(backend_config), "verbose": verbose})
    with private_home() as home:
        folder = app or write_app(home / "app", SERVER_APP, CLIENT_APP, DEFAULTS | RUN_CONFIG)
        overrides, is_ours = _checked_overrides(folder, run_config)

        say(f"Starting Flower on Ray with {num_supernodes} nodes")
        with simulation_link(home, Path.cwd()) as control:
            control.run(
                folder.absolute(),
                overrides,
                lambda line: show(line, verbose or not is_ours),
                options,
            )


def _backend(text: str) -> dict[str, Any]:
    try:
        flat = {
            f"{section}-{key}".replace("_", "-"): value
            for section, values in json.loads(text).items()
            for key, value in values.items()
        }
    except (ValueError, AttributeError):
        raise InputError(
            """--backend-config takes JSON, such as '{"client_resources": {"num_cpus": 1}}'."""
        ) from None
    return {choose("backend setting", key, _BACKEND_KEYS): value for key, value in flat.items()}


def _checked_overrides(folder: Path, run_config: list[str] | None) -> tuple[dict[str, Any], bool]:
    """The overrides, checked before anything starts, and whether the app is fedcd's."""
    from flwr.common.config import flatten_dict

    project = read_toml(folder / "pyproject.toml").get("tool", {}).get("flwr", {}).get("app")
    if project is None:
        raise InputError(
            f"{folder} is not a Flower app: its pyproject.toml has no [tool.flwr.app]."
        )
    declared = flatten_dict(project.get("config"))
    overrides = parse_overrides(run_config, declared)
    is_ours = project.get("components", {}).get("serverapp") == SERVER_APP
    if is_ours:
        RunConfig.parse(declared | overrides)
        Federation.from_run_config(declared | overrides)
    return overrides, is_ours


def main() -> None:
    run(command)
