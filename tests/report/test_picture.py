import io
import random
import warnings
import xml.etree.ElementTree as ET
from itertools import combinations, pairwise, permutations

import pytest
from PIL import Image

from fedcd.model.edge import Edge
from fedcd.report import layout as geometry
from fedcd.report import picture
from fedcd.report.canvas import png
from fedcd.report.layout import Box, arrange
from fedcd.report.picture import draw

SVG = "{http://www.w3.org/2000/svg}"


def random_dag(seed, most=30):
    rng = random.Random(seed)
    names = [f"v{i}" for i in range(rng.randint(2, most))]
    rng.shuffle(names)
    sizes = {name: (rng.uniform(36, 180), rng.choice([22, 35, 60])) for name in names}
    density = rng.choice([1, 2, 4]) / len(names)
    return sizes, [pair for pair in combinations(names, 2) if rng.random() < density]


def overlap(a, b, slack=1e-6):
    across = a.left < b.right - slack and b.left < a.right - slack
    return across and a.top < b.bottom - slack and b.top < a.bottom - slack


def check_geometry(layout, sizes, links):
    assert layout.boxes.keys() == sizes.keys()
    assert layout.routes.keys() == set(links)
    for name, box in layout.boxes.items():
        assert box.width >= sizes[name][0] and box.height >= sizes[name][1]
        assert box.left >= -1e-6 and box.right <= layout.width + 1e-6
        assert box.top >= 0 and box.bottom <= layout.height + 1e-6
    assert not any(overlap(a, b) for a, b in combinations(layout.boxes.values(), 2))
    for link, route in layout.routes.items():
        for name, (x, y) in zip(link, (route[0], route[-1]), strict=True):
            box = layout.boxes[name]
            assert box.left < x < box.right
            assert min(abs(y - box.top), abs(y - box.bottom)) < 1e-6
        for (x0, y0), (x1, y1) in pairwise(route):
            leg = Box(min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0))
            assert not any(overlap(leg, box) for box in layout.boxes.values())


def texts(svg):
    return ["".join(text.itertext()) for text in ET.fromstring(svg).iter(f"{SVG}text")]


@pytest.mark.parametrize("careful", [0, 300])
@pytest.mark.parametrize("seed", range(15))
def test_nothing_collides_and_parents_lie_above_children(seed, careful, monkeypatch):
    monkeypatch.setattr(geometry, "MOST_OPTIMISED_NODES", careful)
    sizes, links = random_dag(seed)
    layout = arrange(sizes, links, {})
    check_geometry(layout, sizes, links)
    assert all(layout.boxes[a].bottom < layout.boxes[b].top for a, b in links)
    linked = {name for link in links for name in link}
    for name in sizes.keys() - linked:
        assert all(layout.boxes[other].bottom < layout.boxes[name].top for other in linked)


@pytest.mark.parametrize("seed", range(15))
def test_tiers_are_ordered_even_if_links_run_against_them(seed):
    sizes, links = random_dag(seed, most=20)
    rng = random.Random(seed)
    linked = sorted({name for link in links for name in link})
    tier = {name: rng.choice([0, 1, 3]) for name in linked if rng.random() < 0.7}
    layout = arrange(sizes, links, tier)
    check_geometry(layout, sizes, links)
    for a, b in permutations(tier, 2):
        if tier[a] < tier[b] or (tier[a] == tier[b] and (a, b) in links):
            assert layout.boxes[a].bottom < layout.boxes[b].top
    for name, k in tier.items():
        top, bottom = layout.bands[k]
        assert top < layout.boxes[name].top < layout.boxes[name].bottom < bottom
    assert all(a[1] < b[0] for a, b in pairwise(sorted(layout.bands.values())))


