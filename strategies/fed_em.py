"""Federated structural EM with a search over orders."""

from strategies.base import PlanStrategy


class FedEm(PlanStrategy):
    """Fills each site's holes from the shared network and the site's own missingness model."""

    name = "fed-em"
