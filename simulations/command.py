"""`flower-simulation`, with the flags of the command that Flower shipped until 1.27."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import click
from typer import Option

from fedcd.cli.running import make_app, run
from fedcd.core.errors import InputError
from fedcd.core.settings import choose
from fedcd.core.study import read_toml
from fedcd.engines.environment import private_home
from fedcd.engines.flower import federation_options, simulation_link, write_app
from fedcd.engines.run_config import DEFAULTS, RunConfig
from fedcd.engines.run_log import PROGRESS, RESULT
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

        def show(line: str) -> None:
            if line.startswith(RESULT):
                print(line.removeprefix(RESULT), flush=True)
            elif line.startswith(PROGRESS) or verbose or not is_ours:
                print(line.removeprefix(PROGRESS), file=sys.stderr, flush=True)

        show(f"{PROGRESS}Starting Flower on Ray with {num_supernodes} nodes")
        with simulation_link(home, Path.cwd()) as control:
            control.follow(control.submit(folder.absolute(), overrides, options), show)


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
    from flwr.common.config import flatten_dict, parse_config_args

    project = read_toml(folder / "pyproject.toml").get("tool", {}).get("flwr", {}).get("app")
    if project is None:
        raise InputError(
            f"{folder} is not a Flower app: its pyproject.toml has no [tool.flwr.app]."
        )
    try:
        declared, given = flatten_dict(project.get("config")), parse_config_args(run_config)
    except (click.ClickException, ValueError, OSError) as error:
        raise InputError(f"--run-config: {error}") from None
    if not given and any(text.strip() and not text.endswith(".toml") for text in run_config or ()):
        raise InputError("""--run-config takes key=value pairs, such as 'mixture="GW" seed=1'.""")
    overrides = {choose("run-config key", key, declared): value for key, value in given.items()}
    is_ours = project.get("components", {}).get("serverapp") == SERVER_APP
    if is_ours:
        RunConfig.parse(declared | overrides)
        Federation.from_run_config(declared | overrides)
    return overrides, is_ours


def main() -> None:
    run(command)
