"""What a run took."""

import time
from dataclasses import dataclass


@dataclass
class Cost:
    rounds: int = 0
    """The rounds of learning, set-up included."""
    total_rounds: int = 0
    """With those for parameters, validation and the report."""
    seconds: float = 0.0
    """Learning alone: from the end of the round in which the sites read their files."""
    bytes_to_sites: int = 0
    bytes_from_sites: int = 0

    def start_learning(self) -> None:
        self._started = time.perf_counter()

    def end_learning(self) -> None:
        self.rounds, self.seconds = self.total_rounds, time.perf_counter() - self._started
