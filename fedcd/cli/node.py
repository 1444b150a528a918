"""`fedcd node`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def node(
    folder: Annotated[
        Path, Argument(help="The site's folder from the kit, or the site.toml in it.")
    ] = Path(),
    superlink: Annotated[
        str | None, Option(help="HOST:PORT of the coordinator, if site.toml does not give it.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Check the folder and compile, but do not connect.")
    ] = False,
) -> None:
    """Run a site's node. It runs only the installed fedcd, and opens no port."""
    from fedcd.deployment.node import open_node

    handler, log = logging.StreamHandler(), logging.getLogger("fedcd")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    opened = open_node(folder / "site.toml" if folder.is_dir() else folder, superlink)
    if check:
        print("The node is ready to start.")
    else:
        opened.run()
