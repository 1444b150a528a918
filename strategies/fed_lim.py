"""The linear mixed model of Zeng et al. (2022) across sites. docs/lim.md explains the method."""

from fedcd.discovery.lim.federated import FED_LIM
from strategies.learning import LearningStrategy


class FedLim(LearningStrategy):
    """In each round the sites sum the derivatives of many regressions, on unbinned measurements.

    The server takes a Newton step in each, and directs edges by their non-Gaussian noise.
    """

    method = FED_LIM
