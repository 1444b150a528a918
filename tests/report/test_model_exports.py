"""The exports, read back by the tools that they are for."""

import json
import os
import re
import shutil
import subprocess
from itertools import product
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcd.report.exports import EXPORT_FILES, export_files
from fedcd.report.exports.identifiers import identifiers, level_identifiers

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

AWKWARD = {
    "lymph_node": ["0", "1", "10"],
    "âge (années)": ["(-inf, -0.5]", "(-0.5, 5]", "(5, inf)"],
    "age_annees": ["[0, 5)", "ER+", "ER-", "01", "-1", "1.5"],
    '=HYPERLINK("x")': ['"yes"', "it's", "=1+1"],
    'a"]; evil -> x; //': ["a b", "a_b", "A_B", "a,b"],
    "</node><node id='x'/>&amp;": ["<5", ">5", "]]>", "};"],
    "back\\slash\\N\\": ["table", "default", "table1", "variable", "node"],
    "年龄": ["男", "女"],
    "性别\x01": ["/* a", "b */"],
    "stable2": ["yes", "no"],
    "variable": ["probability", "network"],
    "dag": ["e1", "E", "nan"],
    "%5: 1yr": ["data", "states"],
    "constant": ["only"],
    "never seen": [],
    "alone": ["true", "false"],
}
NAMES = list(AWKWARD)


ARCS = [(0, 3), (2, 3), (1, 3), (3, 4), (5, 4), (6, 5), (7, 8), (9, 7), (6, 9), (10, 11), (11, 12)]
ARCS += [(13, 12), (14, 8), (1, 0)]


@pytest.fixture(scope="module")
def result(result_of):
    edges = [(NAMES[a], NAMES[b], a % 2 == 0) for a, b in ARCS]
    return result_of(AWKWARD, edges, tables={"alone": [[1 - 3e-12, 3e-12]]})


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for name, content in export_files(result).items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def meaning(folder):
    return json.loads((folder / "names.json").read_bytes())["variables"]


def assert_same_tables(result, meaning, probability, tolerance):
    """Compare every cell, finding it through names.json alone."""
    ids = {entry["name"]: identifier for identifier, entry in meaning.items()}
    assert list(ids) == NAMES
    states = {}
    for name, labels in AWKWARD.items():
        assert list(meaning[ids[name]]["levels"].values()) == labels
        states[name] = list(meaning[ids[name]]["levels"]) or ["unobserved"]
    for name, table in result.to_dict()["tables"].items():
        family = [*table["parents"], name]
        cells = product(*(states[member] for member in family))
        found = [
            probability(ids[name], dict(zip(map(ids.get, family), cell, strict=True)))
            for cell in cells
        ]
        np.testing.assert_allclose(found, np.ravel(table["probabilities"]), rtol=tolerance)


def named(meaning, arcs):
    return {(meaning[a]["name"], meaning[b]["name"]) for a, b in arcs}


def arcs_of(result):
    return {(edge.source, edge.target) for edge in result.edges}


@pytest.mark.parametrize("kind", ["bif", "net", "xdsl"])
def test_pgmpy_reads_the_same_probabilities(kind, result, folder, meaning):
    from pgmpy import readwrite

    model = getattr(readwrite, f"{kind.upper()}Reader")(str(folder / f"model.{kind}")).get_model()
    assert model.check_model()
    assert (set(model.nodes), named(meaning, model.edges)) == (set(meaning), arcs_of(result))

    def probability(child, cell):
        cpd = model.get_cpds(child)
        return cpd.values[tuple(cpd.state_names[v].index(cell[v]) for v in cpd.variables)]

    assert_same_tables(result, meaning, probability, 1e-15)


@pytest.mark.parametrize("kind", ["bif", "net", "xdsl"])
def test_pyagrum_reads_the_same_probabilities(kind, result, folder, meaning):
    model = pytest.importorskip("pyagrum").loadBN(str(folder / f"model.{kind}"))
    arcs = [(model.variable(a).name(), model.variable(b).name()) for a, b in model.arcs()]
    assert (model.names(), named(meaning, arcs)) == (set(meaning), arcs_of(result))
    assert_same_tables(result, meaning, lambda child, cell: model.cpt(child)[cell], 1e-6)


def test_graphml_keeps_names_and_marks(result, folder, meaning):
    graph = nx.read_graphml(folder / "graph.graphml")
    name = {node: node if node in NAMES else meaning[node]["name"] for node in graph}
    assert list(name.values()) == NAMES
    assert all(re.fullmatch(r"[\w.:-]+", node) for node in graph), "ids are XML name tokens"
    assert {"lymph_node", "年龄"} <= set(graph)
    assert graph.nodes["age_annees_2"]["label"] == "âge (années)"
    marks = {(name[a], name[b]): settled for a, b, settled in graph.edges(data="settled")}
    assert marks == {(edge.source, edge.target): edge.settled for edge in result.edges}


