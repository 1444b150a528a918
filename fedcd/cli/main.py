"""The `fedcd` command."""

from typing import Annotated

import typer

from fedcd import __version__
from fedcd.cli.learn import learn
from fedcd.cli.running import make_app, run

app = make_app()
app.command()(learn)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fedcd {__version__}")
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
