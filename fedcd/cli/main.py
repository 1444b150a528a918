"""The `fedcd` command."""

from typing import Annotated

import typer

from fedcd.cli import approve, audit, deploy, learn, node, prepare, query, search
from fedcd.cli.running import make_app, run
from fedcd.study.version import VERSION

app = make_app()
for command in (
    *(prepare.init, prepare.check, learn.learn, learn.validate, learn.effect),
    *(learn.describe, learn.regress),
    *(search.search, query.query, query.predict),
    *(deploy.kit, deploy.keygen, deploy.register, deploy.submit, deploy.rehearse),
    *(node.node, approve.approve, audit.audit),
):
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
