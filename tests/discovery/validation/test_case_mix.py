import numpy as np
import pandas as pd
import pytest
from analysis_cases import clinics, labelled, noted, pairs, run
from scipy import stats

import fedcd
from fedcd.site.policy import Policy


def shifted(rates, rows=500, names=None):
    """x and y are independent at each site, but rise together from site to site. u causes v."""
    rng, frames = np.random.default_rng(0), {}
    for number, rate in enumerate(rates):
        x, y, u, v = rng.random((4, rows))
        frame = labelled(x=x < rate, y=y < rate, u=u < 0.5, v=v < np.where(u < 0.5, 0.8, 0.2))
        frames[names[number] if names else f"s{number}"] = frame
    return frames


def climb(frames, **options):
    return fedcd.learn(frames, progress=False, **{"strategy": "fed-hc-aipw"} | options)


def variables(result):
    return {shift["variable"] for shift in result.to_dict()["shifts"]}


def test_a_planted_shift_makes_a_false_edge_and_a_warning():
    frames = shifted([0.2, 0.25, 0.8])
    result = climb(frames)
    assert pairs(result.edges) == {"uv", "xy"} and variables(result) == {"x", "y"}
    assert noted(result, "'x'", "differs sharply", "site effects on")
    shift = next(each for each in result.to_dict()["shifts"] if each["variable"] == "x")
    table = [frame.x.value_counts().sort_index() for frame in frames.values()]
    test = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert shift["effect"] == pytest.approx(np.sqrt((test.statistic - 2) / 1500), abs=0.005)
    assert shift["outlier"] == {
        "site": "s2",
        "level": "l0",
        "share": pytest.approx((frames["s2"].x == "l0").mean()),
        "elsewhere": pytest.approx((pd.concat([frames["s0"], frames["s1"]]).x == "l0").mean()),
    }


@pytest.mark.parametrize("how", [{"site_variable": "H"}, {"study": {"site_variable": "H"}}])
def test_the_site_as_a_variable_removes_the_false_edge(how):
    result = climb(shifted([0.2, 0.25, 0.8]), **how)
    assert pairs(result.edges) == {"uv", "Hx", "Hy"} and variables(result) == {"x", "y"}
    assert result.levels["H"] == ("s0", "s1", "s2") and result.study["site_variable"] == "H"


def test_sites_that_are_named_by_numbers_stay_apart():
    names = [str(number) for number in range(1, 20)]
    declared = {"only_declared": True, "variables": {"x": {}, "y": {}}}
    result = climb(shifted([0.5] * 19, 30, names), site_variable="H", study=declared)
    assert result.levels["H"] == tuple(names)


def test_a_mixture_of_scores_cannot_link_the_site():
    result = climb(shifted([0.2, 0.8]), site_variable="H", mixture="GS")
    assert pairs(result.edges) == {"uv"} and noted(result, "GS", "'H' is constant")


@pytest.mark.parametrize(("name", "message"), [("x", "'x'"), (" ", "needs a name")])
def test_a_bad_name_for_the_site_variable(name, message):
    with pytest.raises(fedcd.InputError, match=message):
        climb(shifted([0.2, 0.8]), site_variable=name)


def test_one_odd_site_among_many_is_found():
    result = climb(shifted([0.3] * 59 + [0.9], rows=100))
    assert {shift["outlier"]["site"] for shift in result.to_dict()["shifts"]} == {"s59"}
    assert variables(result) == {"x", "y"} and result.to_dict()["shifts"][0]["effect"] < 0.2


@pytest.mark.parametrize(("rates", "rows"), [([0.5, 0.55], 20_000), ([0.3] * 60, 6), ([0.3], 50)])
def test_slight_differences_and_chance_raise_no_warning(rates, rows):
    assert climb(shifted(rates, rows)).shifts == ()


def test_a_difference_in_who_is_measured_is_no_shift():
    frames = clinics(5000, 2, holes=False)
    for frame, level in zip(frames.values(), ("l0", "l1"), strict=True):
        frame.loc[(frame.d == level) & (np.arange(len(frame)) % 8 > 0), "c"] = None
    assert climb(frames).shifts == ()
    assert variables(climb(frames, strategy="fed-hc-pw")) == {"c"}


def test_masked_sums_find_the_shift_and_name_no_site():
    frames = shifted([0.2, 0.25, 0.8])
    masked = run(frames, Policy(), masked=True)
    assert masked.to_dict()["shifts"] == [
        {**shift, "outlier": None} for shift in climb(frames).to_dict()["shifts"]
    ]


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (250_000, 40_000), (2010, 3), (0, 1e-9)])
def test_a_shift_in_a_continuous_variable(centre, unit):
    noise = np.random.default_rng(0).laplace(size=(3, 2, 300))
    frames = {
        f"s{k}": pd.DataFrame({"x": x + 2 * (k == 1), "y": y}) * unit + centre
        for k, (x, y) in enumerate(noise)
    }
    assert variables(climb(frames, strategy="fed-lim")) == {"x"}
