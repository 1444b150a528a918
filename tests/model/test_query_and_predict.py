"""`query` and `predict`, against hand arithmetic, enumeration and pgmpy."""

import csv
import json
import subprocess
import sys
import warnings
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from support import changed

import fedcd
from fedcd import InputError
from fedcd.cli import query as commands
from fedcd.model.directions import deciding_edges
from fedcd.report.exports import export_files
from fedcd.report.questions import predict, query

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def trial(result_of):
    """Age decides who is treated, and both decide the cure."""
    return result_of(
        {"age": ["(-inf, 60]", "(60, inf)"], "drug": ["no", "yes"], "cure": ["no", "=yes"]},
        [("age", "drug"), ("age", "cure"), ("drug", "cure")],
        tables={
            "age": [[0.6, 0.4]],
            "drug": [[0.8, 0.2], [0.1, 0.9]],
            "cure": [[0.3, 0.7], [0.2, 0.8], [0.8, 0.2], [0.6, 0.4]],
        },
        bins={"age": {"cuts": [60], "closed": "right"}},
        study={
            "missing": ["-99"],
            "variables": {"drug": {"recode": {"0": "no", "1": "yes"}, "aliases": ["rx"]}},
        },
    )


SEEN = (0.6 * 0.2 * 0.8 + 0.4 * 0.9 * 0.4) / (0.6 * 0.2 + 0.4 * 0.9)
DONE = 0.6 * 0.8 + 0.4 * 0.4
PRIOR = 0.6 * (0.8 * 0.7 + 0.2 * 0.8) + 0.4 * (0.1 * 0.2 + 0.9 * 0.4)


@pytest.fixture
def saved(trial, tmp_path):
    (tmp_path / "result.json").write_text(trial.to_json())
    return tmp_path


def test_seeing_and_doing_differ_under_confounding(trial, saved):
    assert query(trial, "cure")["=yes"] == pytest.approx(PRIOR)
    assert query(trial, "cure", given={"drug": "yes"})["=yes"] == pytest.approx(SEEN)
    assert query(saved, "CURE", do={"Drug": 1.0})["=yes"] == pytest.approx(DONE)
    with pytest.warns(UserWarning, match="no path"):
        assert list(query(trial, "age", do={"drug": "yes"}).values()) == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize(
    ("age", "closed", "cure"),
    [(60, "right", 0.8), (60, "left", 0.4), ("60.5", "right", 0.4), ("(60, inf)", "right", 0.4)],
)
def test_a_number_falls_in_its_bin(trial, age, closed, cure):
    result = changed(trial, bins={"age": {"cuts": [60], "closed": closed}})
    found = query(result, "cure", given={"age": age}, do={"drug": "YES"})
    assert found["=yes"] == pytest.approx(cure)


@pytest.mark.parametrize(
    ("target", "findings", "message"),
    [
        ("cur", {}, "Did you mean 'cure'"),
        ("cure", {"given": {"drug": "yess"}}, "Did you mean 'yes'"),
        ("cure", {"given": {"age": "old"}}, "or give a number"),
        ("cure", {"given": {"age": -99}}, "Leave out what is not known"),
        ("cure", {"given": {"age": float("nan")}}, "Leave out what is not known"),
        ("cure", {"do": {"cure": "no"}}, "twice"),
        ("cure", {"given": {"drug": "no"}, "do": {"DRUG": "no"}}, "twice"),
    ],
)
def test_a_bad_question_is_refused(trial, target, findings, message):
    with pytest.raises(InputError, match=message):
        query(trial, target, **findings)


