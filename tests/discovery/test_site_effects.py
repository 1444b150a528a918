"""Differences between the sites are no edges, and identical sites lose nothing."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable
from support import climb, clinics, learn, pairs

from fedcd import InputError
from fedcd.sums.tables.likelihood import expected_tables, gains_over_expected
from simulations.clinic.learners import learn_masked


def shifted_sites():
    """The site shifts a and b, which are otherwise unrelated, and b causes c."""
    rng, sites = np.random.default_rng(0), {}
    for number, share in enumerate((0.15, 0.5, 0.85)):
        a, b = rng.random((2, 800)) < share
        sites[f"s{number}"] = (
            pd.DataFrame({"a": a, "b": b, "c": rng.random(800) < 0.2 + 0.5 * b}) * 1
        )
    return sites


def links(result):
    return sorted("".join(sorted(pair)) for pair in pairs(result))


@pytest.mark.parametrize("strategy", ["fed-em", "fed-hc-aipw", "fed-hc-pw"])
def test_masked_sums_tell_a_shift_from_an_edge(strategy):
    adjusted = learn_masked(shifted_sites(), strategy=strategy, site_effects="on")
    assert (links(adjusted), adjusted.site_effects) == (["bc"], ("a", "b"))
    assert adjusted.variables == ("a", "b", "c")
    pooled = learn(shifted_sites(), strategy=strategy, site_effects="OFF")
    assert (links(pooled), pooled.site_effects) == (["ab", "bc"], ())
    assert pooled.edges[0].confidence < 0.1


def test_each_strategy_has_its_own_default():
    assert climb(shifted_sites()).settings["site_effects"] == "off"
    assert climb(shifted_sites(), strategy="fed-em").settings["site_effects"] == "on"
    with pytest.raises(InputError, match="Choose from: on, off"):
        climb(shifted_sites(), site_effects="yes")


@pytest.mark.parametrize("strategy", ["fed-em", "fed-hc-aipw"])
def test_identical_sites_give_the_same_graph_on_and_off(strategy):
    on, off = (learn(clinics(), strategy=strategy, site_effects=each) for each in (True, False))
    assert (on.edges, on.site_effects) == (off.edges, ())


@pytest.mark.parametrize("strategy", ["fed-em", "fed-hc-aipw", "fed-lim"])
def test_nothing_points_into_the_site_variable(strategy):
    result = learn(shifted_sites(), strategy=strategy, site_variable="Hospital")
    assert pairs(result) == [("Hospital", "a"), ("Hospital", "b"), ("b", "c")]


def test_the_gain_within_sites_is_half_the_statistic_of_mantel_and_haenszel():
    tables = np.array(
        [[[300, 100], [260, 140]], [[90, 310], [70, 330]], [[50, 50], [45, 55]]], float
    )
    expected = sum(expected_tables(table.ravel(), np.array([[2, 1, 2]])) for table in tables)
    (gain,) = gains_over_expected(tables.sum(axis=0).ravel(), expected, np.array([4]))
    pooled_share, within = (
        tables[..., 0].sum() / tables.sum(),
        tables[..., 0].sum(1) / tables.sum((1, 2)),
    )
    # The gain takes its variance from the pooled table, so it is the more cautious of the two.
    caution = (
        np.average(within * (1 - within), weights=tables.sum((1, 2)))
        / pooled_share
        / (1 - pooled_share)
    )
    statistic = StratifiedTable(list(tables)).test_null_odds().statistic
    assert 2 * gain == pytest.approx(statistic * caution, rel=0.01)
