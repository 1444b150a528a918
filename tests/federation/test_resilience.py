"""Masks, retries and checkpoints, with the sites in this process."""

import numpy as np
import pytest
from quantile_support import counts_up_to
from support import clinics, run_at, site_of, write_csvs

from fedcd import FedcdError, InputError
from fedcd.deployment.engines.local import ask
from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.site.gate import Site
from fedcd.site.sources import FileSource
from fedcd.study.errors import RoundFailed
from fedcd.study.study_file import Study
from fedcd.sums.hello import Hello
from fedcd.sums.masking import Masking
from fedcd.sums.request import Request
from fedcd.sums.wire import decode, encode
from simulations.federation import Federation


def sites_of(frames):
    return [site_of(name, frame) for name, frame in frames.items()]


@pytest.mark.parametrize("mixture", MIXTURES)
def test_masking_costs_one_round_and_changes_nothing(mixture):
    frames = Federation("insurance", 0.5).frames()
    plain, masked = (run_at(sites_of(frames), masked=m, mixture=mixture) for m in (False, True))
    assert (masked.edges, masked.rounds) == (plain.edges, plain.rounds + 1)


def test_masked_sums_look_random_cancel_exactly_and_never_repeat():
    sites = sites_of(clinics())
    survey = counts_up_to(Study(), "stage", tuple(np.linspace(0, 4, 2_000)))
    plain = np.array([ask(site, encode(survey))[0].sums for site in sites])
    seen = set()
    for _run in range(2):
        keys = {s.name: ask(s, encode(Hello(study=Study())))[0].public_key for s in sites}
        for number in range(2):
            packet = encode(
                survey.model_copy(update={"masking": Masking(keys=keys, number=number)})
            )
            masked = np.array([ask(site, packet)[0].sums for site in sites])
            assert (masked.sum(axis=0) == plain.sum(axis=0)).all()
            for part in (masked[0], masked[0] + masked[1]):
                assert np.unpackbits(part.view(np.uint8)).mean() == pytest.approx(0.5, abs=0.01)
            seen.update((masked - plain).ravel().tolist())
        assert "masks would be reused" in ask(sites[0], packet)[0].reason
    assert len(seen) == 4 * plain.size


class Node:
    """A site that is a new object in every round, as a deployed one is a new process."""

    def __init__(self, file, fault=lambda node: None):
        self.file, self.fault, self.memory, self.asked = file, fault, {}, []

    def handle(self, packet):
        self.asked.append(decode(packet, Request))
        self.fault(self)
        return Site(self.file.stem, FileSource(self.file), self.memory, secret=b"s").handle(packet)


@pytest.fixture
def files(tmp_path):
    return write_csvs(tmp_path, Federation("insurance", 0.5).frames(3))


def at_request(number, action):
    return lambda node: action(node) if len(node.asked) == number else None


def fail(error):
    def action(_node):
        raise error

    return action


@pytest.mark.parametrize("action", [lambda node: node.memory.clear(), fail(RoundFailed("slow"))])
def test_a_restarted_or_slow_site_is_retried_with_new_keys(files, action):
    nodes = [Node(files[0]), Node(files[1]), Node(files[2], at_request(7, action))]
    undisturbed = run_at([Node(file) for file in files], strategy="fed-hc-aipw")
    assert run_at(nodes, masked=True, strategy="fed-hc-aipw").edges == undisturbed.edges
    failed, hello, again = nodes[0].asked[6:9]
    assert isinstance(hello, Hello)
    assert again.members.tolist() == failed.members.tolist()
    assert not set(again.masking.keys.values()) & set(failed.masking.keys.values())


def test_retries_end(files):
    nodes = [Node(files[0]), Node(files[1]), Node(files[2], fail(RoundFailed("Site c: slow.")))]
    with pytest.raises(FedcdError, match=r"Site c: slow\. That was attempt 3"):
        run_at(nodes, masked=True)


@pytest.fixture
def interrupted(files, tmp_path):
    nodes = [
        Node(files[0]),
        Node(files[1]),
        Node(files[2], at_request(6, fail(FedcdError("lost")))),
    ]
    with pytest.raises(FedcdError, match="lost"):
        run_at(nodes, masked=True, checkpoint=tmp_path / "checkpoint")
    return tmp_path / "checkpoint"


def test_resuming_gives_the_same_graph_and_repeats_no_finished_round(files, interrupted):
    fresh, resumed = ([Node(file) for file in files] for _ in range(2))
    expected = run_at(fresh, masked=True)
    result = run_at(resumed, masked=True, checkpoint=interrupted)
    assert (result.edges, result.rounds) == (expected.edges, expected.rounds)
    assert [r.summary() for r in resumed[0].asked[1:]] == [r.summary() for r in fresh[0].asked[5:]]
    replayed = [Node(file) for file in files]
    assert run_at(replayed, masked=True, checkpoint=interrupted).notices == expected.notices
    assert len(replayed[0].asked) == 1


def test_a_damaged_round_is_asked_again(files, interrupted):
    for stored in interrupted.glob("answers-*"):
        stored.write_bytes(stored.read_bytes()[:200])
    nodes = [Node(file) for file in files]
    assert (
        run_at(nodes, masked=True, checkpoint=interrupted).edges
        == run_at(nodes[:], masked=True).edges
    )


def test_resuming_with_other_settings_sites_or_data_is_refused(files, interrupted):
    def resume(files, **settings):
        run_at([Node(file) for file in files], masked=True, checkpoint=interrupted, **settings)

    with pytest.raises(InputError, match="settings: score"):
        resume(files, score="aic")
    with pytest.raises(InputError, match="study: missing"):
        resume(files, study={"missing": ["s0"]})
    with pytest.raises(InputError, match=r"roster differs.*site-3"):
        resume(files[:2])
    files[1].write_text(files[1].read_text().replace("s0", "s1", 1))
    with pytest.raises(InputError, match="Site site-2: the data file or the policy changed"):
        resume(files)
