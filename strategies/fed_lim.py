"""Federated causal discovery with the linear mixed model."""

from strategies.base import PlanStrategy


class FedLim(PlanStrategy):
    """Uses continuous variables as they are, and directs edges by their non-Gaussian noise."""

    name = "fed-lim"
