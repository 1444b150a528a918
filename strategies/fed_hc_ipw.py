"""Federated hill climbing with inverse probability weights."""

from strategies.base import PlanStrategy


class FedHcIpw(PlanStrategy):
    """Keeps the rows that hold a move's variables and their causes of missingness, weighted."""

    name = "fed-hc-ipw"
