"""Support, intervals, counterfactuals and answers from equations, against known truths."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import learn

from fedcd import InputError, predict, query
from fedcd.model.counterfactuals import counterfactual_bounds
from fedcd.study.network import BayesNet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def stages():
    rows = [("I", "no")] * 190 + [("I", "yes")] * 10 + [("II", "no")] * 70 + [("II", "yes")] * 30
    frame = pd.DataFrame([*rows, ("III", "yes"), ("III", "no")], columns=["stage", "died"])
    frame["age"] = np.random.default_rng(0).normal(60, 10, len(frame))
    variables = {"stage": {"levels": ["0", "I", "II", "III"]}, "age": {"bins": [50, 60]}}
    return learn(
        frame, study={"variables": variables, "knowledge": {"required": [["stage", "died"]]}}
    )


def test_a_level_that_nobody_has_gets_the_overall_risk_and_a_warning(stages):
    with pytest.warns(UserWarning, match="No patient .* had stage=0"):
        assert query(stages, "died", given={"stage": 0})["yes"] == pytest.approx(
            41 / 302, abs=0.002
        )
    with pytest.warns(UserWarning, match="Only 2 patients"):
        query(stages, "died", do={"stage": "III"})
    with pytest.warns(UserWarning) as heard:
        predict(stages, pd.DataFrame({"stage": ["I", "0", "III"], "age": [630, 50, 99]}), "died")
    far, none, few = (str(warning.message) for warning in heard)
    assert "1 row (1)" in far and "No patient" in none and "(2)" in none and "(3)" in few


def test_a_sparse_table_keeps_the_observed_risk():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 3, (400, 6)), columns=list("abcdef"))
    frame["y"] = (rng.random(400) < 0.03 + 0.04 * frame.a).astype(int)
    result = learn(frame, study={"knowledge": {"required": [[c, "y"] for c in "abcdef"]}})
    assert query(result, "y")["1"] == pytest.approx(frame.y.mean(), abs=0.005)
    with pytest.warns(UserWarning, match="rests on lines"):
        risk = query(result, "y", do={"a": 2})["1"]
    assert risk == pytest.approx(frame.y[frame.a == 2].mean(), abs=0.015)


def test_no_path_is_not_reported_as_no_effect_and_a_slip_is_noticed(stages):
    with pytest.warns(UserWarning, match="no path from 'age' to 'died'.*fedcd effect"):
        query(stages, "died", do={"age": 70})
    with pytest.warns(UserWarning, match="age=630 is far"):
        query(stages, "died", given={"age": 630})
    assert query(stages, "died", given={"age": 101}) == query(stages, "died")


def test_an_interval_is_that_of_the_binomial(stages):
    found = query(stages, "died", given={"stage": "II"}, interval=True)["yes"]
    expected = stats.beta(30.5, 70.5).ppf([0.025, 0.975])
    assert [found["low"], found["high"]] == pytest.approx(expected, abs=0.012)
    assert found["estimate"] == query(stages, "died", given={"stage": "II"})["yes"]


def test_the_probability_of_necessity_has_tian_and_pearls_bounds(result_of):
    tables = {"x": [[0.5, 0.5]], "y": [[0.7, 0.3], [0.2, 0.8]]}
    result = result_of({"x": "01", "y": "01"}, [("x", "y")], tables)
    found = query(result, "y", given={"x": 1, "y": 1}, do={"x": 0}, counterfactual=True)["0"]
    assert found == pytest.approx({"low": (0.8 - 0.3) / 0.8, "high": 0.7 / 0.8})
    with pytest.raises(InputError, match="needs --do"):
        query(result, "y", counterfactual=True)
    with pytest.raises(InputError, match="lacks the counts"):
        query(result, "y", interval=True)


def test_the_bounds_hold_the_truth_of_random_structural_models():
    size, kinds, identified = 5, 3, 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        parents = [tuple(p for p in range(v) if rng.random() < 0.6) for v in range(size)]
        # Each variable is a function of its parents and of a kind of patient, drawn for it alone.
        rules = [rng.integers(0, 2, (kinds, *[2] * len(own))) for own in parents]
        chances = rng.dirichlet([2] * kinds, size)
        noise = np.array(list(product(range(kinds), repeat=size))).T
        weight = np.prod([own[kind] for own, kind in zip(chances, noise, strict=True)], axis=0)

        def world(held, rules=rules, parents=parents, noise=noise):
            values = []
            for v in range(size):
                own = rules[v][(noise[v], *(values[p] for p in parents[v]))]
                values.append(np.full_like(own, held[v]) if v in held else own)
            return np.array(values)

        ones = [np.tensordot(own, rule, 1) for own, rule in zip(chances, rules, strict=True)]
        tables = tuple(np.stack([1 - one, one], axis=-1).clip(0, 1).round(14) for one in ones)
        network = BayesNet(tuple("abcde"), (("0", "1"),) * size, tuple(parents), tables)
        *done, target = sorted(rng.permutation(size)[: rng.integers(2, 4)].tolist())
        held, real = {v: int(rng.integers(2)) for v in done}, world({})
        patient = real[:, rng.integers(len(weight))]
        seen = {v: int(patient[v]) for v in range(size) if rng.random() < 0.5}
        alike = weight * (real[list(seen)] == patient[list(seen), None]).all(axis=0)
        truth = alike @ world(held)[target] / alike.sum()
        low, high = counterfactual_bounds(network, target, seen, held)[:, 1]
        assert low - 1e-9 <= truth <= high + 1e-9, seed
        identified += high - low < 1e-9
    assert 75 < identified < 150


def test_equations_answer_as_the_truth_does():
    rng = np.random.default_rng(0)
    sex, rows = rng.integers(0, 2, 4000), 4000
    dose = 10 + 3 * sex + rng.laplace(size=rows)
    level = 2 * dose + rng.laplace(size=rows)
    cured = rng.random(rows) < 1 / (1 + np.exp(-(level - 23) / 4))
    frame = pd.DataFrame({"sex": sex, "dose": dose, "level": level, "cured": cured * 1})
    tiers = {"knowledge": {"tiers": [[name] for name in frame]}}
    result = learn(frame, strategy="fed-lim", study=tiers)
    found = query(result, "level", do={"dose": 12})
    assert list(found.values()) == pytest.approx([24 - np.log(2), 24, 24 + np.log(2)], abs=0.15)
    assert query(result, "cured", given={"level": 27})["1"] == pytest.approx(0.731, abs=0.03)
    assert query(result, "sex", given={"dose": 12})["1"] == pytest.approx(0.731, abs=0.04)
    mine = query(
        result, "level", given={"dose": 12, "level": 26}, do={"dose": 10}, counterfactual=True
    )
    assert mine["median"] == pytest.approx({"low": 22, "high": 22}, abs=0.1)
    with pytest.warns(UserWarning, match="dose=630"):
        query(result, "level", do={"dose": 630})
    with warnings.catch_warnings(), pytest.raises(InputError, match="categorical"):
        query(result, "cured", given={"cured": 0}, do={"dose": 14}, counterfactual=True)
