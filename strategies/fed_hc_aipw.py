"""Federated hill climbing with adaptive inverse probability weights."""

from strategies.base import PlanStrategy


class FedHcAipw(PlanStrategy):
    """Keeps every row that holds a move's variables, and weights it where the causes are seen."""

    name = "fed-hc-aipw"
