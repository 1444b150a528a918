"""Each item of the threat model's lists, tried on sites that the test sets up itself."""

import numpy as np
import pytest
from quantile_support import counts_up_to
from support import clinics, site_of
from test_peers import masked, meet

import fedcd
from fedcd.deployment.engines.local import run_job
from fedcd.federation.session import Session
from fedcd.site.policy import Policy, study_digest
from fedcd.study.schema import Variable
from fedcd.study.settings import DescribeSettings, EffectSettings, RegressSettings, Settings
from fedcd.study.study_file import Study
from fedcd.sums.estimation.arm_tables import ConditionCounts, PairCounts, PatientCounts
from fedcd.sums.estimation.group_summary import GroupSummary
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.fields import split_sums
from fedcd.sums.sample import Group, Sample
from fedcd.sums.summary import Summary
from fedcd.sums.tables.counts import CountTables

AGE = Variable(name="age", levels=(), continuous=True)
SEX = Variable(name="sex", levels=("female", "male"))
SMOKER = Variable(name="smoker", levels=("no", "yes"))
OLDEST = Condition(variable=0, above=100)
SEXES = Condition(variable=1, levels=(0,)), Condition(variable=1, levels=(1,))
ABOUT_AGE = {"study": Study(), "variables": (AGE, SEX)}
EFFECT = {"treatment": "smoker", "outcome": "outcome", "adjust": "age,sex,ward"}


def patients():
    """One is 104 years old, and does not say whether she smokes. Two smokers are on the ward c."""
    frames, rng = clinics(), np.random.default_rng(0)
    for frame in frames.values():
        frame["age"] = rng.integers(20, 90, len(frame))
        frame["ward"] = rng.choice(["a", "b"], len(frame))
    frames["site1"].loc[:8, ["ward", "smoker"]] = "c", "no"
    frames["site1"].loc[:1, "smoker"] = "yes"
    frames["site0"].loc[0, ["age", "sex", "smoker"]] = 104, "female", None
    return frames


def sites_under(frames=None, **rules):
    return [site_of(name, f, policy=Policy(**rules)) for name, f in (frames or patients()).items()]


def pooled(request, **rules):
    """The fields of the masked sum, or the reason for a refusal."""
    sites = sites_under(**rules)
    met = meet(sites)
    replies = [masked(site, request, **met) for site in sites]
    if reasons := [reply.reason for reply in replies if hasattr(reply, "reason")]:
        return reasons[0]
    return split_sums(request.fields(), sum(reply.sums for reply in replies))


def run(settings, frames=None, **rules):
    return run_job(sites_under(frames, **rules), Study(), settings, deployed=True, masked=True)


@pytest.fixture
def heard(monkeypatch):
    """Each request of a run, with its pooled fields."""
    pairs, collect = [], Session._collect

    def listen(session, replies):
        answers = collect(session, replies)
        parts = answers.request.parts()
        sums = np.split(answers.sums, np.cumsum([part.sums_size() for part in parts]))
        pairs.extend((p, split_sums(p.fields(), s)) for p, s in zip(parts, sums, strict=False))
        return answers

    monkeypatch.setattr(Session, "_collect", listen)
    return pairs


@pytest.mark.parametrize(
    "settings",
    [DescribeSettings(by="smoker"), EffectSettings(**EFFECT)],
    ids=["describe", "effect"],
)
def test_an_ordinary_run_shows_no_small_cell_and_no_patient_outside_the_groups(settings, heard):
    result = run(settings)
    shown = {}
    for request, fields in heard:
        if isinstance(request, GroupSummary):
            for variable, summary in zip(request.variables, request.read(fields), strict=True):
                if summary.variation or summary.level_counts.any():
                    shown.setdefault(variable.name, set()).add(bool(request.group))
        elif isinstance(request, ConditionCounts | PairCounts):
            assert (fields["counts"] % 1).all()
    # Each variable is exact over all patients or by group, as the difference would be one patient.
    assert (shown["age"], shown["sex"], shown["ward"]) == ({True}, {False}, {False})
    lines = {(line.variable, line.level): line for line in result.table.characteristics}
    grouped = np.concatenate([frame.age[frame.smoker.notna()] for frame in patients().values()])
    age = lines["age", None].cells[0]
    assert (age.mean, age.sd) == pytest.approx((grouped.mean(), grouped.std()), abs=0.03)
    assert age.mean == round(age.mean, 2)
    assert result.table.groups_rounded
    assert lines["ward", "c"].rounded and lines["ward", "c"].cells[2].count in (None, 5)


def test_a_table_of_large_counts_stays_exact():
    frames = {site: frame[1:] for site, frame in patients().items()}
    bound, free = run(DescribeSettings(by="smoker"), frames), fedcd.describe(frames, by="smoker")
    for line, exact in zip(bound.table.characteristics, free.table.characteristics, strict=True):
        assert line.rounded == (line.variable == "ward") and (line.rounded or line == exact)