def test_a_result_that_cannot_answer_says_why(trial):
    for change, message in [
        ({"tables": None}, "no conditional tables"),
        ({"bins": {"age": {"cuts": [1, 2]}}}, "damaged"),
        (
            {
                "tables": {
                    **trial.to_dict()["tables"],
                    "age": {"parents": [], "probabilities": [[1, 0]]},
                }
            },
            "of 0",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            query(changed(trial, **change), "cure", given={"age": 70})


def test_an_unsettled_edge_stops_an_intervention_that_it_touches_and_else_warns(result_of):
    levels = {name: ["0", "1"] for name in "abcd"}
    chain = result_of(levels, [("a", "b", False), ("b", "c", False)])
    with pytest.raises(InputError, match=r'a -- b runs.*required = \[\["a", "b"\]\]'):
        query(chain, "c", do={"a": 1})
    with pytest.warns(UserWarning, match="depends on .*: b -> c[.]"):
        query(result_of(levels, [("a", "b"), ("b", "c", False)]), "c", do={"a": 1})
    assert query(chain, "a", given={"b": 1}) != pytest.approx(query(chain, "a"))


def equivalent_graphs(arcs, known):
    def colliders(graph):
        near = {frozenset(arc) for arc in graph}
        pairs = combinations(sorted(graph), 2)
        return {(a, c, b) for (a, b), (c, d) in pairs if b == d and {a, c} not in near}

    for flips in product([False, True], repeat=len(arcs)):
        graph = {arc[::-1] if flip else arc for arc, flip in zip(arcs, flips, strict=True)}
        if known <= graph and colliders(graph) == colliders(arcs):
            try:
                TopologicalSorter({v: [a for a, b in graph if b == v] for v in range(5)}).prepare()
            except CycleError:
                continue
            yield graph


def effect(joint, graph, held, target):
    """P(target = 0 | do(held = 0)), with the tables that `joint` has on `graph`."""
    cut = joint
    for variable in held:
        family = {variable, *(a for a, b in graph if b == variable)}
        table = joint.sum(axis=tuple(set(range(5)) - family), keepdims=True)
        cut = cut * table.sum(axis=variable, keepdims=True) / table
    return cut[tuple(0 if v in (target, *held) else slice(None) for v in range(5))].sum()


def test_the_warning_comes_whenever_equivalent_graphs_disagree():
    verdicts = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        arcs = [arc for arc in combinations(range(5), 2) if rng.random() < 0.55]
        known, operands = {arc for arc in arcs if rng.random() < 0.15}, []
        for child in range(5):
            parents = [a for a, b in arcs if b == child]
            operands += [rng.dirichlet([2, 2], [2] * len(parents)), [*parents, child]]
        joint, graphs = np.einsum(*operands, list(range(5))), list(equivalent_graphs(arcs, known))
        settled = set.intersection(*graphs)
        edges = [fedcd.Edge(str(a), str(b), (a, b) in settled) for a, b in arcs]
        for count in (1, 1, 1, 2, 2):
            target, *held = rng.permutation(5)[: count + 1].tolist()
            effects = [effect(joint, graph, held, target) for graph in graphs]
            warned = bool(deciding_edges(edges, list(map(str, held)), [str(target)]))
            assert warned or np.ptp(effects) < 1e-12, (seed, held, target)
            verdicts.append(warned)
    assert 100 < sum(verdicts) < 500


def test_predict_keeps_every_row_and_ignores_the_target(trial):
    rows = pd.DataFrame(
        {"AGE": [70, -99, None, 30], "rx": [1, 1, None, 0], "cure": ["no", "junk", None, "no"]},
        index=[7, 7, 2, 1],
    )
    found = predict(trial, rows, "cure")
    assert (list(found.index), list(found.columns)) == ([7, 7, 2, 1], ["no", "=yes"])
    np.testing.assert_allclose(found["=yes"], [0.4, SEEN, PRIOR, 0.7])


def test_predict_says_what_the_table_lacks_or_gets_wrong(trial):
    with pytest.warns(UserWarning, match="no column for age"):
        found = predict(trial, pd.DataFrame({"drug": ["yes"]}), "cure")
    assert found["=yes"].tolist() == pytest.approx([SEEN])
    with pytest.raises(InputError, match="no column for any"):
        predict(trial, pd.DataFrame({"other": [1]}), "cure")
    with pytest.raises(InputError, match="column 'drug', row 2: the value is not one of"):
        predict(trial, pd.DataFrame({"drug": ["yes", "maybe"]}), "cure")


def test_the_site_variable_comes_from_the_option_the_file_name_or_a_column(result_of, tmp_path):
    result = result_of(
        {"Hospital": ["north", "south"], "x": ["0", "1"], "y": ["0", "1"]},
        [("Hospital", "y")],
        tables={"Hospital": [[0.5, 0.5]], "y": [[0.9, 0.1], [0.3, 0.7]]},
        study={"site_variable": "Hospital", "sites": {"south": {"columns": ["x", "y"]}}},
        sites={"north": 1, "south": 1},
    )
    (tmp_path / "south.csv").write_text("1,0\n")
    rows = pd.DataFrame({"x": [1]})

    def risk(data, **site):
        return pytest.approx(predict(result, data, "y", **site)["1"].item())

    assert risk(tmp_path / "south.csv") == 0.7
    assert risk(rows, site="North") == 0.1
    assert risk(rows.assign(Hospital="south")) == 0.7
    with pytest.warns(UserWarning, match="--site"):
        assert risk(rows) == 0.4
    with pytest.raises(InputError, match="no site 'east'"):
        risk(rows, site="east")


def test_the_query_command_prints_the_question_that_it_answered(saved, capsys):
    commands.query(saved, "drug", given=["cure==yes"], do=["age=71"])
    assert capsys.readouterr().out.splitlines() == [
        "P(drug | do(age=(60, inf)), cure==yes)",
        f"  no   {0.02 / 0.38:.4f}",
        f"  yes  {0.36 / 0.38:.4f}",
    ]
    for pairs, message in [(["drug"], "NAME=VALUE"), (["drug=no", "drug=yes"], "twice")]:
        with pytest.raises(InputError, match=message):
            commands.query(saved, "cure", given=pairs)


def test_the_predict_command_writes_a_private_and_inert_file(saved):
    rows, out = saved / "rows.csv", saved / "new" / "scores.csv"
    rows.write_text("id,age,drug\n@evil,30,0\n-7,,yes\n007,80,yes\n")
    commands.predict(saved, rows, "cure", out, keep=["ID"])
    header, *lines = csv.reader(out.read_text().splitlines())
    assert header == ["row", "id", "predicted", "P(cure=no)", "P(cure==yes)"]
    assert [line[:2] for line in lines] == [["2", "'@evil"], ["3", "-7"], ["4", "007"]]
    assert (lines[0][2], lines[2][2]) == ("'=yes", "no")
    assert [float(line[4]) for line in lines] == pytest.approx([0.7, SEEN, 0.4])
    assert out.stat().st_mode & 0o077 == 0


def test_the_predict_command_replaces_nothing_unasked_and_never_its_input(saved):
    rows, out = saved / "rows.csv", saved / "scores.csv"
    rows.write_text("age,drug\n30,no\n")
    out.write_text("mine")
    before = {file: file.read_bytes() for file in saved.iterdir()}
    for place, options, message in [
        (out, {}, "--overwrite"),
        (out, {"overwrite": True, "keep": ["id"]}, "no column 'id'"),
        (rows, {"overwrite": True}, "is an input"),
        (saved / "result.json", {"overwrite": True}, "is an input"),
        (saved, {"overwrite": True}, "not a file"),
        (rows / "x.csv", {}, "Cannot write in"),
    ]:
        with pytest.raises(InputError, match=message):
            commands.predict(saved, rows, "cure", place, **options)
    assert {file: file.read_bytes() for file in saved.iterdir()} == before
    commands.predict(saved, rows, "cure", out, overwrite=True)
    assert out.read_text().startswith("row,predicted")


def test_the_commands_are_installed_and_exit_with_2_on_bad_input(saved):
    def run(*words):
        command = [sys.executable, "-m", "fedcd", *words, "--target", "cure"]
        return subprocess.run(command, capture_output=True, text=True)

    answer = run("query", saved, "--do", "drug=yes", "--json")
    assert json.loads(answer.stdout)["=yes"] == pytest.approx(DONE)
    (saved / "rows.csv").write_text("age,drug\n30,perhaps\n")
    refusal = run("predict", saved, saved / "rows.csv", "--out", saved / "out.csv")
    assert (refusal.returncode, "row 2: 'perhaps'" in refusal.stderr) == (2, True)


def test_the_heart_model_predicts_as_pgmpy_does_from_its_export(heart_files, heart_study):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import XDSLReader

    result = fedcd.learn(heart_files, study=heart_study, progress=False)
    model = XDSLReader(string=export_files(result)["model.xdsl"]).get_model()
    with pytest.warns(UserWarning, match="Few patients"):
        found = predict(result, heart_files["hungarian"], "num")
    assert len(found) == 294
    # The file's first line is 28,1,2,130,132,0,2,185,0,0,?,?,?,0
    first = {"age": "lt_50", "sex": "male", "cp": "atypical", "trestbps": "ge_120_lt_140"}
    first |= {"chol": "lt_200", "fbs": "no", "restecg": "hypertrophy", "thalach": "gt_150"}
    first |= {"exang": "no", "oldpeak": "le_0"}
    expected = VariableElimination(model).query(["num"], first, show_progress=False).values
    np.testing.assert_allclose(found.loc[1], expected)


def test_predict_knows_the_missing_codes_of_the_site(trial):
    north = {"north": {"variables": {"age": {"missing": [9999]}}}}
    result = changed(trial, study={**trial.study, "sites": north})
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # As a number, 9999 would be far from the cuts.
        scores = predict(result, pd.DataFrame({"age": [9999], "rx": [1]}), "cure", site="north")
    assert scores["=yes"].tolist() == pytest.approx([SEEN])
