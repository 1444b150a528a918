"""The components that pyproject.toml names: the product's own, plus the synthetic experiment.

A node with a site file reads its own data. A simulated node draws rows from a benchmark network,
and the server then scores the learned graph against that network.
"""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedcd.deployment.client_app import make_client_app
from fedcd.site.sources import Source
from simulations.federation import Federation, SyntheticSource, site_name


def _synthetic_site(context: Context) -> tuple[str, Source]:
    site = int(context.node_config["partition-id"])
    return site_name(site), SyntheticSource(Federation.from_run_config(context.run_config), site)


client_app = make_client_app(_synthetic_site)
server_app = ServerApp()


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    # Imported here, as every client loads this module too.
    from fedcd.deployment.engines.run_log import RESULT, announce
    from fedcd.model.result import Result
    from simulations.metrics import compare
    from strategies.server_app import serve

    result = serve(grid, context, synthetic=True)
    if isinstance(result, Result) and result.settings["engine"] == "ray":
        federation = Federation.from_run_config(context.run_config)
        accuracy = compare([(e.source, e.target) for e in result.edges], federation.true_edges)
        described = f"{federation.network_name}, {federation.mechanism}, ratio {federation.ratio:g}"
        announce(f"Against the true CPDAG ({described}): {accuracy}", RESULT)
