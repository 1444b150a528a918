"""Faults that users of other structure learners have reported."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import CLINIC_EDGES, climb, clinic, clinics, learn, pairs

from fedcd import Edge, InputError
from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.sums.criteria import CRITERIA


def test_codes_turned_into_floats_by_a_hole_still_match():
    sites = clinics(2)
    sites["site1"].loc[0, "stage"] = np.nan
    assert sites["site1"].stage.dtype == float != sites["site0"].stage.dtype
    for study in (None, {"variables": {"stage": {"levels": [1, 2, 3]}}}):
        result = learn(sites, study=study)
        assert (result.levels["stage"], pairs(result)) == (("1", "2", "3"), CLINIC_EDGES)


def test_a_declared_level_that_never_occurs_keeps_its_parameters():
    # The gain is 100 * (log 2 - H(0.34)) = 5.2 nats. A parameter costs log(100) / 2 = 2.3.
    frame = pd.DataFrame(
        [(0, 0)] * 33 + [(0, 1)] * 17 + [(1, 0)] * 17 + [(1, 1)] * 33, columns=["x", "y"]
    )
    for levels, edges in (([0, 1, 2], [("x", "y")]), ([0, 1, 2, 3], [])):
        result = climb(frame, study={"variables": {"y": {"levels": levels}}})
        assert (len(result.levels["y"]), pairs(result)) == (len(levels), edges)


def test_very_many_parents_are_refused_before_any_table_is_made():
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(50, 41))).add_prefix("v")
    study = {"knowledge": {"required": [[f"v{i}", "v40"] for i in range(40)]}}
    with pytest.raises(InputError, match=r"parents of 'v40'.*limit is 1,000,000"):
        learn(frame, study=study)


def test_awkward_names_and_labels_stay_text_in_every_output(tmp_path):
    names = {"smoker": "=1+1", "sex": 'é "a", <b>&', "stage": "(0, 5]", "outcome": "$x_1$\\"}
    frame = (
        clinic(0).replace({"male": "=cmd|'/c calc'!A1", "female": "(0, 5]"}).rename(columns=names)
    )
    tiers = [[names["smoker"], names["sex"]], [names["stage"]], [names["outcome"]]]
    learn(frame, study={"knowledge": {"tiers": tiers}}, out=tmp_path)
    stored = json.loads((tmp_path / "result.json").read_text())
    expected = sorted((names[a], names[b]) for a, b in CLINIC_EDGES)
    assert [(edge["from"], edge["to"]) for edge in stored["edges"]] == expected
    rows = list(csv.reader((tmp_path / "edges.csv").read_text("utf-8").splitlines()))
    assert [tuple(row[:2]) for row in rows[1:]] == [(a.replace("=", "'="), b) for a, b in expected]
    drawn = "".join(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    assert all(name in drawn for name in names.values())


def test_a_search_with_no_legal_move_returns_the_required_graph():
    knowledge = {"required": [["smoker", "sex"]], "forbidden": [["sex", "smoker"]]}
    result = learn(clinic(0)[["sex", "smoker"]], study={"knowledge": knowledge}, max_parents=1)
    assert result.edges == (Edge("smoker", "sex", True),)
    assert learn(clinic(0), max_parents=0).edges == ()


def test_knowledge_holds_against_the_data():
    knowledge = {"tiers": [["outcome"], ["stage"], ["SEX"]], "required": [["smoker", "sex"]]}
    result = learn(clinics(), study={"knowledge": knowledge})
    assert {("smoker", "sex"), ("outcome", "stage"), ("stage", "sex")} <= set(pairs(result))
    assert not {("sex", "stage"), ("sex", "outcome"), ("stage", "outcome")} & set(pairs(result))


def test_a_tie_goes_to_the_first_name_and_is_marked_unsettled():
    frame = clinic(0)[["stage", "outcome"]]
    for seed in range(5):
        shuffled = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
        assert learn(shuffled).edges == (Edge("outcome", "stage", settled=False),)
    study = {"knowledge": {"tiers": [["stage"], ["outcome"]]}}
    assert learn(frame, study=study).edges == (Edge("stage", "outcome", settled=True),)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("mixture", MIXTURES)
@pytest.mark.parametrize("score", CRITERIA)
def test_constant_duplicated_empty_and_never_joint_columns(score, mixture):
    values = np.random.default_rng(0).integers(2, size=200).astype(float)
    early = np.arange(200) < 100
    frame = pd.DataFrame({"a": values, "copy": values, "constant": "k", "empty": None})
    apart = pd.DataFrame(
        {"left": np.where(early, values, np.nan), "right": np.where(early, np.nan, values)}
    )
    result = learn({"one": frame, "two": apart}, score=score, mixture=mixture)
    assert pairs(result) == [("a", "copy")]
    assert result.variables == ("a", "constant", "copy", "empty", "left", "right")
