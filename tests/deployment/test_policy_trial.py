"""`fedcd learn --policy`, and what a run says of the sites' abstentions."""

import pytest
from support import CLINIC_EDGES, cli, clinics, learn, pairs, write_csvs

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
    assert result.notices[-2:] == (
        "No site abstained on an edge of the graph, or on any pair of variables.",
        "The policy changes no edge of the graph.",
    )
    assert not any("abstain" in notice for notice in learn(clinics()).notices)


def test_the_command_names_the_edges_that_a_policy_costs(policy, tmp_path):
    rules = policy("variables = ['sex', 'smoker', 'stage']")
    done = cli(
        "learn", *write_csvs(tmp_path, clinics()), "--policy", rules, "--out", tmp_path / "o"
    )
    assert done.returncode == 0
    assert "leaves out the variables 'outcome'" in done.stderr
    assert "The policy removes outcome -- stage." in done.stderr


@pytest.mark.parametrize(("sites", "mixture"), [(3, "LS"), (2, "GW")])
def test_a_run_says_on_which_edges_and_pairs_a_site_abstained(policy, sites, mixture):
    frames = clinics(sites, holes=0)
    frames["site1"].loc[:199, "outcome"] = None
    frames["site1"].loc[202:, ["stage", "sex"]] = None
    notices = "\n".join(learn(frames, policy=policy(), mixture=mixture).notices)
    assert "their policy: stage -> outcome (1 site)." in notices
    assert "abstained on 1 pair with no edge" in notices and ": outcome and sex." in notices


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
