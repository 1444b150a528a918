"""The disclosure rules, held against counts that pandas makes of the same rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantile_support import counts_up_to
from support import site_of

from fedcd.deployment.engines.local import ask
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.gaussian.moments import Moments
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.request import RULES, Refusal
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.scores import ScoreGains
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.terms import Term
from fedcd.sums.wire import encode, from_fixed, to_fixed

NAMES = "abcd"
SCHEMA = tuple(Variable(name=name, levels=("n", "y")) for name in NAMES)
PLAIN = Correction(weighting="pairwise", alpha=0.01, max_conditioning=3)
DECLARED = Study(variables={name: {"levels": ["n", "y"]} for name in NAMES})


def rows_of(seed, rows=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.choice(["n", "y"], rows, p=[0.7, 0.3]) for name in NAMES})
    return frame.mask(rng.random(frame.shape) < 0.3).assign(x=rng.permutation(rows) / 7)


def reply(frame, policy, request):
    return ask(site_of("here", frame, policy=policy), encode(request))[0]


def query(kind, group, study=DECLARED, **fields):
    batch = Batch.of(np.full(len(NAMES), 2), [group])
    arrays = {"groups": batch.groups.ravel(), "members": batch.variables}
    return kind(study=study, variables=SCHEMA, correction=PLAIN, **arrays, **fields)


def scores(group, study=DECLARED, criterion="bic", share="whole"):
    return query(ScoreGains, group, study, criterion=criterion, share=share, total_rows=1000)


policies = st.builds(
    Policy,
    min_rows=st.integers(1, 25),
    min_count=st.integers(1, 8),
    max_family=st.integers(1, 4),
    release=st.sampled_from([(), ("scores",), ("masked",), ("tables",), ("tables",)]),
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.integers(0, 20),
    policies,
    st.permutations(range(4)),
    st.integers(0, 2),
    st.integers(0, 2),
    st.sampled_from(["tables", "scores", "families"]),
)
def test_no_answer_in_clear_breaks_a_rule(seed, policy, order, parents, also, kind):
    child, candidate, *others = order
    group = Group(child, others[:parents], [candidate], others[parents:][:also])
    family = [child, candidate, *group.parents]
    involved = [NAMES[v] for v in (*family, *(() if kind == "families" else group.also))]
    frame = rows_of(seed)
    kept = frame.dropna(subset=involved)
    cells = kept.groupby([NAMES[v] for v in family]).size()
    allowed = (
        len(involved) <= policy.max_family
        and len(kept) >= max(policy.min_rows, policy.min_count)
        and bool({"tables", kind} & set(policy.release))
        and (kind == "scores" or cells.min() >= policy.min_count)
    )
    if kind == "families":
        request = CountTables.of_families(
            study=DECLARED, variables=SCHEMA, correction=PLAIN, families=[family]
        )
        shown = reply(frame, policy, request).sums[len(RULES) + 1 :]
        allowed &= not 0 < len(frame) - len(kept) < policy.min_count
    else:
        request = scores(group) if kind == "scores" else query(CountTables, group)
        answer = reply(frame, policy, request)
        shown = np.zeros(1) if isinstance(answer, Refusal) else answer.sums
    assert shown.any() == allowed
    if allowed and kind == "scores":
        assert shown[0] == len(kept) - len(kept) % policy.min_count
    elif allowed:
        counts = from_fixed(shown[kind == "tables" :])
        assert sorted(counts[counts > 0]) == sorted(cells)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.floats(-1, 10).map(lambda x: round(x, 3)), min_size=1, max_size=3),
    st.integers(1, 10),
)
def test_no_gap_between_cuts_and_no_tail_shows_a_small_count(cuts, least):
    frame, policy = rows_of(0), Policy(min_count=least, release=["tables"])
    request = counts_up_to(Study(), "x", tuple(cuts))
    answer = reply(frame, policy, request)
    if sorted(set(cuts)) != cuts:
        assert "malformed" in answer.reason
        return
    counts = [int((frame.x <= cut).sum()) for cut in cuts]
    if any(0 < gap < least for gap in np.diff([0, *counts, len(frame)])):
        assert f"min_count = {least}" in answer.reason
    else:
        assert answer.sums.tolist() == [*counts, 0]  # The last says that nothing is declined.


@pytest.mark.parametrize("share", ["whole", "kept rows"])
def test_neither_the_row_count_nor_the_penalty_of_a_score_gives_a_cell(share):
    """With "n" declared missing, the rows of a query are the one cell where both say "y"."""
    study = Study(variables={name: {"missing": ["n"]} for name in NAMES})
    request, policy = scores(Group(0, [], [1]), study, share=share), Policy(min_count=50)

    def answer(both):
        b = ["y"] * both + ["n"] * (200 - both) + ["y"] * 100
        frame = pd.DataFrame({"a": ["y"] * 200 + ["n"] * 100, "b": b})
        return reply(frame, policy, request).sums.tolist()

    assert answer(4) == answer(0) == [0, 0]
    assert answer(54) == answer(99) != answer(100)


@pytest.mark.parametrize("kind", [Moments, Derivatives])
def test_a_sum_that_would_wrap_around_is_refused(kind):
    frame, nothing = pd.DataFrame({"x": np.linspace(1, 2, 20_000)}), np.zeros(0, np.int64)
    fields = {"study": Study(), "variables": [Variable(name="x", levels=(), continuous=True)]}

    def answer(scale):
        if kind is Moments:
            terms = [Term(basis="standardised", deviation=1 / scale)]
            request = Moments(**fields, terms=terms, means=np.array([0]), covariance=nothing)
        else:
            request = Derivatives(
                **fields,
                terms=[Term(basis="standardised")],
                rows="complete",
                families=np.array([0, 0]),
                members=np.array([0]),
                parameters=to_fixed(np.array([0.0, scale**2])),
                moments=nothing,
                seed=0,
                alpha=0.01,
                max_conditioning=0,
            )
        return ask(site_of("here", frame), encode(request))[0]

    assert answer(10).sums.min() < answer(10).sums.max() < 2**60
    assert "too large to send" in answer(1000).reason
