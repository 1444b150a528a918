"""The noise in pooled tables, as the coordinator sees it before it does anything about it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import site_of
from test_peers import masked, meet

from fedcd.site.noise import POOLED_VARIANCE
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.wire import from_fixed

LEVELS = tuple(f"l{number}" for number in range(12))
SCHEMA = tuple(Variable(name=name, levels=LEVELS) for name in "abcd")


def frames(holes=0):
    rng = np.random.default_rng(0)
    rows = [pd.DataFrame(rng.choice(LEVELS, (300, 4)), columns=list("abcd")) for _ in range(3)]
    return [frame.assign(d=frame.d.mask(frame.index < holes)) for frame in rows]


def noise(rows, group, policies=None):
    """The pooled table less the true one, with the axes a, b and c."""
    policies = policies or [Policy()] * 3
    sites = [site_of(f"s{k}", rows[k], policy=policy) for k, policy in enumerate(policies)]
    request = CountTables(
        study=Study(), variables=SCHEMA, **Batch.of(np.full(4, 12), [group]).arrays()
    )
    met = meet(sites)
    table = from_fixed(sum(masked(site, request, **met).sums for site in sites)[1:])
    axes = [*group.candidates, *group.parents, group.child]
    kept = pd.concat(rows).dropna(subset=["d"] * len(group.also) or ["a"])
    counts = (
        kept.groupby(list("abc")).size().reindex(itertools.product(*[LEVELS] * 3), fill_value=0)
    )
    return table.reshape(12, 12, 12).transpose(np.argsort(axes)).ravel() - counts.to_numpy(), counts


def test_empty_and_occupied_cells_get_the_same_noise():
    added, counts = noise(frames(), Group(0, [1], [2]))
    for cells in (added[counts == 0], added[counts == 1]):
        assert abs(cells.mean()) < 0.15
        assert cells.var() == pytest.approx(POOLED_VARIANCE, rel=0.2)


def test_the_same_table_has_the_same_noise_in_any_order_of_axes_or_rows():
    first, _ = noise(frames(), Group(0, [1], [2]))
    again, _ = noise([frame[::-1] for frame in frames()], Group(2, [0], [1], also=[3]))
    assert again == pytest.approx(first)


def test_tables_on_nearly_the_same_rows_neither_subtract_nor_average():
    added = np.array([noise(frames(holes), Group(0, [1], [2], [3]))[0] for holes in range(8)])
    assert (added[0] - added[1]).var() == pytest.approx(POOLED_VARIANCE, rel=0.2)
    assert added.mean(axis=0).var() > 0.45 * POOLED_VARIANCE


def test_a_site_that_opts_in_to_exact_tables_takes_no_noise_from_the_others():
    exact = Policy(release=["tables"])
    added, _ = noise(frames(), Group(0, [1], [2]), [exact, exact, Policy()])
    assert added.var() == pytest.approx(POOLED_VARIANCE, rel=0.2)
    assert not noise(frames(), Group(0, [1], [2]), [exact] * 3)[0].any()
