"""What every exact strategy must do. A new one is picked up from the registry."""

import pytest
from support import CLINIC_EDGES, clinics, learn, pairs, run_at, site_of

from fedcd.discovery.registry import STRATEGIES, method
from fedcd.site.policy import Policy
from strategies import BY_NAME

EXACT = [name for name in STRATEGIES if name != "fed-dp"]
FEDERATED = [name for name in EXACT if not method(name).local_only]


@pytest.mark.parametrize("strategy", EXACT)
def test_it_honours_knowledge_whatever_the_order_of_sites_and_columns(strategy):
    knowledge = {
        "tiers": [["sex", "smoker"], ["stage"], ["outcome"]],
        "required": [["sex", "smoker"]],
    }
    sites = clinics(holes=0)
    result = learn(sites, strategy=strategy, study={"knowledge": knowledge})
    assert {*CLINIC_EDGES, ("sex", "smoker")} <= set(pairs(result))
    assert not any(a == "outcome" or b == "sex" for a, b in pairs(result))
    turned = {name: sites[name].iloc[:, ::-1] for name in reversed(sites)}
    assert learn(turned, strategy=strategy, study={"knowledge": knowledge}).edges == result.edges


@pytest.mark.parametrize("strategy", FEDERATED)
def test_it_gives_the_same_graph_masked_resumed_and_under_the_default_policy(strategy, tmp_path):
    frames = clinics()
    frames["site2"] = frames["site2"].drop(columns="smoker")
    expected = learn(frames, strategy=strategy).edges
    assert expected
    for _ in ("run", "resumed"):
        sites = [
            site_of(name, frame, policy=Policy(), secret=b"s") for name, frame in frames.items()
        ]
        assert run_at(sites, masked=True, checkpoint=tmp_path, strategy=strategy).edges == expected
    assert BY_NAME[strategy].method.name == strategy


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    clinics(1)["site0"].to_csv(tmp_path / "a.csv", index=False)
    assert learn("~/a.csv", out="~/result").sites == {"a": 400}
    assert (tmp_path / "result" / "result.json").exists()


@pytest.mark.parametrize(
    ("settings", "strategy"),
    [
        ({}, "fed-em"),
        ({"score": "bic"}, "fed-em"),
        ({"score": "AIC"}, "fed-hc-aipw"),
        ({"mixture": "LS"}, "fed-hc-aipw"),
        ({"mixture": "GW"}, "fed-hc-aipw"),
    ],
)
def test_the_default_is_fed_em_unless_only_a_hill_climb_has_a_setting(settings, strategy):
    result = learn(clinics(), **settings)
    assert result.settings["strategy"] == strategy
    assert "ignored-setting" not in {notice.code for notice in result.notice_details}
