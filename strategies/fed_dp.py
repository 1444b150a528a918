"""A graph under differential privacy. docs/fed-dp.md explains the method and its guarantee."""

from fedcd.methods.dp.plan import FED_DP
from strategies.learning import LearningStrategy


class FedDp(LearningStrategy):
    """The sites answer three times, each time with noise. It needs `epsilon` and a full study.

    The run is `fedcd.methods.dp.plan.fed_dp`. It has no exact set-up, so `search` is not called.
    """

    method = FED_DP
