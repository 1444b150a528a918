"""Who is in a masked sum, and when a site is alone in it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from quantile_support import counts_up_to
from support import CLINIC_EDGES, clinics, pairs, run_at, site_of

from fedcd.deployment.engines.local import ask
from fedcd.site.peers import Peers, key_fingerprint, parse_public_key
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.hello import Hello
from fedcd.sums.masking import Masking
from fedcd.sums.request import Answer
from fedcd.sums.tables.batch import Batch, Group
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.wire import encode

SURVEY = counts_up_to(Study(), "stage", (1.0, 2.0))
KEYS = {name: ec.generate_private_key(ec.SECP384R1()) for name in clinics(4)}
PINS = {name: key_fingerprint(key.public_key()) for name, key in KEYS.items()}


def pinned_sites(pins=PINS):
    return [
        site_of(name, frame, policy=Policy(), peers=Peers(KEYS[name], pins))
        for name, frame in clinics(4).items()
    ]


def meet(sites, study=None):
    said = {site.name: ask(site, encode(Hello(study=study or Study())))[0] for site in sites}
    return {
        "keys": {name: each.public_key for name, each in said.items()},
        "signed_holdings": {name: each.signed_holdings for name, each in said.items()},
    }


def masked(site, request, keys, signed_holdings=None):
    masking = Masking.model_construct(keys=keys, signed_holdings=signed_holdings or {}, number=0)
    return ask(site, encode(request.model_copy(update={"masking": masking})))[0]


def test_a_fingerprint_is_that_of_ssh_keygen():
    key = parse_public_key(
        b"ecdsa-sha2-nistp384 AAAAE2VjZHNhLXNoYTItbmlzdHAzODQAAAAIbmlzdHAzODQAAABhBOR6Pg2C"
        b"BzkCjkuWns55TcxFWywV+2RbjDms8GlaKLVREm7t372fgx4Fx05kLlip66H6FndILm670YbqbAkGARrC"
        b"JbDNfNPajNQ9sX+raHBvtfwAlppA6lxX7eE4SeK2pA=="
    )
    assert key_fingerprint(key) == "SHA256:mMmiaRu648KfWxpmlEqNMvNIrCYv+SX8OElaY+fav6A"


def test_pinned_sites_learn_the_same_graph():
    assert pairs(run_at(pinned_sites(), masked=True)) == CLINIC_EDGES


def test_one_key_in_two_spellings_does_not_cancel_its_own_mask():
    for twin_of, reason in (
        (str.upper, "malformed"),
        # X25519 ignores the top bit of the last byte.
        (lambda key: key[:62] + f"{int(key[62:], 16) ^ 128:02x}", "the same key"),
    ):
        first, middle, _ = (site_of(name, frame) for name, frame in clinics().items())
        keys = meet([first, middle])["keys"]
        keys["site2"] = twin_of(keys["site0"])
        assert reason in masked(middle, SURVEY, keys).reason


def without(mapping, name):
    return {key: value for key, value in mapping.items() if key != name}


def test_a_pinned_site_takes_no_other_roster_key_or_holdings():
    sites = pinned_sites()
    keys, signed_holdings = meet(sites).values()
    own_key = Peers(ec.generate_private_key(ec.SECP384R1()))
    made_up = meet([site_of("site1", clinics()["site1"], peers=own_key)])
    more = signed_holdings["site1"].holdings.model_copy(update={"rows": 9_999})
    for changed, reason in (
        ((without(keys, "site3"), without(signed_holdings, "site3")), "exactly site0, site1"),
        ((keys, {}), "not signed"),
        ((keys | made_up["keys"], signed_holdings), "key for site1 is not signed"),
        (
            (keys | made_up["keys"], signed_holdings | made_up["signed_holdings"]),
            "key for site1 is not signed",
        ),
        (
            (
                keys,
                signed_holdings
                | {"site1": signed_holdings["site1"].model_copy(update={"holdings": more})},
            ),
            "key for site1 is not signed",
        ),
    ):
        assert reason in masked(sites[0], SURVEY, *changed).reason
    other_study = SURVEY.model_copy(update={"study": Study(exclude=["sex"])})
    assert "another study" in masked(sites[0], other_study, keys, signed_holdings).reason
    assert isinstance(masked(sites[0], SURVEY, keys, signed_holdings), Answer)


def test_a_site_that_awaits_its_pins_adds_to_no_masked_sum():
    sites = pinned_sites(pins={})
    assert "peers.toml" in masked(sites[0], SURVEY, **meet(sites)).reason


def test_a_variable_that_one_site_alone_holds_is_left_out_with_a_notice():
    frames = clinics()
    frames["site1"] = frames["site1"].rename(columns={"stage": "own_stage"})
    sites = [site_of(name, frame, policy=Policy()) for name, frame in frames.items()]
    result = run_at(sites, masked=True)
    assert result.levels["own_stage"] == () and "own_stage" not in itertools.chain(*pairs(result))
    assert any("Site site1: no other site holds 'own_stage'" in text for text in result.notices)
    lone = counts_up_to(Study(), "own_stage", (1.0, 2.0))
    met = meet(sites)
    assert not sum(masked(site, lone, **met).sums for site in sites).any()


SCHEMA = tuple(Variable(name=name, levels=("n", "y")) for name in "abc")


def table_of(child, candidate):
    batch = Batch.of(np.full(3, 2), [Group(child, [], [candidate])])
    return CountTables(
        study=Study(),
        variables=SCHEMA,
        correction=Correction(weighting="pairwise", alpha=0.01, max_conditioning=0),
        groups=batch.groups.ravel(),
        members=batch.variables,
    )


@pytest.mark.parametrize(
    ("policy", "pair", "rows", "logged"),
    [
        ({}, (0, 1), 80, ("masked sums", 0, 0)),
        ({}, (1, 2), 0, ("masked sums", 1, 0)),
        ({"release": ["tables"]}, (1, 2), 40, ("tables", 0, 0)),
        ({"lone_sums": "log"}, (0, 2), 40, ("masked sums", 0, 1)),
        ({}, (0, 2), 0, ("masked sums", 1, 0)),
    ],
)
def test_a_sum_from_one_site_is_withheld_or_called_what_it_is(policy, pair, rows, logged, tmp_path):
    """Only `whole` has both b and c. `holed` has a and c, but never in one row."""
    values = list(itertools.product("ny", repeat=3)) * 5
    frame, log = pd.DataFrame(values, columns=list("abc")), []
    holed = frame.assign(a=frame.a.mask(frame.index < 20), c=frame.c.mask(frame.index >= 20))
    sites = [
        site_of(
            "whole",
            frame,
            policy=Policy(**policy),
            audit=type("Log", (), {"append": log.append, "path": tmp_path / "audit.jsonl"}),
        ),
        site_of("first", frame.drop(columns="c"), policy=Policy()),
        site_of("holed", holed.drop(columns="b"), policy=Policy()),
    ]
    met = meet(sites)
    assert sum(masked(site, table_of(*pair), **met).sums for site in sites)[0] == rows
    assert (log[-1]["released"], log[-1]["abstentions"], log[-1]["perhaps_alone"]) == logged


def test_the_variables_of_each_query_are_listed():
    batch = Batch.of(np.full(7, 2), [Group(0, [1], [2, 3], [4]), Group(5, [], [6])])
    query, variable = batch.variables_of_queries()
    assert [variable[query == q].tolist() for q in range(3)] == [[0, 1, 4, 2], [0, 1, 4, 3], [5, 6]]