def test_a_tree_has_no_crossings():
    names = [f"v{i}" for i in range(15)]
    random.Random(0).shuffle(names)
    links = [(names[(i - 1) // 2], names[i]) for i in range(1, 15)]
    routes = arrange(dict.fromkeys(names, (40, 22)), links, {}).routes.values()
    for a, b in combinations(routes, 2):
        if a[0][1] == b[0][1]:
            assert (a[0][0] < b[0][0]) == (a[-1][0] < b[-1][0])


def test_a_late_parent_sits_just_above_its_child():
    links = [("a", "b"), ("b", "c"), ("c", "d"), ("e", "d")]
    boxes = arrange(dict.fromkeys("abcde", (40, 22)), links, {}).boxes
    assert boxes["e"].top == boxes["c"].top


@pytest.mark.parametrize("shape", ["loose", "pairs", "star"])
def test_many_variables_do_not_form_one_long_row(shape):
    names = [f"v{i}" for i in range(100)]
    links = {
        "loose": [],
        "pairs": list(zip(names[::2], names[1::2], strict=True)),
        "star": [(names[0], name) for name in names[1:]],
    }[shape]
    layout = arrange(dict.fromkeys(names, (70, 22)), links, {})
    assert max(layout.width, layout.height) < 70 * len(names) * (0.4 if shape == "star" else 0.15)


def test_odd_names_stay_text():
    kept = ["$x^$", "$a$", "<b>&amp;", "\"q\" 'r'", "\\frac{", "Größe", "年龄", "]]>", "W" * 100]
    kept += ["many short words " * 5 + "end", "snake_case_" * 9]
    changed = {"a\x00\x1bb": "a\ufffd\ufffdb", "two\nlines": "two lines", "\ud800": "\ufffd"}
    names = [*kept, *changed, " "]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        files = draw(names, [Edge(a, b) for a, b in pairwise(names)])
    assert {*kept, *changed.values()} <= set(texts(files["svg"]))
    root = ET.fromstring(files["svg"])
    assert root.get("font-family").endswith("sans-serif")
    assert float(root.get("viewBox").split()[2]) < 400


@pytest.mark.parametrize("settled", [True, False])
def test_only_settled_edges_have_heads_and_only_unsettled_ones_have_dashes(settled):
    svg = draw(["a", "b"], [Edge("a", "b", settled)])["svg"]
    paths = list(ET.fromstring(svg).iter(f"{SVG}path"))
    # The legend holds one more line of the kind that is drawn.
    assert sum(path.get("fill") == picture.INK for path in paths) == 2 * settled
    assert sum("stroke-dasharray" in path.attrib for path in paths) == 2 * (not settled)
    assert ("Direction unsure" in texts(svg)) != settled


def test_a_head_from_knowledge_is_hollow_and_a_doubtful_link_is_dotted_with_no_head():
    known = Edge("a", "b", arrow=True, link=1.0, by_knowledge=True)
    doubtful = Edge("a", "c", arrow=False, link=0.4, by_knowledge=True)
    svg = draw(["a", "b", "c"], [known, doubtful])["svg"]
    paths = list(ET.fromstring(svg).iter(f"{SVG}path"))
    stem, head = (path for path in paths if path.get("class") == "edge v0 v1")
    (dots,) = (path for path in paths if path.get("class") == "edge v0 v2")
    assert (stem.get("stroke-dasharray"), head.get("fill")) == (None, "#ffffff")
    assert (dots.get("stroke"), dots.get("stroke-linecap")) == (picture.DOUBTFUL, "round")
    assert {"Link doubtful", "Direction from tiers or other knowledge"} <= set(texts(svg))


def test_tiers_keep_their_numbers_and_untiered_variables_are_explained():
    edges = [Edge("late", "free"), Edge("free", "early")]
    shown = texts(draw(["early", "free", "late"], edges, [["early"], [], ["late"]])["svg"])
    assert {"Tier 1", "Tier 3", "Variable in no tier"} <= set(shown)
    assert "Tier 2" not in shown


@pytest.mark.parametrize("names", [["only"], list("abcdefghijklmn")])
def test_a_graph_without_edges(names):
    files = draw(names, [], [names[:1]])
    assert set(texts(files["svg"])) == {*names, "No edge found"}
    darkest, lightest = Image.open(io.BytesIO(files["png"])).convert("L").getextrema()
    assert darkest < 80 and lightest == 255


def test_bytes_do_not_depend_on_the_order_of_the_input():
    sizes, links = random_dag(7)
    names, edges = list(sizes), [Edge(a, b, i % 3 > 0) for i, (a, b) in enumerate(links)]
    first = draw(names, edges, [names[:3], names[-3:]])
    assert draw(names[::-1], edges[::-1], [names[2::-1], names[-3:]]) == first


@pytest.mark.parametrize(
    ("points", "pixels"),
    [((240, 72), (1000, 300)), ((960, 96), (2000, 200)), ((2880, 72), (4000, 100))],
)
def test_a_png_has_300_dpi_on_a_page_and_at_least_100_at_its_own_size(points, pixels):
    drawing = '<svg xmlns="http://www.w3.org/2000/svg" width="{}pt" height="{}pt"/>'
    assert Image.open(io.BytesIO(png(drawing.format(*points), *points))).size == pixels


def test_the_png_is_bounded(monkeypatch):
    monkeypatch.setattr("fedcd.report.canvas.LONGEST_SIDE", 200)
    names = [f"v{i}" for i in range(60)]
    files = draw(names, [Edge(a, b) for a, b in pairwise(names)])
    assert max(Image.open(io.BytesIO(files["png"])).size) <= 200
    assert set(names) <= set(texts(files["svg"]))


def test_a_stronger_edge_is_thicker_and_darker():
    edges = [Edge("a", "b", True, 1.0, 1.0), Edge("a", "c", True, 0.3, 1.0)]
    svg = draw("abc", edges)["svg"]
    lines = {path.findtext(f"{SVG}title"): path for path in ET.fromstring(svg).iter(f"{SVG}path")}
    strong, weak = lines["a → b, strength 100%"], lines["a → c, strength 30%"]
    assert float(strong.get("stroke-width")) > 2 * float(weak.get("stroke-width"))
    assert strong.get("stroke") == picture.INK < weak.get("stroke")
    assert "Strength 100%" in texts(svg)
