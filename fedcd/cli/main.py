"""The `fedcd` command."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from fedcd.cli.running import make_app, run
from fedcd.core.version import VERSION

app = make_app()
for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name != "main":
        for command in getattr(import_module(f"fedcd.cli.{module.name}"), "COMMANDS", ()):
            app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fedcd {VERSION}")
        raise typer.Exit


@app.callback(no_args_is_help=True)
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn one causal graph across sites. The rows stay where they are."""


def main() -> None:
    run(app)
