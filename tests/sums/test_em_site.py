"""What a site answers to fed-em, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import ask
from fedcd.site.gate import Site
from fedcd.site.policy import OPEN, Policy
from fedcd.site.sources import TableSource
from fedcd.study.file_options import FileOptions
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.request import Answer, Refusal
from fedcd.sums.sample import Sample
from fedcd.sums.tables.completed import MAX_WEIGHT, CompletedTables
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.wire import encode, from_fixed

A, B, SEEN_A, SEEN_B, CONSTANT = range(5)
IN_CLEAR = ("tables",)


def request(**changes):
    """The table of a and b, under a network in which b copies a."""
    fields = {
        "parent_counts": [0, 1],
        "parents": [A],
        "weights": [MAX_WEIGHT, MAX_WEIGHT, MAX_WEIGHT, 1, 1, MAX_WEIGHT],
        "groups": [0, 0, 1, 0],
        "members": [A, B],
        "variables": tuple(Variable(name=name, levels=("n", "y")) for name in "ab"),
        "correction": Correction(weighting="aipw", alpha=0.01, max_conditioning=3),
        "study": Study(),
        "seed": 0,
    } | changes
    arrays = {k: np.array(v, np.int64) for k, v in fields.items() if isinstance(v, list)}
    return CompletedTables.model_construct(**fields | arrays)


def site(rows, policy=OPEN):
    """`rows` counts each pair of values of a and b, with a dash for a hole."""
    values = [[None if v == "-" else v for v in row] for row, n in rows.items() for _ in range(n)]
    table = read_table(pd.DataFrame(values, columns=["a", "b"]), FileOptions(), "rows")
    return Site("here", TableSource(table), policy=policy)


def reply(at, **changes):
    answer = ask(at, encode(request(**changes)))[0]
    if isinstance(answer, Refusal):
        return answer
    return answer.model_copy(update={"sums": from_fixed(answer.sums)})


ROWS = {"nn": 5, "yn": 4, "yy": 6, "y-": 7, "-n": 3}


def test_each_row_counts_once_and_observed_columns_drop_their_holes():
    assert reply(site(ROWS)).sums.tolist() == [8, 4, 0, 13]
    assert reply(site(ROWS), members=[SEEN_A, SEEN_B]).sums.tolist() == [5, 4, 0, 6]
    assert reply(site(ROWS), members=[SEEN_A, B]).sums.tolist() == [5, 4, 0, 13]
    assert reply(site(ROWS), members=[SEEN_B, CONSTANT]).sums.tolist() == [12, 6]


def test_a_restarted_site_gives_the_same_answer():
    rows, used = {**ROWS, "--": 300}, site({**ROWS, "--": 300})
    others = {tuple(reply(used, seed=seed).sums) for seed in range(1, 6)}
    assert reply(used).sums.tolist() == reply(site(rows)).sums.tolist()
    assert len(others) > 1


def test_folds_are_completed_apart():
    at = site(ROWS)
    train, test = (reply(at, sample=Sample(kind=kind, folds=5)).sums for kind in ("train", "test"))
    assert (train + test).tolist() == [8, 4, 0, 13] and test.sum() == 5


def test_an_empty_fold_gives_an_empty_table():
    at = site({"nn": 1, "y-": 1})
    totals = [reply(at, sample=Sample(kind="test", index=fold)).sums.sum() for fold in range(10)]
    assert sorted(totals) == [0] * 8 + [1] * 2


def test_filled_cells_do_not_lift_a_family_over_min_rows():
    rows, policy = {"yn": 2, "y-": 10, "-n": 10}, Policy(min_count=1, release=IN_CLEAR)
    assert reply(site(rows)).sums.tolist() == [10, 2, 0, 10]
    assert reply(site(rows, policy)).sums.tolist() == [10, 0, 0, 10]
    assert not reply(site(rows, policy), members=[SEEN_A, SEEN_B]).sums.any()


def test_a_sample_below_min_rows_is_answered_with_zeros():
    at = site({"y-": 10, "-n": 10}, Policy(min_count=1, release=IN_CLEAR))
    assert not reply(at, sample=Sample(kind="test", folds=10)).sums.any()


def test_filled_cells_do_not_lift_a_count_over_min_count():
    policy = Policy(release=IN_CLEAR)
    assert "min_count = 3" in reply(site({"nn": 9, "yy": 1, "y-": 9}, policy)).reason
    assert isinstance(reply(site({"nn": 9, "yy": 3, "y-": 9}, policy)), Answer)


def test_the_default_policy_refuses_tables_in_clear():
    assert "tables in clear" in reply(site(ROWS, Policy())).reason


def test_max_family_covers_the_queries_and_the_network():
    at = site(ROWS, Policy(max_family=1, release=IN_CLEAR))
    no_arcs = {"parent_counts": [0, 0], "parents": [], "weights": [1] * 4}
    assert "max_family = 1" in reply(at, **no_arcs).reason
    assert "max_family = 1" in reply(at, members=[A, CONSTANT]).reason
    assert reply(at, members=[A, CONSTANT], **no_arcs).sums.sum() == 25


@pytest.mark.parametrize(
    "changes",
    [
        {"parent_counts": [1]},
        {"parent_counts": [-1, 2]},
        {"parent_counts": [0, 0]},
        {"parents": [2]},
        {"parents": [-1]},
        {"parents": [B]},
        {"weights": [1] * 5},
        {"weights": [0] * 6},
        {"weights": [MAX_WEIGHT + 1] * 6},
        {"members": [A, 5]},
        {"members": [A]},
        {"groups": [0, 0, 1]},
        {"groups": [0, 1, 1, 0], "members": [A, SEEN_B, B]},
        {"seed": -1},
    ],
)
def test_a_malformed_request_is_refused(changes):
    refusal = reply(site(ROWS), **changes)
    assert isinstance(refusal, Refusal) and "malformed" in refusal.reason
