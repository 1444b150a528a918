"""Patterns of real studies that gave wrong graphs."""

import numpy as np
import pandas as pd
import pytest
from support import learn, run_at, site_of

import fedcd
from fedcd.site.policy import Policy
from simulations.lim.trials import Setting, draw


def sure_links(result):
    return {"-".join(sorted((e.source, e.target))) for e in result.edges if not e.doubtful}


def test_rare_levels_of_a_score_neither_hide_a_link_nor_fake_one():
    rng = np.random.default_rng(0)
    early, apart = rng.normal(size=(2, 230))
    late = 0.9 * early + 0.4 * rng.normal(size=230)
    frame = pd.DataFrame({"early": early, "late": late, "apart": apart})
    frame = (frame.clip(lower=0) ** 2).round().clip(upper=6).astype(int)
    frame.loc[0], frame["device"] = 10, frame.index < 2
    result = learn({"a": frame[::2], "b": frame[1::2]})
    assert sure_links(result) == {"early-late"}
    assert "computed-variable" not in [notice.code for notice in result.notice_details]


@pytest.mark.parametrize(("collider", "arrows"), [("marker", True), ("age", False)])
def test_data_that_give_age_a_cause_direct_nothing(collider, arrows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 8)), columns=[*"abcdefg", collider])
    frame[collider] += frame.a + frame.b + frame.c
    frame["g"] += frame.d + frame.e + frame.f
    result = learn({"a": frame[::2].round(2), "b": frame[1::2].round(2)})
    assert len(sure_links(result)) == 6 and any(edge.arrow for edge in result.edges) == arrows


def test_staggered_entry_is_no_cause_of_an_event_by_a_horizon():
    rng = np.random.default_rng(0)
    year, death = rng.integers(2000, 2008, 4000), rng.exponential(15, 4000)
    closed = 2010 - year - rng.random(4000)
    frame = pd.DataFrame({"year": year, "time": np.minimum(death, closed), "died": death < closed})
    study = {"variables": {"by_5": {"time": "time", "event": "died", "horizon": 5}}}
    result = learn({"a": frame[::2], "b": frame[1::2]}, study=study)
    assert not sure_links(result)
    assert fedcd.query(result, "by_5")["yes"] == pytest.approx(1 - np.exp(-1 / 3), abs=0.025)


def test_a_variable_that_its_effects_determine_is_not_taken_for_computed():
    model, sites = draw(Setting(10, 2000), 22)
    true = {"-".join(sorted(edge)) for edge in model.edges}
    assert len(sure_links(learn(sites)) - true) <= 1


def test_under_a_policy_the_table_of_a_total_is_not_noise():
    rng = np.random.default_rng(0)
    items = (rng.normal(size=(2400, 1)) + rng.normal(3.5, 1.2, (2400, 5))).round().clip(1, 6)
    frame = pd.DataFrame(items.astype(int), columns=list("abcde")).assign(total=items.sum(axis=1))
    study = {
        "knowledge": {"tiers": [list("abcde"), ["total"]]},
        "variables": {"total": {"bins": [18]}},
    }
    sites = [site_of(f"s{k}", frame[k::3], policy=Policy()) for k in range(3)]
    result = run_at(sites, masked=True, study=study)
    assert result.tables["total"].parents == list("abcde")
    _, high = fedcd.query(result, "total", given={"a": "6"}).values()
    assert high == pytest.approx((frame.total[frame.a == 6] > 18).mean(), abs=0.05)
