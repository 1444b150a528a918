"""The runner that every benchmark shares."""

import math
from typing import NamedTuple

import pytest

from simulations.experiment import Experiment


class Key(NamedTuple):
    name: str
    ratio: float
    masked: bool


class Outcome(NamedTuple):
    third: float
    size: int


def test_an_interrupted_experiment_resumes_with_the_same_types_and_digits(tmp_path):
    keys = [Key("a, b", 1.0, True), Key("c", math.inf, False), Key("d", 2.0, False)]
    measured = []

    def measure(key):
        measured.append(key)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return Outcome(key.ratio / 3 if key.masked else math.nan, len(key.name))

    with pytest.raises(KeyboardInterrupt):
        Experiment(tmp_path / "runs.csv", Key, Outcome).run(keys, measure)
    runs = Experiment(tmp_path / "runs.csv", Key, Outcome).run(keys[::-1], measure)
    assert measured == [*keys, keys[2]]
    assert list(runs) == keys[::-1]
    assert runs[keys[0]] == Outcome(1 / 3, 4)
    assert math.isnan(runs[keys[1]].third)