def test_a_bootstrap_shows_in_graphml_and_dot(result_of):
    files = export_files(result_of({"a": "xy", "b": "xy"}, [("a", "b", True, 0.85, 1.0)]))
    marks = nx.parse_graphml(files["graph.graphml"]).edges["a", "b"]
    assert marks == {"settled": True, "strength": 0.85, "direction": 1, "arrow": True}
    assert (
        b'"a" -> "b" [settled="true", strength="0.85", direction="1.0", arrow="true"];'
        in files["graph.dot"]
    )


def test_dot_holds_the_graph_and_nothing_else(result, folder, meaning):
    (graph,) = pytest.importorskip("pydot").graph_from_dot_file(folder / "graph.dot", "utf-8")

    def name(quoted):
        return quoted[1:-1] if quoted[1:-1] in NAMES else meaning[quoted[1:-1]]["name"]

    assert [name(node.get_name()) for node in graph.get_nodes()] == NAMES
    dashed = {
        (name(edge.get_source()), name(edge.get_destination())): edge.get("style") == "dashed"
        for edge in graph.get_edges()
    }
    assert dashed == {(edge.source, edge.target): not edge.settled for edge in result.edges}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_the_names_as_they_are(folder):
    drawn = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", folder / "graph.dot"]))
    texts = [element.text for element in drawn.findall(".//{*}text")]
    assert sorted(texts) == sorted(name.replace("\x01", "\ufffd") for name in NAMES)
    assert len(drawn.findall(".//*[@class='edge']")) == len(ARCS)


def test_pgmpy_reads_the_dagitty_text(result, folder, meaning):
    from pgmpy.base import DAG

    graph = DAG.from_dagitty(filename=str(folder / "graph.dagitty"))
    assert (set(graph.nodes), named(meaning, graph.edges)) == (set(meaning), arcs_of(result))


def test_a_result_without_tables_gets_the_graph_formats(result):
    assert set(export_files(result)) == set(EXPORT_FILES)
    files = export_files(result.model_copy(update={"tables": None}))
    assert set(files) == {"graph.dot", "graph.graphml", "graph.dagitty", "names.json"}


def test_stand_ins_stay_readable():
    assert identifiers(["blood pressure", "Größe", "p53", "5yr", "blood_pressure"]) == [
        *("blood_pressure_2", "Gro_e", "p53", "v5yr", "blood_pressure")
    ]
    labels = ["(-inf, 0]", "(0, 1.5]", "[50, inf)", "ER+", "ER-", "-1", "2", "non-anginal"]
    assert level_identifiers(labels) == [
        *("le_0", "gt_0_le_1_5", "ge_50", "ER_plus", "ER_minus", "minus_1", "2", "non_anginal")
    ]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.text() | st.text("aA_2 -é", max_size=4), min_size=1, max_size=8, unique=True))
def test_any_texts_get_distinct_plain_stand_ins(texts):
    for found in (identifiers(texts), level_identifiers(texts)):
        assert len({each.lower() for each in found}) == len(found) >= len(texts)
        assert all(re.fullmatch(r"[A-Za-z]\w*|\d+", each, re.ASCII) for each in found)


READ_IN_R = """
model <- bnlearn::read.%s("model.%s")
for (node in model) cat(node$node, node$parents, ":", sprintf("%%.17g", node$prob), "\\n")
"""


@pytest.mark.parametrize("kind", ["bif", "net"])
@pytest.mark.slow  # It needs R, which takes long to install.
def test_bnlearn_reads_the_same_probabilities(kind, result, folder, meaning):
    if not (rscript := os.environ.get("FEDCD_RSCRIPT")):
        pytest.skip("FEDCD_RSCRIPT does not name an Rscript with bnlearn")
    command = [rscript, "-e", READ_IN_R % (kind, kind)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    levels = {name: list(entry["levels"]) or ["unobserved"] for name, entry in meaning.items()}
    tables = {}
    for line in done.stdout.splitlines():
        family, numbers = map(str.split, line.split(":"))
        shape = [max(len(levels[name]), 2) for name in family]
        tables[family[0]] = family, np.array(numbers, float).reshape(shape, order="F")

    def probability(child, cell):
        family, table = tables[child]
        return table[tuple(levels[name].index(cell[name]) for name in family)]

    assert_same_tables(result, meaning, probability, 1e-9)
