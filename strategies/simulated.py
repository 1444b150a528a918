"""The ClientApp for a simulation in a user's own Flower app."""

import os
from collections.abc import Mapping

from flwr.app import Context
from flwr.clientapp import ClientApp

from fedcd.deployment.client_app import make_client_app
from fedcd.site.sources import FileSource, Source
from fedcd.study.errors import InputError
from fedcd.study.paths import user_path


def simulated_sites(files: Mapping[str, str | os.PathLike[str]]) -> ClientApp:
    """A ClientApp in which each simulated node is one of these sites, and reads that site's file.

    A real node ignores `files`, and takes its name, data and policy from its own site file.
    """
    sites = [(name, user_path(file).absolute()) for name, file in files.items()]

    def site_of_node(context: Context) -> tuple[str, Source]:
        if context.node_config["num-partitions"] != len(sites):
            raise InputError(f"There are {len(sites)} sites. Set num-supernodes to that number.")
        name, file = sites[int(context.node_config["partition-id"])]
        return name, FileSource(file)

    return make_client_app(site_of_node)
