import html
import json
import os
import re
import shutil
import subprocess
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import support
from analysis_cases import clinic, clinics
from support import learn

import fedcd
from fedcd.discovery.hc.mixtures import MIXTURES, MixedScores
from fedcd.report.page import methods, page
from fedcd.report.picture import svg
from fedcd.report.wording import percent
from fedcd.study.notices import note
from simulations.federation import Federation

ODD = [
    "<script>alert(1)</script>",
    "\"><img src=x onerror='1'>",
    "{{ 7 * 7 }}&amp;",
    "年龄",
    "W" * 90,
]


class Parsed(HTMLParser):
    """The tags of a page, and the text of each section and of each table row."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.sections, self.rows, self._open = [], {"": ""}, [], []
        self._section = ""
        self.feed(source)
        assert not self._open
        self.sections = {key: " ".join(text.split()) for key, text in self.sections.items()}
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag not in ("meta", "link", "input"):
            self._open.append(tag)
        if tag == "section":
            self._section = dict(attributes)["id"]
            self.sections[self._section] = ""
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.sections[self._section] += data
        if {"td", "th"} & set(self._open):
            self.rows[-1][-1] += data


def report(result):
    return page(result, svg(result.variables, result.edges, result.tiers)).decode()


def validated(frames, **options):
    narrow = {"strategy": "fed-hc-aipw", "score": "bic", "mixture": "LS,GS", "folds": 2}
    return fedcd.validate(frames, progress=False, bootstrap=3, **(narrow | options))


@pytest.fixture(scope="module")
def heart(heart_files, heart_study):
    return validated(heart_files, study=heart_study, target="num")


@pytest.fixture(scope="module")
def printer():
    if not find_spec("pgmpy"):
        pytest.skip("the benchmark networks come with pgmpy")
    return fedcd.learn(
        Federation("win95pts", 1.0).frames(), strategy="fed-hc-aipw", bootstrap=1, progress=False
    )


@pytest.fixture(scope="module")
def odd():
    frames = {
        name: clinic(300, k).set_axis(ODD, axis=1).replace("l1", "<b>1</b>")
        for k, name in enumerate(ODD[:3])
    }
    return validated(frames, target=ODD[1], study={"knowledge": {"tiers": [ODD[:2], ODD[2:]]}})


def test_the_page_holds_the_results_numbers(heart):
    parsed = Parsed(report(heart))
    assert ["chol", "22%", "0%", "8%", "100%", "28%"] in parsed.rows
    assert ["slope", "oldpeak", "hungarian, switzerland, va"] in parsed.rows
    assert ["under 50", "female", "87%", "13%", "72"] in parsed.rows
    assert ["restecg", "0.63", "cleveland", "hypertrophy", "49%", "6%"] in parsed.rows
    for edge in heart.edges:
        name = (
            f"{edge.source} {'→' if edge.directed else '⋯' if edge.doubtful else '—'} {edge.target}"
        )
        row = next(row for row in parsed.rows if row[0].removesuffix(" case mix") == name)
        assert [*row[2:4], row[6]] == list(
            map(percent, (edge.link, edge.confidence, edge.strength))
        )
        assert (row[1] == "unsure") != edge.oriented
    assert ["present", f"{heart.to_dict()['validation']['grid'][0]['auc_out']:.3f}"] in parsed.rows
    assert all(notice in parsed.sections["warnings"] for notice in heart.notices)
    assert "Tier 4" in parsed.sections["graph"] and "Strength 100%" in parsed.sections["graph"]
    for words in ("920 records at 4 sites", "3 bootstrap resamples", "2-fold", "No hidden common"):
        assert words in parsed.sections["methods"]
    assert all([name, version] in parsed.rows for name, version in heart.versions.items())


def test_names_stay_text_and_nothing_points_outside(odd):
    source = report(odd)
    parsed = Parsed(source)
    assert not {tag for tag, _ in parsed.tags} & {"script", "img", "iframe", "object", "form"}
    ids = [own["id"] for _, own in parsed.tags if "id" in own]
    assert len(ids) == len(set(ids))
    for _, own in parsed.tags:
        assert "src" not in own and not any(key.startswith("on") for key in own)
        assert own.get("href", "data:,") in ("data:,", *(f"#{each}" for each in ids))
    assert not re.search(r"url\(|@import|https?:|<b>1</b>", source)
    assert all(name in parsed.sections["graph"] for name in ODD)


def test_a_plain_run_without_edges_or_holes():
    result = fedcd.learn(
        clinic(30, 0, holes=False)[["a", "e"]], strategy="fed-hc-aipw", progress=False
    )
    sections = Parsed(report(result)).sections
    assert "No link was found" in sections["links"] and "warnings" not in sections
    assert "No value is missing" in sections["missingness"]
    assert "not cross-validated" in sections["validation"]


def test_a_result_with_no_optional_section():
    result = fedcd.learn(clinics(100), strategy="fed-hc-aipw", progress=False)
    bare = result.model_copy(update=dict.fromkeys(("tables", "missingness", "shifts")))
    bare = bare.with_notices(note("odd-text", "a\x00\ud800b"))
    sections = Parsed(report(bare)).sections
    assert "no fitted model" in sections["model"] and "a\ufffd\ufffdb" in sections["warnings"]


def test_a_mixture_that_a_user_added_is_described_by_its_own_words(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setitem(MIXTURES, "MINE", MixedScores("whole", "The scores met in my own way"))
        fedcd.learn(clinics(100), mixture="MINE", out=tmp_path, progress=False)
    assert "The scores met in my own way (mixture MINE)" in (tmp_path / "report.html").read_text()
    assert "(mixture MINE)" in report(fedcd.Result.load(tmp_path))


def test_fed_em_is_said_to_fill_in_values_and_not_to_weight():
    text = Parsed(report(fedcd.learn(clinics(300), strategy="fed-em", progress=False))).sections
    assert "filled in" in text["missingness"] and "weighted" not in text["missingness"]


def test_sites_come_in_the_order_of_their_numbers():
    result = fedcd.learn({f"Clinic {k}": clinic(40, k) for k in (10, 9)}, progress=False)
    assert ["Variable", "All sites", "Clinic 9", "Clinic 10"] in Parsed(report(result)).rows


def test_shares_never_round_to_none_or_all():
    assert list(map(percent, (0, 0.004, 0.5, 0.996, 1))) == ["0%", "<1%", "50%", ">99%", "100%"]


MEASURE = """<script>addEventListener("load", () => {
  document.querySelectorAll("details").forEach(each => each.open = true);
  const labels = [...document.querySelectorAll("#graph svg text")];
  const boxes = labels.map(each => each.getBoundingClientRect());
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const found = {
    requests: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth - innerWidth,
    labels: labels.map(each => each.textContent),
    overlaps: boxes.filter((a, i) => boxes.slice(0, i).some(b => meet(a, b))).length,
    smallest: Math.min(...boxes.map(box => box.height)),
    zoom: !!document.querySelector("#zoom-graph"),
    dots: [...document.querySelectorAll(".forest circle")].map(dot => {
      const own = dot.getBoundingClientRect(), plot = dot.parentNode.getBoundingClientRect();
      return own.width > 4 && meet(own, plot);
    }),
  };
  document.body.textContent = JSON.stringify(found);
})</script>"""


CHOOSE = """<script>addEventListener("load", () => {
  const shown = selector => [...document.querySelectorAll(selector)].filter(
    each => each.getClientRects().length && getComputedStyle(each).opacity == 1);
  const state = () => ({
    panels: shown(".variable").map(panel => panel.querySelector("h3 bdi").textContent),
    rows: shown(".variable tbody tr").map(row => row.cells[0].textContent.trim()),
    lines: shown("#graph path.edge:has(title)").map(line => line.textContent.split(",")[0]),
  });
  const before = state();
  [...document.querySelectorAll("#graph svg a")].find(name => name.textContent.trim() == "stage")
    .dispatchEvent(new MouseEvent("click", {bubbles: true}));
  setTimeout(() => document.body.textContent = JSON.stringify({before, after: state()}));
})</script>"""


def in_chromium(source, folder, script=MEASURE):
    """What the script finds, and the paths that the browser asked for."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    # Without its content policy, so that the script runs and any request would really be made.
    served = re.sub(r"<meta http-equiv[^>]*>", "", source).replace("</body>", f"{script}</body>")
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(served.encode())

    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1200,900 --dump-dom"
    flags += " --virtual-time-budget=1000"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/report.html"
        command = [browser, *flags.split(), f"--user-data-dir={folder}", address]
        try:
            done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        finally:
            server.shutdown()
    return json.loads(html.unescape(re.findall(r"<body>(\{.*\})", done.stdout)[0])), asked


