"""Variables that almost determine each other."""

import numpy as np
import pandas as pd
import pytest
from support import learn

from simulations.clinic import known_graphs


def links(result):
    return {frozenset((edge.source, edge.target)): edge for edge in result.edges}


def named(result, code):
    return [set(notice.variables) for notice in result.notice_details if notice.code == code]


def body(seed, rows=3_000):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 9, rows).round()
    weight = np.exp(rng.normal(4.3 + 0.012 * (height - 170), 0.16)).round(1)
    bmi = (weight / (height / 100) ** 2).round(1)
    return pd.DataFrame({"height": height, "weight": weight, "bmi": bmi})


@pytest.mark.parametrize("count", [4, 16])
def test_the_items_of_a_total_are_not_linked(count):
    items = pd.DataFrame(np.random.default_rng(count).integers(4, size=(3_000, count)))
    items = items.add_prefix("q")
    result = learn(items.assign(total=items.sum(axis=1)))
    assert all(edge.target == "total" and not edge.arrow for edge in result.edges)
    assert len(result.edges) >= 4
    assert named(result, "computed-variable") == [{"total", *items}]


@pytest.mark.parametrize("seed", range(3))
def test_the_data_do_not_say_which_of_three_is_computed(seed):
    result = learn(body(seed))
    assert not any(edge.arrow for edge in result.edges)
    assert named(result, "computed-variable") == [{"height", "weight", "bmi"}]


def test_a_later_tier_says_which_is_computed():
    result = learn(body(0), study={"knowledge": {"tiers": [["height", "weight"], ["bmi"]]}})
    assert {(e.source, e.target) for e in result.edges if e.arrow} == {
        ("height", "bmi"),
        ("weight", "bmi"),
    }


def test_a_copy_leaves_the_edges_of_its_original_as_they_were():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 3_000))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + c, "d": a + b + c + d}).round(3)
    before, after = links(learn(table)), learn(table.assign(c_in_grams=1000 * table.c))
    assert named(after, "computed-variable") == [{"c", "c_in_grams"}]
    assert links(after).keys() == {*before, frozenset(("c", "c_in_grams"))}
    for pair, edge in before.items():
        assert links(after)[pair].confidence == pytest.approx(edge.confidence, abs=0.05)


def test_the_light_tunnel(real_data):
    tunnel = known_graphs.light_tunnel(real_data, "fed-em")
    right = [(e.source, e.target) in tunnel.true for e in tunnel.edges if e.arrow]
    assert len(right) >= 8 and np.mean(right) >= 0.9
    assert 2 * sum(map(tunnel.is_linked, tunnel.edges)) >= 0.75 * (len(tunnel.edges) + 39)


def test_real_covariates_with_simulated_effects():
    scored = known_graphs.later_variables("causaldata/nhefs", 0, "fed-em")
    arrows = {(edge.source, edge.target) for edge in scored.edges if edge.arrow}
    assert arrows <= scored.true and len(arrows) >= 0.85 * len(scored.true)
