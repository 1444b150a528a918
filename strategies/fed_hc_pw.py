"""Federated hill climbing with pair-wise deletion."""

from strategies.base import PlanStrategy


class FedHcPw(PlanStrategy):
    """Keeps every row that holds a move's variables, unweighted. Unbiased only under MCAR."""

    name = "fed-hc-pw"
