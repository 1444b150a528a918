"""How the server waits for its nodes, on a grid that the test controls."""

import time
from types import SimpleNamespace

import pytest
from flwr.common.constant import ErrorCode

from fedcd import FedcdError
from fedcd.study.errors import RoundFailed
from strategies.roster import Roster

SITES = {11: "north", 12: "south"}
RESTARTED = 10**9


class Grid:
    """Node 11 answers at once. Node 12 does so after `delay` polls, or fails with `code`."""

    def __init__(self, delay=0, code=None, online=(11, 12, 99)):
        self.delay, self.code, self.online = delay, code, online

    def get_nodes(self):
        since = "later" if self.delay == RESTARTED else "earlier"
        return [SimpleNamespace(node_id=node, last_activated_at=since) for node in self.online]

    def push_messages(self, messages):
        return [f"to {message.metadata.dst_node_id}" for message in messages]

    def pull_messages(self, pending):
        if self.code == "stalls":
            time.sleep(5)
        self.delay = RESTARTED if self.code == "restarts" else self.delay - 1
        for key in pending:
            if key == "to 11" or self.delay < 0:
                failed = key == "to 12" and self.code is not None
                yield SimpleNamespace(
                    metadata=SimpleNamespace(reply_to_message_id=key),
                    has_error=lambda failed=failed: failed,
                    error=SimpleNamespace(code=self.code, reason="QZ"),
                )


def exchange(grid, patience=30):
    roster = Roster(grid, SITES, patience)
    return roster.exchange(
        SimpleNamespace(metadata=SimpleNamespace(dst_node_id=n)) for n in roster.nodes
    )


def test_a_slow_site_is_waited_for_and_a_stranger_is_not_asked():
    assert [reply.metadata.reply_to_message_id for reply in exchange(Grid(delay=5))] == [
        "to 11",
        "to 12",
    ]


@pytest.mark.parametrize(
    ("grid", "retried", "message"),
    [
        (Grid(delay=10**6), True, "no answer"),
        (Grid(code=ErrorCode.CLIENT_APP_CRASHED), True, "the client failed"),
        (Grid(code=ErrorCode.NODE_UNAVAILABLE), True, "the node stopped"),
        (Grid(online=(11,)), False, "not connected"),
    ],
)
def test_a_missing_answer_names_its_site(grid, retried, message):
    with pytest.raises(FedcdError, match=f"^Site south: {message}") as raised:
        exchange(grid, patience=0.2)
    assert isinstance(raised.value, RoundFailed) == retried
    assert "QZ" not in str(raised.value)


def test_a_restarted_node_fails_the_round_long_before_patience_ends():
    with pytest.raises(RoundFailed, match=r"^Site south: the node stopped or was restarted"):
        exchange(Grid(code="restarts"), patience=600)


def test_patience_holds_while_the_grid_blocks():
    with pytest.raises(RoundFailed, match=r"^Sites north, south: no answer in 0.2 seconds"):
        exchange(Grid(code="stalls"), patience=0.2)


def test_a_node_that_does_not_come_back_is_lost():
    roster = Roster(grid := Grid(), SITES, 0.2)
    grid.online = (11,)
    with pytest.raises(FedcdError, match=r"^Site south: lost"):
        roster.gather_again()
