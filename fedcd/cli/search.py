"""`fedcd search`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fedcd
from fedcd.cli import options
from fedcd.cli.running import say
from fedcd.study.notices import printed


def search(
    result: Annotated[Path, Argument(help="The folder of a result of fed-dp.")],
    out: options.Out,
    study: Annotated[Path | None, Option(help="A study file with other knowledge.")] = None,
    max_parents: Annotated[int | None, Option(help="The most parents of a variable.")] = None,
    site_effects: Annotated[str | None, Option(help="on or off.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Search a private release again, with no site's help and at no cost in privacy."""
    searched = fedcd.search(
        result,
        study=study,
        max_parents=max_parents,
        site_effects=site_effects,
        out=out,
        overwrite=overwrite,
    )
    for line in printed(searched.notice_details):
        say(line)
    print(f"{searched.summary()}\nSaved in {out}")