def test_the_noise_moves_no_effect():
    bound, free = (
        run(EffectSettings(**EFFECT, by="sex")),
        fedcd.effect(patients(), **EFFECT, by="sex"),
    )
    assert dict(bound.effects[0]) == pytest.approx(dict(free.effects[0]), abs=1e-6)
    assert [group.patients for group in bound.subgroups] == [g.patients for g in free.subgroups]


def test_patients_without_a_counterpart_are_still_found():
    frames = patients()
    for frame in frames.values():
        frame.loc[frame.age > 75, "smoker"] = "no"
    with pytest.raises(fedcd.InputError, match="Of the patients with age above 7"):
        run(EffectSettings(**EFFECT), frames)


def test_a_table_does_not_follow_one_patient_however_often_it_is_asked():
    request = ConditionCounts(**ABOUT_AGE, groups=SEXES, conditions=(OLDEST, OLDEST))
    counts = pooled(request)["counts"]
    assert (counts % 1).all() and (counts[:, 0] == counts[:, 1]).all()
    assert (pooled(request)["counts"] == counts).all()
    assert pooled(request, release=["tables"])["counts"].tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    "request_",
    [
        GroupSummary(**ABOUT_AGE, group=OLDEST),
        PatientCounts(**ABOUT_AGE, groups=(OLDEST,)),
        GroupSummary(
            study=Study(),
            variables=(Variable.binned("age", (100,), "right"), SEX),
            group=Condition(variable=0, levels=(1,)),
        ),
        Summary(
            **ABOUT_AGE,
            sample=Sample(
                group=Group(variable=Variable.binned("age", (100,), "right"), levels=(1,))
            ),
        ),
    ],
)
def test_no_group_is_cut_to_fit_one_patient(request_):
    assert "other ranges of 'age'" in pooled(request_)


def test_no_other_study_sets_a_site_apart():
    apart = Study(sites={"site1": {"variables": {"sex": {"missing": ["female", "male"]}}}})
    approved = [study_digest(Study())]
    assert "not approved" in pooled(Summary(study=apart, variables=(SEX,)), studies=approved)


@pytest.mark.parametrize("sample", [Sample(site="site0"), Sample(without="site1")])
def test_no_table_is_asked_of_one_site_or_of_all_but_one(sample):
    request = GroupSummary(**ABOUT_AGE, sample=sample)
    assert "tables in clear" in pooled(request)


def test_a_regression_needs_three_patients_for_each_parameter():
    rng = np.random.default_rng(0)
    columns = {f"x{k}": rng.normal(size=24).round(2) for k in range(10)}
    whole = patients()["site2"][:24].assign(**columns)
    frames = {f"site{k}": whole[k::3] for k in range(3)}
    asked = RegressSettings(outcome="x0", terms=",".join(list(columns)[1:]))
    with pytest.raises(fedcd.InputError, match="3 patients for each parameter"):
        run(asked, frames)


def test_a_study_with_fifty_confounders_runs():
    frames, rng = patients(), np.random.default_rng(0)
    names = [f"x{k}" for k in range(50)]
    frames = {
        site: frame.dropna().assign(**{x: lambda f: rng.integers(2, size=len(f)) for x in names})
        for site, frame in frames.items()
    }
    asked = EffectSettings(**{**EFFECT, "adjust": ",".join(names)})
    assert len(run(asked, frames).adjust) == 50


@pytest.mark.parametrize(
    ("settings", "of_graphs"),
    [(Settings(), True), (EffectSettings(**EFFECT), False), (DescribeSettings(), False)],
)
def test_a_refusal_comes_in_the_first_round_with_advice_for_the_job(settings, of_graphs, heard):
    with pytest.raises(fedcd.InputError, match=r"site2: .* does not allow masked sums") as raised:
        run(settings, release=["scores"])
    assert len(heard) == 1 and ("hill climb" in str(raised.value)) == of_graphs


def test_a_limit_that_the_search_may_reach_is_said_in_the_first_round():
    lines, sites = [], sites_under(clinics(), max_family=4)
    run_job(sites, Study(), Settings(mixture="GS"), lines.append, deployed=True)
    assert "(max_family = 4) will stop the run if" in lines[1]


def test_only_private_hides_whether_a_value_is_in_the_federation():
    request = counts_up_to(Study(), "age", (103.0, 104.0))
    assert np.diff(pooled(request)["counts 0"]) == 1
    private = {"release": ["private"], "budget_epsilon": 1}
    site = sites_under(**private)[0]
    table = CountTables.of_families((SEX, SMOKER), [(0, 1)], study=Study())
    for probe in (request, table, GroupSummary(**ABOUT_AGE, group=SEXES[0])):
        assert "any exact answer" in masked(site, probe, **meet(sites_under())).reason
