"""`fedcd learn --policy`, and what a run says of the sites' abstentions."""

import pytest
from support import CLINIC_EDGES, cli, clinics, learn, pairs, write_csvs

import fedcd
from fedcd import InputError


@pytest.fixture
def policy(tmp_path):
    def write(rules=""):
        (tmp_path / "site.toml").write_text(f"name = 'a'\ndata = 'a.csv'\n[policy]\n{rules}")
        return tmp_path / "site.toml"

    return write


def test_a_policy_that_changes_nothing_says_so(policy):
    result = learn(clinics(), policy=policy())
    assert pairs(result) == CLINIC_EDGES
    notices = "\n".join(map(str, result.notices))
    assert "The policy changes no edge of the graph." in notices
    assert "Sites site0, site1, site2: the policy may have kept the site out" in notices
    assert not any("policy" in str(notice) for notice in learn(clinics()).notices)


def test_a_variable_that_a_policy_bars_is_not_said_to_be_absent(policy):
    rules, barred = policy("variables = ['sex', 'smoker', 'stage']"), "offers 'outcome'.*the policy"
    with pytest.raises(InputError, match=barred):
        learn(clinics(), policy=rules, study={"knowledge": {"tiers": [["sex"], ["outcome"]]}})
    with pytest.raises(InputError, match=barred):
        fedcd.regress(clinics(), outcome="outcome", terms="sex", policy=rules, progress=False)


def test_the_command_names_the_edges_that_a_policy_costs(policy, tmp_path):
    rules = policy("variables = ['sex', 'smoker', 'stage']")
    done = cli(
        "learn",
        *write_csvs(tmp_path, clinics()),
        *("--strategy", "fed-hc-aipw"),
        "--policy",
        rules,
        "--out",
        tmp_path / "o",
    )
    assert done.returncode == 0
    assert "leaves out the variables 'outcome'" in done.stderr
    assert "The policy removes outcome -- stage." in done.stderr


def test_a_refusal_and_a_file_with_no_policy_are_reported(policy, tmp_path):
    with pytest.raises(InputError, match="tables in clear"):
        learn(clinics(2), policy=policy())
    with pytest.raises(InputError, match="local engine only"):
        learn(clinics(), policy=policy(), engine="ray")
    with pytest.raises(InputError, match="min_rows"):
        learn(clinics(), policy=policy("min_row = 5"))
    (tmp_path / "bare.toml").write_text("min_rows = 5")
    with pytest.raises(InputError, match=r"no \[policy\] table"):
        learn(clinics(), policy=tmp_path / "bare.toml")


def test_an_effect_takes_a_policy_too(tmp_path):
    (policy := tmp_path / "site.toml").write_text("[policy]\n")
    asked = {"treatment": "smoker", "outcome": "outcome", "adjust": ["sex"], "progress": False}
    free, bound = (fedcd.effect(clinics(), policy=file, **asked) for file in (None, policy))
    assert bound.settings["masked"] and bound.effects == free.effects
    policy.write_text('[policy]\nrelease = ["scores"]\n')
    with pytest.raises(fedcd.FedcdError, match="policy"):
        fedcd.effect(clinics(), policy=policy, **asked)
