"""Each Strategy against the real ClientApp and NumPyClient, on a grid that needs no Ray."""

import json

import numpy as np
import pytest
from flwr.app import Context, Message, RecordDict
from flwr.serverapp import ServerApp
from flwr.supercore.task_identity import TaskIdentity
from private_support import STUDY
from support import CLINIC_EDGES, clinics, learn, pairs, write_csvs

from fedcd import FedcdError, InputError, Result, __version__
from fedcd.deployment.client_app import compact_records
from fedcd.deployment.engines.run_config import DEFAULTS, RunConfig
from fedcd.discovery.hc.mixtures import MIXTURES, MixedScores
from strategies import BY_NAME, FedEm, FedHcAipw, simulated_sites
from strategies.server_app import serve


class Grid:
    """Hands each message straight to the ClientApp, with the state of the node that it is for."""

    def __init__(self, files):
        self.app, self.replies = simulated_sites({file.stem: file for file in files}), {}
        self.nodes = {
            100 + place: Context(
                1,
                100 + place,
                {"partition-id": place, "num-partitions": len(files)},
                RecordDict(),
                {},
            )
            for place in range(len(files))
        }

    def get_node_ids(self):
        return list(self.nodes)

    def push_messages(self, messages):
        for message in messages:
            key = message.metadata.__dict__["_message_id"] = message.object_id
            self.replies[key] = self.app(message, self.nodes[message.metadata.dst_node_id])
            yield key

    def pull_messages(self, keys):
        return [self.replies.pop(key) for key in keys]


@pytest.fixture
def grid(tmp_path, monkeypatch):
    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
    return Grid(write_csvs(tmp_path, clinics()))


@pytest.mark.parametrize("name", [name for name in BY_NAME if name != "fed-dp"])
def test_the_class_chooses_the_algorithm_and_gives_the_local_graph(grid, name):
    result = BY_NAME[name](sites=3).start(grid)
    assert result.settings["strategy"] == name
    assert result.settings["masked"]
    assert result.edges == learn(clinics(), strategy=name).edges


def test_fed_dp_runs_under_masks_with_shared_noise(grid):
    result = BY_NAME["fed-dp"](sites=3, study=STUDY, epsilon=5).start(grid)
    assert (result.settings["masked"], result.to_dict()["privacy"]["trusted_peers"]) == (True, 2)
    assert {"stage", "outcome"} in map(set, pairs(result))


def test_a_subclass_runs_in_a_server_app_of_the_users_own(grid, tmp_path):
    class Mine(FedEm):
        pass

    app = ServerApp()

    @app.main()
    def main(grid, context):
        Mine(sites=3, max_parents=2, out=tmp_path / "result").start(grid)

    app(grid, Context(1, 0, {}, RecordDict(), {}))
    result = Result.load(tmp_path / "result")
    assert (result.settings["strategy"], pairs(result)) == ("fed-em", CLINIC_EDGES)


def test_a_subclass_sees_the_queries_and_decides_their_gains(grid):
    asked = []

    class Sceptic(FedHcAipw):
        def aggregate(self, queries, sums):
            asked.append(len(queries.batch))
            return np.minimum(super().aggregate(queries, sums), -1)

    assert Sceptic(sites=3, mixture="GW").start(grid).edges == ()
    assert asked == [4 * 3]


def test_an_added_mixture_runs_and_is_saved(grid, tmp_path, monkeypatch):
    monkeypatch.setitem(MIXTURES, "MINE", MixedScores("whole", "The scores were added my way"))
    FedHcAipw(sites=3, mixture="MINE", out=tmp_path / "result").start(grid)
    assert "added my way" in (tmp_path / "result" / "report.html").read_text()


def test_bad_arguments_are_refused_before_anything_is_sent():
    with pytest.raises(TypeError, match="'strategy'"):
        FedEm(strategy="fed-lim")
    with pytest.raises(InputError, match="fed-em score 'aic'"):
        FedEm(score="aic")


def test_a_setting_that_the_strategy_ignores_is_named(grid):
    notices = FedEm(sites=3, mixture="GW").start(grid).notices
    assert [notice for notice in notices if "mixture = GW was ignored" in notice]


def test_a_site_with_another_release_is_named_with_the_release_to_install(grid, tmp_path):
    current = grid.app
    header = {"protocol": 1, "kind": "Refusal", "arrays": [], "fields": {"site": "site1"}}

    def with_an_older_site(message, context):
        if context.node_config["partition-id"] != 1:
            return current(message, context)
        packet = [np.frombuffer(json.dumps(header).encode(), np.uint8)]
        return Message(compact_records(packet), reply_to=message)

    grid.app, roster = with_an_older_site, tmp_path / "roster.toml"
    roster.write_text("format_version = 1\n[nodes]\nsite0 = 100\nsite1 = 101\nsite2 = 102\n")
    with pytest.raises(FedcdError, match=rf"Site site1: .*Install fedcd {__version__} there"):
        FedHcAipw(sites=roster).start(grid)


def test_a_run_config_with_a_treatment_is_an_effect_and_names_what_it_ignores(grid):
    asked = {"treatment": "smoker", "outcome": "outcome", "adjust": "sex", "sites": 3}
    result = serve(grid, Context(1, 0, {}, RecordDict(), DEFAULTS | asked | {"mixture": "GW"}))
    assert result["risk_difference"].low > 0
    assert result.notices[-1] == "This job has no use for mixture, which it ignored."
    with pytest.raises(InputError, match="differential privacy"):
        RunConfig.parse(asked | {"epsilon": 3})
