"""The few-round climb against the naive one."""

import math
from itertools import product

import numpy as np
import oracle
import pandas as pd
import pytest
from support import climb, pairs, random_sites

from fedcd.discovery.hc.forecast import likely_parents
from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.study.graph import members
from fedcd.sums.criteria import CRITERIA
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counting import Counter
from fedcd.sums.tables.likelihood import likelihood_gains
from fedcd.sums.tables.missingness import learn_causes
from simulations.federation import Federation
from simulations.metrics import compare
from simulations.networks import PAPER_NETWORKS

STRATEGIES = ("fed-hc-aipw", "fed-hc-ipw", "fed-hc-pw")


@pytest.mark.parametrize(
    ("seed", "names"), list(enumerate(product(STRATEGIES, CRITERIA, MIXTURES)))
)
def test_every_combination_gives_the_naive_graph(seed, names):
    strategy, score, mixture = names
    # The codes start at 2, as a column that is always 1 or blank would be taken for a flag.
    sites = {site: frame + 2 for site, frame in random_sites(seed).items()}
    expected = oracle.climb(list(sites["s0"]), oracle.make_gain(sites, *names))
    assert pairs(climb(sites, strategy=strategy, score=score, mixture=mixture)) == expected


@pytest.mark.parametrize("seed", range(12))
def test_knowledge_and_a_cap_give_the_naive_graph(seed):
    sites = random_sites(seed, 6)
    a, b, c, d, e, _ = map(str, np.random.default_rng(seed).permutation(list("abcdef")))
    knowledge = {"tiers": [[a], [b, c]], "forbidden": [[d, e]], "required": [[a, d], [e, b]]}
    cap = 1 + seed % 2
    gain = oracle.make_gain(sites, "fed-hc-aipw", "aic", "LS")
    expected = oracle.climb("abcdef", gain, {(b, a), (c, a), (d, e)}, {(a, d), (e, b)}, cap)
    result = climb(sites, study={"knowledge": knowledge}, score="aic", max_parents=cap)
    assert pairs(result) == expected


class RoundPerMove:
    """Gains for the naive climb from the product's counting, which the tests above verify."""

    def __init__(self, federation):
        codes = [federation.codes(site) for site in range(5)]
        seen = [np.setdiff1d(column, [255]) for column in np.hstack(codes)]
        for own, (v, used) in product(codes, enumerate(seen)):
            own[v] = np.where(own[v] == 255, 255, np.searchsorted(used, own[v]))
        self.levels = np.array([len(used) for used in seen])
        self.counters = [
            Counter(c, self.levels, learn_causes(c, self.levels, 0.01, 3)) for c in codes
        ]
        self.place = {name: place for place, name in enumerate(federation.names)}
        self.known, self.rounds = {}, 0

    def prefetch(self, changes):
        self.rounds += 1
        groups, owners = [], []
        for change in (change for change in changes if change not in self.known):
            self.known[change] = 0
            everything = {self.place[v] for side in change for c, ps in side for v in (c, *ps)}
            for (child, old), (_, new) in zip(*change, strict=True):
                (toggled,) = {*old} ^ {*new}
                shared = [self.place[v] for v in {*old} & {*new}]
                groups.append(
                    Group(self.place[child], shared, [self.place[toggled]], sorted(everything))
                )
                owners.append((change, 1 if toggled in new else -1))
        if groups:
            batch = Batch.of(self.levels, groups)
            tables, rows = map(
                sum, zip(*(c.count(batch, "aipw") for c in self.counters), strict=True)
            )
            gains = batch.scored(likelihood_gains(tables, batch.shapes)[0], rows, CRITERIA["bic"])
            for (change, sign), gain in zip(owners, gains, strict=True):
                self.known[change] += sign * gain

    def gain(self, before, after):
        return None if math.isnan(self.known[before, after]) else self.known[before, after]


@pytest.mark.parametrize("network", PAPER_NETWORKS)
def test_the_papers_networks_take_few_rounds_for_the_same_graph(network):
    federation = Federation(network, 2 if network == "alarm" else 0.5, "MNAR", seed=1)
    naive = RoundPerMove(federation)
    expected = oracle.climb(federation.names, naive.gain, prefetch=naive.prefetch)
    result = climb(federation.frames())
    assert pairs(result) == expected
    assert result.rounds <= 15 < naive.rounds


def test_the_forecast_lists_each_set_of_parents_once_by_its_odds():
    # Against adding 0: 1.5, deleting 2: 2, adding 1: 3, and taking 3 back: 4.
    found = list(likely_parents(0b0100, additions=[0, 1], deletions=[2], earlier=0b1100))
    assert sorted(found) == [each for each in range(16) if each != 0b0100]
    odds = [math.prod((1.5, 3, 2, 4)[v] for v in members(each ^ 0b0100)) for each in found]
    assert odds == sorted(odds)
    assert list(likely_parents(0, [], [], 0)) == []


def test_asking_ahead_in_a_long_climb_changes_nothing(monkeypatch):
    sites = Federation("win95pts", 1, "MNAR", 100).frames()
    ahead = climb(sites, score="aic")
    monkeypatch.setattr("fedcd.discovery.hc.gains.Gains.look_ahead", lambda *_: None)
    plain = climb(sites, score="aic")
    assert ahead.edges == plain.edges
    assert 10 < ahead.rounds < plain.rounds


@pytest.mark.parametrize("mixture", MIXTURES)
def test_the_order_of_rows_columns_and_sites_changes_nothing(mixture):
    sites = Federation("insurance", 1, "MNAR", 2).frames()
    shuffled = {
        name: sites[name].sample(frac=1, random_state=n).sample(frac=1, axis=1, random_state=n)
        for n, name in enumerate(reversed(sites))
    }
    assert climb(shuffled, mixture=mixture).edges == climb(sites, mixture=mixture).edges


@pytest.mark.parametrize("score", CRITERIA)
def test_summed_tables_of_complete_rows_equal_pooling(score):
    sites = Federation("alarm", 1, "none", 3).frames()
    assert climb(sites, score=score).edges == climb(pd.concat(sites.values()), score=score).edges


def test_batches_beyond_the_limit_take_more_rounds_for_the_same_graph(monkeypatch):
    sites = Federation("insurance", 1, "MAR", 0).frames()
    whole = climb(sites)
    monkeypatch.setattr(Batch.pieces, "__defaults__", (4_000,))
    split = climb(sites)
    assert split.edges == whole.edges
    assert split.rounds > whole.rounds + 5


@pytest.mark.slow
def test_accuracy_over_ten_seeds_is_near_the_prototypes():
    """Over these eight settings and three seeds, a prototype had 0.31 with GS and 0.40 with LS."""
    scores = {"GS": [], "LS": []}
    for network, ratio, seed in product(PAPER_NETWORKS, (0.5, 2), range(10)):
        federation = Federation(network, ratio, "MNAR", seed)
        sites = federation.frames()
        for mixture, found in scores.items():
            found.append(compare(pairs(climb(sites, mixture=mixture)), federation.true_edges).f1)
    assert np.mean(scores["GS"]) == pytest.approx(0.31, abs=0.08)
    assert np.mean(scores["LS"]) == pytest.approx(0.40, abs=0.08)
    assert np.mean(scores["LS"]) > np.mean(scores["GS"])
