"""What a site accepts, what it releases, and what it remembers."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantile_support import counts_up_to
from support import CLINIC_EDGES, cli, clinic, clinics, pairs, run_at, site_of, write_csvs

from fedcd import FedcdError, InputError
from fedcd.deployment.engines.local import ask
from fedcd.site.audit import AuditLog, read_log
from fedcd.site.config import SiteConfig
from fedcd.site.gate import Site
from fedcd.site.policy import Policy
from fedcd.site.sources import FileSource
from fedcd.study.errors import ProtocolError
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.description import Describe, Survey
from fedcd.sums.request import Answer, Refusal, Reply
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.weighting import Correction
from fedcd.sums.wire import decode, encode, from_fixed

DECLARED_SEX = {"levels": ["female", "male"]}
COUNT = CountTables(
    study=Study(),
    variables=(
        Variable(name="outcome", levels=("alive", "dead")),
        Variable(name="sex", levels=("female", "male")),
    ),
    correction=Correction(weighting="aipw", alpha=0.01, max_conditioning=3),
    groups=np.array([0, 0, 1, 0]),
    members=np.array([0, 1]),
)


def edited(packet, old, new):
    header = packet[0].tobytes()
    assert old in header
    return [np.frombuffer(header.replace(old, new), np.uint8), *packet[1:]]


def sites_with(policy, frames=None):
    return [site_of(name, frame, policy=policy) for name, frame in (frames or clinics()).items()]


@pytest.mark.parametrize(
    ("packet", "reason"),
    [
        ([], "no header"),
        ([np.frombuffer(b"[1,", np.uint8)], "malformed"),
        (edited(encode(COUNT), b'"protocol":2', b'"protocol":1'), "same release"),
        (edited(encode(COUNT), b"0.01", b"NaN"), "malformed"),
        (edited(encode(COUNT), b"counts.CountTables", b"os.system"), "malformed"),
        (edited(encode(COUNT), b"CountTables", b"FamilyRequest"), "no kind that this site answers"),
        (encode(Answer(site="x")), "unexpected kind"),
        (encode(COUNT)[:2], "malformed"),
        ([*encode(COUNT)[:2], np.array([0, 2])], "malformed"),
        ([*encode(COUNT)[:2], np.array([0.0, np.inf])], "malformed"),
        ([np.zeros(2**25 + 1, np.uint8)], "too large"),
    ],
)
def test_bad_requests_are_refused(packet, reason):
    site = site_of("a", clinic(0), policy=Policy(min_count=1, release=["tables"]))
    assert reason in decode(site.handle(packet), Refusal).reason


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(*[st.lists(st.sampled_from([-1, 0, 0, 1, 1, 2, 2**62]), max_size=8)] * 2)
def test_any_batch_is_either_refused_as_malformed_or_counted(groups, members):
    packet = [encode(COUNT)[0], np.array(groups, np.int64), np.array(members, np.int64)]
    reply, _ = ask(site_of("a", clinic(0, 20)), packet)
    assert (
        reply.reason == "The message is malformed."
        if isinstance(reply, Refusal)
        else reply.sums[0] <= 20
    )


def test_the_coordinator_refuses_bad_answers():
    class Short(Site):
        def handle(self, packet):
            reply = super().handle(packet)
            return [reply[0], reply[1][:-1]]

    honest = site_of("a", clinic(0))
    with pytest.raises(ProtocolError, match="site b does not fit"):
        run_at([honest, Short("b", honest._source)])
    with pytest.raises(InputError, match="Two sites are named 'a'"):
        run_at([honest, honest])
    with pytest.raises(ProtocolError):
        decode([encode(Answer(site="x"))[0], np.array([np.nan])], Reply)


def test_an_exceptions_text_stays_at_the_site(monkeypatch, caplog):
    monkeypatch.setattr("fedcd.site.data.select", lambda *_: int("QZ-secret"))
    with pytest.raises(FedcdError, match="unexpected ValueError") as raised:
        run_at(sites_with(Policy()))
    assert ("QZ" in str(raised.value), "QZ" in caplog.text) == (False, True)


@pytest.mark.parametrize(
    ("policy", "run", "message"),
    [
        ({}, {}, r"release = \['scores', 'masked'\].*tables in clear.*add .tables."),
        ({"release": ["masked"]}, {"mixture": "GS"}, "scores in clear"),
        ({"release": ["scores"]}, {"masked": True}, "does not allow masked sums"),
        ({}, {"masked": True, "study": {"site_variable": "site"}}, "tables in clear"),
        ({"release": ["tables"], "min_count": 30}, {}, "min_count = 30.*mixture GS"),
        ({"max_family": 2}, {"mixture": "GS"}, "max_family = 2.*max-parents to 1"),
        ({}, {"mixture": "GS", "study": {"variables": {"stage": {"bins": 2}}}}, "give cut points"),
    ],
)
def test_a_refusal_names_the_rule_and_the_options(policy, run, message):
    with pytest.raises(InputError, match=f"Sites site0, site1, site2: .*{message}"):
        run_at(sites_with(Policy(**policy)), **run)


def test_a_site_under_min_rows_takes_no_part_and_is_named():
    frames = {**clinics(), "tiny": clinics()["site0"][:2]}
    result = run_at(sites_with(Policy(), frames), masked=True)
    assert pairs(result) == CLINIC_EDGES and result.rows == 1200
    assert any("tiny" in notice and "take no part" in notice for notice in result.notices)


def test_masks_between_two_sites_do_not_count():
    with pytest.raises(InputError, match="tables in clear"):
        run_at(sites_with(Policy(), clinics(2)), masked=True)


def test_what_the_default_policy_allows():
    for run in ({"masked": True}, {"mixture": "LW"}):
        assert pairs(run_at(sites_with(Policy()), **run)) == CLINIC_EDGES
    assert len(run_at(sites_with(Policy(max_family=2)), mixture="GS", max_parents=1).edges) == 3


def test_a_column_that_is_not_allowed_is_neither_named_nor_counted():
    site = site_of("a", clinic(0), policy=Policy(variables=["Sex"], release=["tables"]))
    described = site.handle(encode(Describe(study=Study())))[0].tobytes().decode()
    assert ("outcome" in described, "holds back 3 columns" in described) == (False, True)
    assert not ask(site, encode(COUNT))[0].sums.any()
    assert ask(site, encode(Survey(study=Study(), levels_of=("outcome",))))[0].levels == {}


def test_a_site_abstains_below_its_least_rows():
    frame = clinic(0, 20, holes=0)
    frame.loc[:9, "outcome"], frame.loc[14:, "sex"] = None, None
    for least, rows in ((4, 4), (5, 0)):
        policy = Policy(min_rows=least, min_count=1, release=["tables"])
        sums = ask(site_of("a", frame, policy=policy), encode(COUNT))[0].sums
        assert (sums[0], from_fixed(sums[1:]).sum()) == (rows, pytest.approx(rows))


def test_a_rare_level_is_missing_until_the_study_declares_it(caplog):
    frames = clinics()
    frames["site1"].loc[:1, "sex"] = "QZ"
    result = run_at(sites_with(Policy(), frames), masked=True)
    assert (result.to_dict()["missingness"]["overall"]["sex"], "QZ" in result.to_json()) == (
        2,
        False,
    )
    assert any("reads a value as missing" in notice for notice in result.notices)
    study = {"variables": {"sex": {"levels": ["female", "male", "QZ"]}}}
    result = run_at(sites_with(Policy(), frames), masked=True, study=study)
    assert (pairs(result), result.to_dict()["missingness"]["overall"]["sex"]) == (CLINIC_EDGES, 0)

    run_at(sites_with(Policy(), frames), masked=True, study={"variables": {"sex": DECLARED_SEX}})
    assert "column 'sex', rows 1, 2: the value is not one of the levels" in caplog.text


def test_later_rounds_neither_read_the_file_nor_learn_the_causes_again(tmp_path, monkeypatch):
    (file,), memory = write_csvs(tmp_path, {"a": clinic(0)}), {}
    first, _ = ask(Site("a", FileSource(file), memory), encode(COUNT))
    monkeypatch.delattr("fedcd.site.sources.read_table")
    monkeypatch.delattr("fedcd.sums.tables.missingness.learn_causes")
    assert (
        ask(Site("a", FileSource(file), memory), encode(COUNT))[0].sums.tolist()
        == first.sums.tolist()
    )

    file.write_text(file.read_text().replace("dead", "alive", 1))
    assert (
        "changed during the run"
        in ask(Site("a", FileSource(file), memory), encode(COUNT))[0].reason
    )
    assert list(memory) == ["fingerprint"]


def test_a_site_imports_nothing_heavy():
    program = "import sys, fedcd.deployment.client_app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"pandas", "scipy", "numba", "matplotlib", "ray", "fedcd.discovery"}


def test_the_audit_log_records_each_request_and_shows_tampering(tmp_path):
    log, frames = tmp_path / "audit.jsonl", clinics()
    sites = sites_with(Policy(), frames)
    sites[0] = site_of("site0", frames["site0"], policy=Policy(), audit=AuditLog(log, "7"))
    result = run_at(sites, masked=True, strategy="fed-hc-aipw")
    sites[0].handle(encode(COUNT))
    lines = log.read_text().splitlines()
    entries = [json.loads(line) for line in lines]
    assert [e["request"] for e in entries[:4]] == ["Hello", "Describe", "Survey", "PoolFigures"]
    assert [e["released"] for e in entries[2:]] == [
        "description",
        "masked sums",
        "description",
        *["masked sums"] * (result.total_rounds - 5),
        "refusal",
    ]
    assert entries[3]["in_clear"]["findings"] == entries[4]["in_clear"]["findings"] == []
    assert entries[2]["in_clear"]["levels"]["sex"] == ["female", "male"]

    done = cli("audit", log)
    assert done.returncode == 0
    for part in ("Run 7", "outcome, sex, smoker, stage", ", the code installed here", "Refused at"):
        assert part in done.stdout
    log.write_text("\n".join(lines[:2] + lines[3:]))
    done = cli("audit", log)
    assert (done.returncode, "line 3: the chain is broken" in done.stderr) == (1, True)


def test_nothing_is_released_without_the_audit_log(tmp_path):
    site = site_of("a", clinic(0), audit=AuditLog(tmp_path / "no-folder" / "audit.jsonl", "1"))
    assert "audit log" in ask(site, encode(COUNT))[0].reason


@pytest.mark.parametrize(
    ("options", "policy"),
    [
        ({"header_row": 2}, {}),
        ({"delimiter": "|"}, {}),
        ({"columns": ["sex", "b", "c", "d"]}, {"variables": ["sex"]}),
        ({"columns": ["sex", "b", "c", "d"]}, {}),
    ],
)
def test_a_study_cannot_choose_how_a_deployed_site_reads_its_file(tmp_path, options, policy):
    (file,) = write_csvs(tmp_path, {"a": clinic(0)})
    own = SiteConfig(name="a", data=file, policy=policy)
    reply, _ = ask(Site("a", own, {}, own.policy), encode(Describe(study=Study(file=options))))
    assert f"sets `{next(iter(options))}`, which only the site may" in reply.reason


def test_the_sites_own_file_options_win(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n1,1\n1,0\n")
    own = SiteConfig(name="a", data=tmp_path / "a.csv", file={"columns": ["x", "y"]})
    study = Study(file={"columns": ["y", "z"]})
    reply, _ = ask(Site("a", own, {}, own.policy), encode(Describe(study=study)))
    assert [column.name for column in reply.columns] == ["x", "y"]


def test_a_site_with_a_policy_does_not_say_which_rows_hold_another_value():
    study = Study(variables={"sex": {"levels": ["male"]}})
    for request in (Describe(study=study), counts_up_to(study, "sex", (1.0,))):
        reply, _ = ask(site_of("a", clinic(0), policy=Policy(release=["tables"])), encode(request))
        assert "column 'sex': a value is not" in reply.reason
        assert not any(map(str.isdigit, reply.reason))


def test_an_empty_fingerprint_key_is_replaced_once(tmp_path):
    own = SiteConfig(name="a", data=tmp_path / "a.csv", audit_log=tmp_path / "audit.jsonl")
    (tmp_path / "fingerprint.key").touch()
    assert len(own.secret()) == 32 and own.secret() == own.secret()


@pytest.mark.parametrize("written", [1, 30, -2])
def test_half_a_line_from_a_full_disk_is_not_taken_for_tampering(tmp_path, written):
    log = tmp_path / "audit.jsonl"
    site = site_of("a", clinic(0), audit=AuditLog(log, "1"))
    site.handle(encode(COUNT))
    line = log.read_bytes()
    log.write_bytes(line + line[:written])
    site.handle(encode(COUNT))
    assert [follows for *_, follows in read_log(log)] == [True] * 3
    first, _, third = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(first[:written] + b"\n" + third)
    assert [follows for *_, follows in read_log(log)] == [True, False]
