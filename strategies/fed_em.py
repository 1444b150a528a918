"""Federated structural EM with a search over orders. docs/fed-em.md explains the method."""

from fedcd.discovery.tables.plan import FED_EM
from strategies.learning import LearningStrategy


class FedEm(LearningStrategy):
    """In each round the sites fill their holes from the current network, and count many families.

    The server scores the summed tables, and searches them for the next network.
    """

    method = FED_EM
