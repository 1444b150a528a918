"""What a site releases for the linear mixed model, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from lim_support import Bench, chain, with_levels
from support import learn, pairs, run_at, site_of, write_csvs

from fedcd import InputError
from fedcd.deployment.engines.local import ask
from fedcd.discovery.lim.fits import Regression
from fedcd.site.data import SiteData
from fedcd.site.gate import Site
from fedcd.site.policy import OPEN, Policy
from fedcd.site.sources import FileSource
from fedcd.study.study_file import Study
from fedcd.sums.fields import split_sums
from fedcd.sums.gaussian.moments import Moments
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.request import Refusal
from fedcd.sums.sample import Sample
from fedcd.sums.terms import Term
from fedcd.sums.view import View
from fedcd.sums.wire import encode
from simulations.lim.generator import split
from simulations.lim.trials import Setting, draw

IN_CLEAR = ("tables",)


class Restarted:
    """A site that remembers only its keys from one round to the next."""

    def __init__(self, file):
        self.file, self.memory = file, {}

    def handle(self, packet):
        for slot in [s for s in self.memory if s.startswith(("values", "weights"))]:
            del self.memory[slot]
        return Site(self.file.stem, FileSource(self.file), self.memory, Policy()).handle(packet)


def test_masks_the_default_policy_and_lost_caches_change_nothing(tmp_path):
    frames = dict(list(draw(Setting(4, 600, 2, "MNAR"), 0)[1].items())[:3])
    frames["site-1"] = frames["site-1"].iloc[:, 1:]
    files = write_csvs(tmp_path, frames)
    expected = learn({file.stem: file for file in files}, strategy="fed-lim")
    found = run_at(list(map(Restarted, files)), masked=True, strategy="fed-lim")
    assert expected.edges
    assert found.edges == expected.edges
    # The policy's noise moves only where Newton's method starts.
    for name, equation in expected.equations.items():
        numbers = pd.json_normalize([equation.model_dump(), found.equations[name].model_dump()])
        assert numbers.iloc[1].to_dict() == pytest.approx(numbers.iloc[0].to_dict(), abs=1e-6)
    assert found.rounds <= 30


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (Policy(), "release"),
        (Policy(release=IN_CLEAR, min_count=1, max_family=1), "max_family = 1"),
        (Policy(release=IN_CLEAR, min_count=40), "min_count = 40"),
    ],
)
def test_the_policy_is_applied(policy, rule):
    sites = [site_of(name, own, policy=policy) for name, own in split(with_levels(), 2).items()]
    with pytest.raises(InputError, match=rule):
        run_at(sites, strategy="fed-lim")


def masked_run(table, policy, **settings):
    sites = [site_of(name, part, policy=policy) for name, part in split(table, 3).items()]
    return run_at(sites, masked=True, strategy="fed-lim", **settings)


def test_a_policy_limits_an_equation_by_its_patients_and_not_by_max_family():
    table = with_levels()
    table = table.assign(z=table.z + table.b, a=table.a.mask(table.index % 7 == 0))
    assert {("b", "z"), ("m", "z")} <= set(pairs(masked_run(table, Policy(max_family=2))))


def test_a_policy_refuses_an_equation_with_too_few_patients_for_its_parameters():
    study = {"knowledge": {"required": [[parent, "m"] for parent in "abcz"]}}
    assert masked_run(with_levels(rows=90), Policy(), study=study).equations["m"].logits
    with pytest.raises(InputError, match=r"3 patients for each parameter.*15 parameters"):
        masked_run(with_levels(rows=42), Policy(), study=study)


def test_the_search_of_a_small_study_tries_no_equation_that_a_policy_would_refuse():
    result = masked_run(with_levels(rows=42), Policy())
    assert frozenset("ab") in map(frozenset, pairs(result))
    assert any("'m'" in text and "limit of 10 parameters" in text for text in result.notices)


def request_for(table, rows="observed"):
    bench = Bench(table, rows)
    return next(bench.design.ask(bench.fits.step([bench.fits.get(Regression(1, 1))]), rows))


def view_of(table):
    data = SiteData("site", site_of("site", table)._source, OPEN, Study(), {})
    return View(data, Sample(), False)


def test_a_site_sends_zeros_for_too_few_rows():
    table = chain(rows=100)
    table = table.assign(a=table.a.mask(table.index < 48), b=table.b.mask(table.index >= 50))
    request = request_for(table)
    strict = site_of("site", table, policy=Policy(release=IN_CLEAR, min_count=1))
    assert ask(site_of("site", table), encode(request))[0].sums[0] == 2
    assert not ask(strict, encode(request))[0].sums.any()
    nothing = np.zeros(0, np.int64)
    asked = {"variables": request.variables, "terms": request.terms, "covariance": nothing}
    moments = Moments(study=Study(), means=np.zeros(3, np.int64), **asked)
    sums = split_sums(moments.fields(), ask(strict, encode(moments))[0].sums)
    assert sums["pairs"][0].tolist() == [52, 0, 52]


@pytest.mark.parametrize(
    "change",
    [
        {"members": [1, 3]},
        {"members": [1, -1]},
        {"members": [1]},
        {"families": [1]},
        {"families": [-1, 2]},
        {"families": []},
        {"parameters": [0, 0]},
        {"parameters": [0, 0, 2**62]},
        {"moments": [1]},
        {"terms": (Term(basis="standardised", deviation=1),) * 2},
        {"terms": (Term(basis="standardised", deviation=1),) * 3},
        {"terms": (Term(basis="standardised", deviation=1), Term(), Term())},
        {
            "terms": (
                Term(basis="standardised", deviation=1),
                Term(basis="standardised", deviation=1),
                Term(levels=(0, 2)),
            )
        },
    ],
)
def test_a_malformed_request_is_refused(change):
    table = chain(rows=50)
    fields = {k: np.array(v, np.int64) if isinstance(v, list) else v for k, v in change.items()}
    good = request_for(table)
    bad = Derivatives.model_construct(
        **{k: getattr(good, k) for k in good.model_fields_set} | fields
    )
    reply, _ = ask(site_of("site", table), encode(bad))
    assert isinstance(reply, Refusal)
    assert "malformed" in reply.reason


def test_drawn_values_keep_the_correlations():
    rng, table = np.random.default_rng(1), chain(rows=5_000)
    request = request_for(table, "imputed")
    for holed in (table.mask(rng.random(table.shape) < 0.3), table.drop(columns="b")):
        drawn = request.fit_at_site(view_of(holed)).rows.columns
        assert np.corrcoef(drawn[1:]) == pytest.approx(table.corr().to_numpy(), abs=0.04)
        assert set(drawn[3]) == {0, 1}


def test_the_weights_follow_the_cause_of_missingness_and_nothing_else():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(10_000, 4)), columns=list("abcd"))
    table["b"] += table.a
    chance = 0.3 + 0.6 / (1 + np.exp(2 * table.a.to_numpy()))
    table.loc[rng.random(10_000) > chance, "c"] = np.nan
    table.loc[rng.random(10_000) > 0.5, "d"] = np.nan
    caused, random = request_for(table).fit_at_site(view_of(table)).rows.factors
    seen = table.c.notna().to_numpy()
    assert not caused[~seen].any()
    assert np.abs(1 / caused[seen] - chance[seen]).mean() < 0.03
    assert np.unique(random) == pytest.approx([0, 2], abs=0.05)


@pytest.mark.ray
@pytest.mark.slow
def test_flower_gives_the_local_result(tmp_path):
    frames = dict(list(draw(Setting(4, 600, 2, "MNAR"), 0)[1].items())[:3])
    files = {file.stem: file for file in write_csvs(tmp_path, frames)}
    local, flower = (learn(files, strategy="fed-lim", engine=e) for e in ("local", "ray"))
    assert local.edges
    assert (flower.edges, flower.equations) == (local.edges, local.equations)