@pytest.mark.parametrize(("case", "variables"), [("heart", 14), ("printer", 76), ("odd", 5)])
def test_in_a_browser(case, variables, request, tmp_path):
    result = request.getfixturevalue(case)
    found, asked = in_chromium(report(result), tmp_path)
    assert asked == ["/report.html"] and found["requests"] == 0
    assert len(result.variables) == variables and set(result.variables) <= set(found["labels"])
    assert found["overflow"] <= 0 and found["overlaps"] == 0
    assert found["smallest"] >= 10 or found["zoom"]
    assert len(found["dots"]) == 12 * bool(result.validation) and all(found["dots"])


def test_choosing_a_variable_in_a_browser_shows_its_causes_and_effects(tmp_path):
    sites = support.clinics()
    for frame in sites.values():
        frame["cough"] = frame.smoker.where(frame.index % 4 > 0, "no")
    tiers = [["sex", "smoker"], ["stage", "cough"], ["outcome"]]
    result = learn(sites, study={"knowledge": {"tiers": tiers}})
    states, asked = in_chromium(report(result), tmp_path, CHOOSE)
    before, after = states["before"], states["after"]
    assert asked == ["/report.html"]
    assert not before["panels"] and "smoker → cough" in before["lines"]
    assert after["panels"] == ["stage"]
    assert after["rows"] == ["Its causes", "sex", "smoker", "Its effects", "outcome"]
    assert sorted(after["lines"]) == ["sex → stage", "smoker → stage", "stage → outcome"]


