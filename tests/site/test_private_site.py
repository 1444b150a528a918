"""A site under differential privacy: its sensitivities, its noise, its policy and its ledger."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from private_support import PRIVATE, STUDY, hospital, private_policy, spent
from support import ROOT, cli, clinic, clinics, pairs, run_at, site_of

from fedcd import FedcdError, InputError
from fedcd.deployment.engines.local import ask
from fedcd.site.config import SiteConfig
from fedcd.site.gate import Site
from fedcd.site.policy import Policy
from fedcd.site.private import draws
from fedcd.site.private.ledger import LEDGER_FILE, Ledger
from fedcd.site.private.rows import private_codes
from fedcd.site.sources import FileSource
from fedcd.study.study_file import load_study
from fedcd.sums.description import Describe
from fedcd.sums.hello import Hello
from fedcd.sums.private import statistics
from fedcd.sums.private.noise import rho_of
from fedcd.sums.private.requests import (
    COUNT_UNIT,
    NoisyMargins,
    NoisyMoments,
    NoisyTables,
    Spending,
)
from fedcd.sums.request import Refusal
from fedcd.sums.wire import decode, encode, to_fixed

DECLARED = load_study(STUDY)
WITH_AGE = load_study({"variables": {**STUDY["variables"], "age": {"bins": [50, 65]}}})


def reply(site, request):
    return ask(site, encode(request))[0]


@pytest.mark.parametrize("seed", range(25))
def test_one_patient_moves_no_statistic_further_than_its_sensitivity(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, rng.integers(2, 7))
    study = load_study(
        {"variables": {f"v{v}": {"levels": [*range(n)]} for v, n in enumerate(sizes)}}
    )
    codes = rng.integers(sizes[:, None], size=(len(sizes), 40)).astype(np.uint8)
    codes[:, 1:][rng.random(codes[:, 1:].shape) < 0.2] = 255
    scores = [rng.uniform(-1, 1, (2, n)) * rng.choice([2, 100]) for n in sizes]
    common = {"study": study, "rho": 1}
    margins = NoisyMargins(**common)
    tables = NoisyTables(
        **common, families=[rng.permutation(len(sizes))[:2].tolist() for _ in "abc"]
    )
    bound = rng.uniform(0.5, 2)
    moments = NoisyMoments(**common, site_rho=1, scores=[s.tolist() for s in scores], bound=bound)
    for request, exact in (
        (margins, lambda own: statistics.margins(own, margins.variables)),
        (tables, lambda own: statistics.tables(own, tables)),
        (moments, lambda own: statistics.products(own, scores, bound)),
    ):
        moves = [np.linalg.norm(exact(codes) - exact(np.delete(codes, k, 1))) for k in range(40)]
        assert 0.95 * request.sensitivity < max(moves) <= request.sensitivity * (1 + 1e-12)


def test_the_draws_of_a_whole_run_cost_no_more_than_its_epsilon(monkeypatch):
    made, add = [], draws.with_noise
    monkeypatch.setattr(draws, "with_noise", lambda v, s: made.append(s) or add(v, s))
    site, asked = site_of("a", clinic(0, 3000), policy=private_policy()), []
    handle = site.handle
    monkeypatch.setattr(site, "handle", lambda p: asked.append(p) or handle(p))
    run_at([site], **PRIVATE)
    one_cell_each = COUNT_UNIT * 4**0.5
    lengths = [*[one_cell_each] * 2, decode(asked[2], NoisyMoments).bound * 256**2, one_cell_each]
    cost = sum((length / scale) ** 2 / 2 for length, scale in zip(lengths, made, strict=True))
    assert 0.999 * rho_of(3, 1e-6) < cost <= rho_of(3, 1e-6)


def test_without_masks_a_site_adds_all_the_noise_whomever_it_trusts():
    study = load_study({"variables": {f"v{v}": {"levels": [*range(199)]} for v in range(9)}})
    site = site_of("a", clinic(0), policy=private_policy(10, trusted_peers=5))
    answer = reply(
        site, NoisyMargins(study=study.model_copy(update={"only_declared": True}), rho=0.5)
    )
    noise = answer.sums.reshape(9, 200)[:, :-1] / COUNT_UNIT  # It has none of these columns.
    assert answer.sharers == 1
    assert noise.std() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("trusts", "relied_on"), [((2, 2, 9), 2), ((2, 1, 2), 1), ((0, 2, 2), 0)])
def test_all_sites_add_the_share_that_the_least_trusting_one_needs(trusts, relied_on):
    frames = zip(clinics().items(), trusts, strict=True)
    sites = [site_of(*own, policy=private_policy(trusted_peers=t)) for own, t in frames]
    privacy = run_at(sites, masked=True, **PRIVATE).to_dict()["privacy"]
    whole = 4 / (2 * 0.15 * rho_of(3, 1e-6))
    assert privacy["trusted_peers"] == relied_on
    noise = privacy["release"]["tables"][0]["noise"]
    assert noise**2 == pytest.approx(3 * whole / (relied_on + 1), rel=1e-3)


@pytest.mark.parametrize(
    "row",
    [
        "maybe,x,99,?,old",
        "no,male,1.5,dead,1e400",
        'no,male,2,dead,"61,5"',
        'no,male,2,dead,"1,234"',
        "no,male,2020-01-01,a@b.org,<5",
        "YES,Müller,-9,dead,61 years",
        "smoker,sex,stage,outcome,age",
        ",,,,",
    ],
)
@pytest.mark.parametrize("youngest", [30, 30.5])
def test_one_odd_patient_changes_no_greeting_and_no_other_patient(tmp_path, row, youngest):
    text = clinic(0, 60).assign(age=np.arange(60) + youngest).to_csv(index=False)
    found = []
    for name, content in (("without", text), ("with", f"{text}{row}\n")):
        (path := tmp_path / f"{name}.csv").write_text(content, encoding="utf-8")
        site = Site("a", FileSource(path), policy=private_policy(), secret=b"s")
        greeting = reply(site, Hello(study=WITH_AGE, private=Spending(run="", rho=0.1)))
        assert not isinstance(greeting, Refusal)
        codes = private_codes("a", FileSource(path), private_policy(), WITH_AGE)
        found.append((greeting.model_dump(exclude={"public_key", "sums"}), codes[:, :60].tolist()))
    assert found[0] == found[1]


def test_a_patient_with_many_rows_counts_once(tmp_path):
    frame = clinic(0, 100).assign(patient_id=np.arange(100) + 1000)
    frame.iloc[[*range(100), *[7] * 30]].to_csv(tmp_path / "a.csv", index=False)
    codes = private_codes("a", FileSource(tmp_path / "a.csv"), private_policy(), DECLARED)
    assert codes.shape == (4, 100)


def test_an_error_about_the_file_stays_at_the_site(caplog):
    site = site_of("a", clinic(0).assign(Smith=1), policy=private_policy())
    reason = reply(site, NoisyMargins(study=DECLARED, rho=0.1)).reason
    assert "own log" in reason
    assert "Smith" not in reason
    assert "Smith" in caplog.text


def test_a_private_site_refuses_every_exact_request():
    site = site_of("a", clinic(0), policy=private_policy())
    for request in (Hello(study=DECLARED), Describe(study=DECLARED)):
        assert "any exact answer" in reply(site, request).reason
    with pytest.raises(InputError, match="fed-dp"):
        run_at([site], strategy="fed-em")


def test_the_default_policy_answers_only_under_masks_and_with_real_noise():
    sites = [site_of(name, frame, policy=Policy()) for name, frame in clinics(rows=2000).items()]
    assert run_at(sites, masked=True, **PRIVATE).to_dict()["privacy"]["trusted_peers"] == 0
    with pytest.raises(InputError, match="secure aggregation"):
        run_at(sites, **PRIVATE)
    with pytest.raises(InputError, match="so little noise"):
        run_at(sites, masked=True, **PRIVATE | {"epsilon": 100})


def test_the_budget_is_spent_across_runs_and_restarts(tmp_path):
    def run(epsilon):
        frames, budgets = clinics(rows=1500), {"site1": 4}
        sites = [
            hospital(tmp_path, n, f, private_policy(budgets.get(n, 9))) for n, f in frames.items()
        ]
        return run_at(sites, masked=True, **PRIVATE | {"epsilon": epsilon})

    run(3)
    with pytest.raises(InputError, match=r"site1.*epsilon 3.00 of 4.*one run with epsilon 2\.4"):
        run(3)
    assert spent(tmp_path, "site0") == pytest.approx(rho_of(3, 1e-6), rel=1e-5)
    run(2.4)
    assert "epsilon 3.9" in cli("audit", tmp_path / "site1" / "audit.jsonl").stdout


def test_a_retry_and_a_resume_repeat_the_same_draws(tmp_path):
    frames, policy = clinics(rows=1500), private_policy(trusted_peers=2)

    class Unlucky:
        """Restarts before one request, and dies after it has answered another."""

        def __init__(self, name, restart=None, die=None):
            self.make = lambda: hospital(tmp_path, name, frames[name], policy)
            self.site, self.restart, self.die, self.asked = self.make(), restart, die, 0

        def handle(self, packet):
            self.asked += 1
            self.site = self.make() if self.asked == self.restart else self.site
            answer = self.site.handle(packet)
            if self.asked == self.die:
                raise KeyboardInterrupt
            return answer

    options = {"masked": True, "checkpoint": tmp_path / "checkpoint", **PRIVATE}
    for fate in ({"die": 2}, {"restart": 3, "die": 5}):
        with pytest.raises(KeyboardInterrupt):
            run_at([Unlucky("site0"), Unlucky("site1"), Unlucky("site2", **fate)], **options)
    assert ("stage", "outcome") in pairs(run_at(list(map(Unlucky, frames)), **options))
    for name in frames:
        assert spent(tmp_path, name) == pytest.approx(rho_of(3, 1e-6), rel=1e-5)


def test_nodes_that_race_cannot_overspend_and_a_repeat_is_the_same_draw(tmp_path):
    def attempt(run):
        site = hospital(tmp_path, "a", clinic(0), private_policy())
        return reply(site, NoisyMargins(study=DECLARED, rho=0.05, run=str(run)))

    with ThreadPoolExecutor(6) as pool:
        given = {k: r for k, r in enumerate(pool.map(attempt, range(6))) if hasattr(r, "sums")}
    assert len(given) == 3  # The budget is a rho of 0.185.
    assert all(np.array_equal(attempt(run).sums, first.sums) for run, first in given.items())


def test_a_damaged_ledger_stops_all_answers(tmp_path):
    site = hospital(tmp_path, "a", clinic(0), private_policy())
    (tmp_path / "a" / LEDGER_FILE).write_text("not a database, " * 100)
    with pytest.raises(FedcdError, match="releases nothing"):
        run_at([site], **PRIVATE)


def test_a_lost_ledger_does_not_renew_the_budget(tmp_path):
    site = hospital(tmp_path, "a", clinic(0), private_policy())
    reply(site, NoisyMargins(study=DECLARED, rho=0.18, run="1"))
    (tmp_path / "a" / LEDGER_FILE).unlink()
    for _ in range(2):
        assert "is gone" in reply(site, NoisyMargins(study=DECLARED, rho=0.18, run="2")).reason


def test_a_ledger_of_the_first_format_opens(tmp_path):
    shutil.copy(ROOT / "tests" / "formats" / "privacy-1" / LEDGER_FILE, tmp_path)
    assert Ledger(tmp_path / "audit.jsonl").spent() == 0.05


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ('release = ["private"]', "budget_epsilon"),
        ("budget_epsilon = 3", "go together"),
        ('release = ["private", "masked"]\nbudget_epsilon = 3', "stands alone"),
    ],
)
def test_a_policy_that_would_promise_too_much_is_refused(tmp_path, policy, message):
    (tmp_path / "site.toml").write_text(f'name = "a"\ndata = "a.csv"\n[policy]\n{policy}\n')
    with pytest.raises(InputError, match=message):
        SiteConfig.load(tmp_path / "site.toml")


def test_an_older_ledger_refunds_nothing(tmp_path):
    site, ledger = (
        hospital(tmp_path, "a", clinic(0), private_policy()),
        tmp_path / "a" / LEDGER_FILE,
    )
    reply(site, NoisyMargins(study=DECLARED, rho=0.01, run="1"))
    backup = ledger.read_bytes()
    reply(site, NoisyMargins(study=DECLARED, rho=0.15, run="2"))
    ledger.write_bytes(backup)
    assert "budget_epsilon" in reply(site, NoisyMargins(study=DECLARED, rho=0.15, run="3")).reason
    assert spent(tmp_path, "a") == pytest.approx(0.16)


def test_a_draw_that_fails_is_charged(tmp_path, monkeypatch):
    site = hospital(tmp_path, "a", clinic(0), private_policy())
    monkeypatch.setattr(draws, "with_noise", lambda values, _: to_fixed(values * 1e12))
    assert "Overflow" in reply(site, NoisyMargins(study=DECLARED, rho=0.1, run="1")).reason
    assert spent(tmp_path, "a") == 0.1


def test_consent_reserves_the_cost_until_the_run_is_over(tmp_path):
    first, second = (hospital(tmp_path, "a", clinic(0), private_policy()) for _ in range(2))
    one, other = (Hello(study=DECLARED, private=Spending(run=run, rho=0.15)) for run in "12")
    assert not isinstance(reply(first, one), Refusal)
    assert "reserved" in reply(second, other).reason
    assert "reserved" in reply(second, NoisyMargins(study=DECLARED, rho=0.05, run="2")).reason
    assert not isinstance(reply(first, NoisyMargins(study=DECLARED, rho=0.01, run="1")), Refusal)
    assert not isinstance(reply(first, one), Refusal)
    first.close()
    assert not isinstance(reply(second, other), Refusal)


def codes_of(path, **file):
    study = WITH_AGE.model_copy(update={"only_declared": True})
    site = SiteConfig(name="a", data=path, file=file)
    return private_codes("a", site, private_policy(), study).T.tolist()


ODD_CELLS = ["1,2,3", "1,234", "1.234", "61,5", "61.5", "unknown", "", "2024-01-31", "1 000", "1e9"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.sampled_from(ODD_CELLS)] * 2), min_size=1, max_size=3),
    st.sampled_from(ODD_CELLS),
    st.sampled_from([None, ".", ","]),
    st.sampled_from([None, "all", "last", "merged"]),
)
def test_neighbouring_files_differ_in_one_patients_codes(
    tmp_path_factory, added, usual, decimal, one_row
):
    path = tmp_path_factory.mktemp("neighbours") / "a.csv"
    rows = [f"P{k // 2};{usual if k % 3 else k + 45};{k % 2};male" for k in range(12)]
    codes = []
    for extra in ([], [f"P99;{age};{visit};female" for age, visit in added]):
        path.write_text("\n".join(["patient_id;age;visit;sex", *rows, *extra]))
        options = {"decimal": decimal, "one_row": one_row, "order_by": "visit"}
        codes.append(codes_of(path, delimiter=";", header_row=1, **options))
    assert (len(codes[0]), len(codes[1]), codes[1][:6]) == (6, 7, codes[0])


def test_an_eleventh_unlabelled_code_changes_no_other_patient(tmp_path):
    labels = {"sex": {1: "female", 2: "male"}, "age": {60: "sixty"}}
    for rows in (12, 13):
        frame = pd.DataFrame({"sex": np.arange(1.0, rows + 1), "age": np.arange(rows) + 60.0})
        pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
        age, _, sex, *_ = np.array(codes_of(tmp_path / "a.sav")).T
        assert (sex[:3].tolist(), age[:7].tolist()) == ([0, 1, 255], [1] * 6 + [2])
