"""A study cannot make a site's words depend on a withheld column, or on one row's value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantile_support import counts_up_to
from support import clinic, site_of

from fedcd.deployment.engines.local import ask
from fedcd.site.config import SiteConfig
from fedcd.site.gate import Site
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.description import Describe, Survey
from fedcd.sums.hello import Hello
from fedcd.sums.lim.heaping import HeapingSummary
from fedcd.sums.wire import encode

MRN, WEIGHT = 10_000_005, 83.7


def patients(present):
    """The same hospital, with one patient's number and weight or with another's in their place."""
    frame = clinic(0, 60).assign(mrn=10_000_000 + np.arange(60), weight=50 + np.arange(60) * 0.5)
    frame.loc[5, ["mrn", "weight"]] = (MRN, WEIGHT) if present else (10_000_061, 84.1)
    return frame


def all_that_it_says(frame, policy, study, column):
    site = site_of("here", frame, policy=policy)
    measured = [Variable(name=column, levels=(), continuous=True)]
    requests = (
        Describe(study=study),
        Survey(study=study, levels_of=(column,)),
        counts_up_to(study, column, (1.0,)),
        HeapingSummary(study=study, variables=measured),
    )
    said = [[array.tobytes() for array in site.handle(encode(each))] for each in requests]
    return said, ask(site, encode(Hello(study=study)))[0].signed_holdings


def probes(value):
    kinds = [{}, {"type": "continuous"}, {"type": "categorical"}, {"bins": [value - 0.01, value]}]
    mentions = [{"missing": [value]}, *({"recode": {value: to}} for to in ("x", 50, 1e200))]
    return st.one_of(
        st.builds(dict.__or__, st.sampled_from(kinds), st.sampled_from(mentions)),
        st.just({"levels": [value]}),
    )


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(probes(MRN), st.sampled_from([(), ("tables",)]), st.sampled_from([1, 3]), st.booleans())
def test_nothing_depends_on_a_withheld_column(spec, release, min_count, renamed):
    name = "dose" if renamed else "mrn"
    study = Study(variables={name: spec | {"aliases": ["mrn"]}}, missing=[MRN] * renamed)
    policy = Policy(release=release, min_count=min_count)
    said = [all_that_it_says(patients(there), policy, study, name) for there in (True, False)]
    assert said[0] == said[1]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(probes(WEIGHT))
def test_no_description_or_refusal_depends_on_a_rare_value_of_any_column(spec):
    study = Study(variables={"weight": spec})
    said = [all_that_it_says(patients(there), Policy(), study, "weight") for there in (True, False)]
    assert said[0] == said[1]


@pytest.mark.parametrize("to", ["x", -1])
def test_nor_does_a_refusal_to_derive_an_event(to):
    derived = {"time": "weight", "event": "outcome", "horizon": 60}
    study = Study(variables={"weight": {"recode": {WEIGHT: to}}, "early": derived})
    for there in (True, False):
        site = site_of("here", patients(there), policy=Policy())
        assert "early" in [c.name for c in ask(site, encode(Describe(study=study)))[0].columns]


def test_only_the_site_brings_a_withheld_column_back():
    study = Study(variables={"mrn": {"bins": [10_000_029]}})
    survey = encode(counts_up_to(study, "mrn", (10_000_029.0,)))
    for unscreened, count in (((), 0), (("MRN",), 30)):
        policy = Policy(release=["tables"], unscreened=unscreened)
        assert ask(site_of("a", patients(True), policy=policy), survey)[0].sums.tolist() == [
            count,
            0,
        ]


@pytest.mark.parametrize("where", [{"file": {}}, {"sites": {"a": {}}}])
def test_a_study_cannot_name_the_columns_of_a_file_with_no_header(tmp_path, where):
    file = tmp_path / "a.csv"
    pd.DataFrame({"surname": ["Jansen", "Smit", "Visser", "Bakker"] * 5, "x": 1}).to_csv(
        file, header=False, index=False
    )
    names = {"columns": ["ward", "x"]}
    study = Study(file=names) if "file" in where else Study(sites={"a": names})
    survey = encode(Survey(study=study, levels_of=("ward", "surname")))

    own = SiteConfig(name="a", data=file)
    assert "only the site may" in ask(Site("a", own, {}, own.policy), survey)[0].reason
    own = SiteConfig(name="a", data=file, file={"columns": ["surname", "x"]})
    assert ask(Site("a", own, {}, own.policy), survey)[0].levels == {}