def test_the_methods_follow_the_model_that_gave_the_graph():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    noise = rng.uniform(-0.5, 0.5, 1500)
    for y, model in ((x + noise, "linear"), (x + 2 * x**2 + noise, "additive")):
        result = learn(pd.DataFrame({"x": x, "y": y}), strategy="fed-lim")
        text = " ".join([*methods.paragraphs(result), *dict(methods.assumptions(result))])
        linear = model == "linear"
        assert result.model == model
        assert ("Zeng" in text, "Linear effects" in text) == (linear, linear)
        assert ("search over an additive model" in text) != linear


def test_in_a_browser_an_effect_shows_the_graph_around_it(heart_files, heart_study, tmp_path):
    graph = learn(heart_files, study=heart_study)
    asked = {"treatment": "fbs", "outcome": "num", "out": tmp_path / "effect", "progress": False}
    fedcd.effect(heart_files, graph=graph, **asked)
    stored = fedcd.EffectResult.load(tmp_path / "effect").graph
    touching = [edge for edge in graph.edges if {edge.source, edge.target} & {"fbs", "num"}]
    assert list(map(vars, stored.edges)) == list(map(vars, touching))
    source = (tmp_path / "effect" / "report.html").read_text()
    script = MEASURE.replace("#graph svg text", "svg .name text")
    found, requested = in_chromium(source, tmp_path / "browser", script)
    assert requested == ["/report.html"] and found["overlaps"] == 0 and found["overflow"] <= 0
    assert {"fbs", "num", "age"} <= set(found["labels"]) < set(graph.variables)
