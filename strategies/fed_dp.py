"""A graph under differential privacy. docs/fed-dp.md explains the method and its guarantee."""

from fedcd.discovery.private.plan import FED_DP
from strategies.learning import LearningStrategy


class FedDp(LearningStrategy):
    """The sites answer three times, each time with noise. It needs `epsilon` and a full study.

    The run is in fedcd/discovery/private/plan.py. It has no exact set-up, and calls no `search`.
    """

    method = FED_DP
