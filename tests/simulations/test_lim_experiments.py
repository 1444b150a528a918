"""The generator, the resumable runs and the command of the LiM experiments."""

import numpy as np
import pytest
from lim_support import chain
from typer.testing import CliRunner

from fedcd import InputError
from simulations.lim import real, trials
from simulations.lim.__main__ import command
from simulations.lim.generator import Model, directed
from simulations.lim.methods import METHODS


@pytest.mark.parametrize("seed", range(5))
def test_the_generator_follows_the_protocol(seed):
    rng = np.random.default_rng(seed)
    model = Model.random(8, rng)
    sizes = np.abs(model.weights[model.weights != 0])
    assert 7 <= len(sizes) <= 15
    assert 1 <= sizes.min() <= sizes.max() <= 2
    table = model.sample(20_000, rng)
    values = table[model.names].to_numpy()
    means = values @ model.weights
    assert np.abs(values - means).mean(axis=0)[~model.binary] == pytest.approx(1, abs=0.03)
    assert (values - 1 / (1 + np.exp(-means))).mean(axis=0)[model.binary] == pytest.approx(
        0, abs=0.02
    )
    holes = model.mask(table, "MAR", rng).isna().mean()
    assert holes[holes > 0].between(0.3, 0.61).tolist() == [True] * 4


def test_an_edge_counts_only_with_its_direction():
    found = directed([("a", "b"), ("c", "b"), ("a", "d")], [("a", "b"), ("b", "c")])
    assert (found.precision, found.recall, found.f1) == pytest.approx((1 / 3, 1 / 2, 2 / 5))


def test_an_experiment_resumes_and_draws_its_figure(tmp_path, monkeypatch):
    small = trials.Design([trials.Setting(3, 100), trials.Setting(3, 200)], ["laplace"], 1)
    monkeypatch.setitem(trials.EXPERIMENTS, "sizes", small)
    first = trials.run("sizes", ["logistic"], 1, tmp_path)
    monkeypatch.setitem(METHODS, "logistic", None)
    flags = ["--method", "logistic", "--method", "laplace", "--out", str(tmp_path)]
    done = CliRunner().invoke(command, ["experiment", "sizes", *flags])
    assert done.exit_code == 0
    assert (tmp_path / "lim-sizes.png").read_bytes().startswith(b"\x89PNG")
    assert trials.run("sizes", ["logistic"], 1, tmp_path).equals(first)
    (tmp_path / "sizes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="not a table of runs"):
        trials.run("sizes", ["laplace"], 1, tmp_path)


@pytest.mark.parametrize(
    ("method", "package"),
    [("pc", "causallearn"), pytest.param("lingam", "lingam", marks=pytest.mark.slow)],
)
def test_the_baselines_name_edges_from_cause_to_effect(method, package):
    pytest.importorskip(package)  # lingam needs an environment of its own, so CI leaves it out.
    table = chain(rows=3_000).drop(columns="c")
    table["z"] = np.random.default_rng(5).laplace(size=3_000)
    table["b"] += 2 * table.z
    assert sorted(METHODS[method]({"site": table}).edges) == [("a", "b"), ("z", "b")]


def test_boston_has_the_papers_columns_and_says_what_b_is(real_data, tmp_path):
    summary, edges, note = real.boston(real_data, tmp_path)
    assert "11 variables, from 506 rows" in summary
    assert "TAX -> INDUS" in edges
    assert "race" in note
