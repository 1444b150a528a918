"""fed-em from end to end."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedcd
from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.pipeline import pipeline
from fedcd.discovery.tables import tables
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.checkpoint import Checkpoint
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Answers
from fedcd.federation.resilience import Resilience
from fedcd.site.gate import Site
from fedcd.site.policy import Policy
from fedcd.site.sources import FileSource, TableSource
from fedcd.study.errors import ProtocolError
from fedcd.study.file_options import FileOptions
from fedcd.study.schema import Variable
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study, load_study
from fedcd.sums.tables.batch import Batch
from simulations.em.__main__ import command
from simulations.em.table import Key, Run
from simulations.experiment import Experiment
from simulations.federation import Federation
from simulations.masks import draw_causes, mask
from simulations.metrics import compare

SETTINGS = Settings(strategy="fed-em", score="bayes")
SMALL = Federation("asia", seed=3, rows=600)


def learn(sites, **settings):
    return fedcd.learn(sites, **{"strategy": "fed-em", "progress": False} | settings)


def pairs(result):
    return [(edge.source, edge.target) for edge in result.edges]


def skeleton(result):
    return {"".join(sorted(pair)) for pair in pairs(result)}


def noisy(rng, values, flip=0.15):
    return values ^ (rng.random(len(values)) < flip)


@pytest.fixture(scope="module")
def small():
    return learn(SMALL.frames(3))


def test_it_recovers_alarm_far_better_than_the_hill_climb_within_60_rounds():
    federation = Federation("alarm", 2.0, "MNAR", 50)
    em, climb = (learn(federation.frames(), strategy=name) for name in ("fed-em", "fed-hc-aipw"))
    assert compare(pairs(em), federation.true_edges).f1 > 0.85
    assert compare(pairs(climb), federation.true_edges).f1 < 0.7
    assert em.rounds <= 60


@pytest.mark.parametrize("seed", range(3))
def test_independent_variables_with_mnar_holes_get_hardly_an_edge(seed):
    rng, sites = np.random.default_rng(seed), {}
    for name in "abcde":
        complete = (rng.random((20, 1000)) ** 2 * 3).astype(np.uint8)
        codes = mask(complete, draw_causes([()] * 20, "MNAR", rng), rng)
        sites[name] = pd.DataFrame(codes.T).add_prefix("v").replace(255, np.nan)
    assert len(learn(sites, seed=seed).edges) <= 1


def test_the_order_of_sites_columns_and_rows_changes_nothing(small):
    frames = reversed(SMALL.frames(3).items())
    shuffled = {name: own.sample(frac=1, random_state=0).iloc[:, ::-1] for name, own in frames}
    assert learn(shuffled).edges == small.edges and len(small.edges) >= 5


def test_a_batch_that_takes_several_rounds_gives_the_same_graph(small, monkeypatch):
    pieces = Batch.pieces
    monkeypatch.setattr(Batch, "pieces", lambda batch: pieces(batch, 2000))
    split = learn(SMALL.frames(3))
    assert split.edges == small.edges and split.rounds > small.rounds


@pytest.mark.parametrize("score", ["bayes", "bdeu", "bic"])
def test_each_score_finds_a_collider(score):
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 2000)) < 0.5
    frame = pd.DataFrame({"a": a, "b": b, "c": noisy(rng, a & b)}).astype(float)
    holed = frame.mask(rng.random(frame.shape) < 0.3)
    result = learn({"x": holed[:900], "y": holed[900:]}, score=score)
    assert result.edges == (fedcd.Edge("a", "c"), fedcd.Edge("b", "c"))


def test_prior_knowledge_and_the_cap_on_parents_hold_against_the_data(small):
    (a, b), (c, d) = pairs(small)[0], pairs(small)[-1]
    names = sorted(set(SMALL.names) - {a, b})
    knowledge = {
        "required": [[b, a]],
        "forbidden": [[c, d], [d, c]],
        "tiers": [names[3:], names[:3]],
    }
    found = pairs(
        learn(SMALL.frames(3), study={"format_version": 1, "knowledge": knowledge}, max_parents=1)
    )
    assert (b, a) in found and not {(c, d), (d, c)} & set(found)
    assert not any(x in names[:3] and y in names[3:] for x, y in found)
    assert len({child for _, child in found}) == len(found) >= 3


def test_it_says_when_its_own_cap_on_parents_is_reached(monkeypatch):
    monkeypatch.setattr(tables, "MOST_PARENTS", 1)
    assert any("Set max-parents" in notice for notice in learn(SMALL.frames(3)).notices)


def test_it_names_the_pairs_whose_table_is_too_large_to_try():
    codes = [f"level {n % 30}" for n in range(300)]
    result = learn({"only": pd.DataFrame({"a": codes, "b": codes})}, site_effects="off")
    assert not result.edges and any("between 'a' and 'b'" in text for text in result.notices)


def test_counts_that_no_rows_can_give_stop_the_run():
    schema = tuple(Variable(name=name, levels=("n", "y")) for name in "ab")
    plan = tables.search_tables(Agreement(schema, {"x": 9}, (), {}, ()), Study(), SETTINGS)
    with pytest.raises(ProtocolError, match="cannot give"):
        plan.send(Answers({}, np.full((request := next(plan)).sums_size(), -1), request))


@pytest.mark.parametrize("seed", range(5))
def test_a_variable_of_one_small_site_gets_its_true_edge_and_no_other(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((6000, 8)) < 0.5, columns=list("abcdefgh"))
    frame["x"], frame["y"] = noisy(rng, frame["a"], 0.3), rng.random(6000) < 0.5
    sites = {"small": frame[:300], "large": frame[300:].drop(columns=["x", "y"])}
    assert skeleton(learn(sites)) == {"ax"}


def test_variables_that_no_site_holds_together_get_no_edge():
    rng = np.random.default_rng(0)
    a = rng.random(2000) < 0.5
    b = noisy(rng, a)
    frame = pd.DataFrame({"a": a, "b": b, "c": noisy(rng, b, 0.02)})
    sites = {"x": frame[:1000][["a", "b"]], "y": frame[1000:][["a", "c"]]}
    assert skeleton(learn(sites)) == {"ab", "ac"}


@pytest.mark.parametrize(
    "columns",
    [
        {"a": ["x", "y", None] * 5},
        {"a": ["x"], "b": ["y"]},
        {"a": ["x", "y"] * 9, "same": ["x"] * 18, "empty": [None] * 18},
    ],
)
def test_tables_with_nothing_to_learn_give_an_empty_graph(columns):
    assert learn({"only": pd.DataFrame(columns)}).edges == ()


class Restarting:
    """A site under the default policy that is a new process in every round."""

    def __init__(self, name, source, last_round=None):
        self.arguments, self.rounds, self.last_round = (name, source, {}, Policy()), 0, last_round

    def handle(self, packet):
        self.rounds += 1
        if self.rounds == self.last_round:
            raise ConnectionError
        return Site(*self.arguments, secret=b"kept").handle(packet)


def deployed(sites, study, checkpoint=None):
    cost, quiet = Cost(), lambda _line: None
    plan = Resilience(study, True, checkpoint, cost, quiet).wrap(pipeline(study, SETTINGS, cost))
    try:
        return run_plan(plan, sites, cost, quiet).edges
    finally:
        plan.close()


def test_a_masked_run_that_is_interrupted_resumes_to_the_local_graph(small, tmp_path):
    def sites(last_round):
        return [
            Restarting(name, TableSource(read_table(frame, FileOptions(), name)), last_round)
            for name, frame in SMALL.frames(3).items()
        ]

    with pytest.raises(ConnectionError):
        deployed(sites(20), Study(), Checkpoint(tmp_path, Study(), SETTINGS))
    resumed = sites(None)
    assert deployed(resumed, Study(), Checkpoint(tmp_path, Study(), SETTINGS)) == small.edges
    assert resumed[0].rounds < small.rounds - 10


def test_the_heart_hospitals_answer_under_the_default_policy(heart_files, heart_study):
    sites = [Restarting(name, FileSource(path)) for name, path in heart_files.items()]
    found = {(edge.source, edge.target) for edge in deployed(sites, load_study(heart_study))}
    assert {("age", "num"), ("sex", "num"), ("num", "cp"), ("num", "thal")} <= found
    assert len(found) < 28


def test_the_bootstrap_shares_the_rounds_and_keeps_the_graph(small, tmp_path):
    result = learn(SMALL.frames(3), bootstrap=3, out=tmp_path)
    assert pairs(result) == pairs(small) and result.rounds <= small.rounds + 1
    assert max(edge.strength for edge in fedcd.Result.load(tmp_path).edges) == 1


@pytest.mark.ray
@pytest.mark.slow
def test_flower_gives_the_local_graph(small):
    assert learn(SMALL.frames(3), engine="ray").edges == small.edges


def test_the_benchmark_prints_the_means_of_its_runs_and_resumes(tmp_path):
    arguments = ["--out", str(tmp_path), "--network", "asia", "--ratio", "9", "--seeds", "1"]
    first = CliRunner().invoke(command, [*arguments, "--ablation"])
    runs = Experiment(tmp_path / "em-runs.csv", Key, Run).runs
    assert len(runs) == 7 and (tmp_path / "em-mnar.png").read_bytes().startswith(b"\x89PNG")
    for key, run in runs.items():
        assert f"| {key.learner} | {run.f1:.2f} |" in " ".join(first.stdout.split())
    federation = Federation("asia", 9, "MNAR", 0)
    direct = compare(pairs(learn(federation.frames())), federation.true_edges)
    assert [run.f1 for key, run in runs.items() if key.learner == "fed-em-off"] == [direct.f1]
    assert CliRunner().invoke(command, [*arguments, "--ablation"]).stdout == first.stdout
    assert Experiment(tmp_path / "em-runs.csv", Key, Run).runs == runs


def test_a_parent_that_shows_only_beside_another_is_found_without_being_a_candidate(monkeypatch):
    monkeypatch.setattr("fedcd.discovery.tables.pool.CANDIDATES", 1)
    monkeypatch.setattr("fedcd.discovery.tables.pool.NEAR", 1)
    rng = np.random.default_rng(0)
    a, b, *others = rng.random((14, 3_000)) < 0.5
    c = rng.random(3_000) < np.array([[0.05, 0.45], [0.95, 0.55]])[a * 1, b * 1]
    frame = pd.DataFrame({"a": a, "b": b, "c": c} | dict(zip("defghijklmno", others, strict=True)))
    # `b` alone says nothing of `a` or of `c`, so it may be the second parent of either.
    assert skeleton(learn({"site": frame}, site_effects="off")) in ({"ac", "bc"}, {"ac", "ab"})
