"""`describe` and `regress` against pandas and statsmodels on the pooled rows."""

import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import ROOT, cli, write_csvs

import fedcd
from fedcd import DescriptionResult, InputError, RegressionResult

TERMS = "age,stage,smoker"
FORMULA = "age + C(stage) + C(smoker)"


def patients(seed=0, rows=900):
    rng = np.random.default_rng(seed)
    site, stage = rng.integers(3, size=(2, rows))
    age, smoker = rng.normal(60 + 4 * site, 10).round(1), rng.random(rows) < 0.3
    risk = 0.03 * (age - 64) + 0.4 * stage + 0.5 * smoker + 0.3 * site - 1
    death, censoring = rng.exponential(np.exp(-risk)), rng.uniform(0, 4, rows)
    return pd.DataFrame(
        {
            "site": site,
            "age": age,
            "stage": np.array(["I", "II", "III"])[stage],
            "smoker": np.where(smoker, "yes", "no"),
            "crp": rng.lognormal(risk, 1).round(2),
            "pressure": (130 + 8 * risk + rng.normal(0, 10, rows)).round(),
            "relapse": (risk + rng.logistic(size=rows) > 0) * 1,
            "grade": np.digitize(risk + rng.logistic(size=rows), [-1, 0, 1.5]) + 1,
            "days": np.ceil(100 * np.minimum(death, censoring)),
            "died": (death < censoring) * 1,
        }
    )


def pooled_fit(frame, outcome, formula):
    if outcome == "died":
        model = smf.phreg(
            f"days ~ {formula}", frame, status=frame.died, strata=frame.site, ties="efron"
        )
        fit = model.fit()
        return pd.DataFrame(np.column_stack([fit.params, fit.conf_int()]), model.exog_names)
    formula = f"{outcome} ~ {formula} + C(site)"
    if outcome == "grade":
        fit = OrderedModel.from_formula(formula, frame, distr="logit").fit(method="newton", disp=0)
    else:
        fit = (
            smf.ols(formula, frame).fit()
            if outcome == "pressure"
            else smf.logit(formula, frame).fit(disp=0)
        )
    return pd.concat([fit.params, fit.conf_int()], axis=1)


def regress(frame, **asked):
    return fedcd.regress(frame, site_column="site", progress=False, **{"terms": TERMS, **asked})


def describe(frame, **asked):
    return fedcd.describe(frame, site_column="site", progress=False, **asked)


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text("[policy]\n")
    return tmp_path / "policy.toml"


@pytest.mark.parametrize(
    ("outcome", "model", "more"),
    [
        ("pressure", "linear", {}),
        ("relapse", "logistic", {}),
        ("grade", "ordinal", {}),
        ("died", "cox", {"time": "days"}),
    ],
)
def test_each_model_equals_statsmodels_also_under_the_default_policy(outcome, model, more, policy):
    frame = patients()
    result = regress(frame, outcome=outcome, **more)
    assert (result.model, len(result.coefficients), result.imputations) == (model, 4, 0)
    for line in result.coefficients:
        term = f"C({line.variable})" if line.level else line.variable
        name = f"{term}[T.{line.level}]" if line.level else term
        for estimate, formula in ((line.adjusted, FORMULA), (line.crude, term)):
            expected = pooled_fit(frame, outcome, formula).loc[name].to_numpy(float)
            expected = expected if model == "linear" else np.exp(expected)
            assert [estimate.estimate, estimate.low, estimate.high] == pytest.approx(
                expected, rel=5e-4, abs=5e-4
            )
    assert (
        regress(frame, outcome=outcome, policy=policy, **more).coefficients == result.coefficients
    )


def test_imputation_undoes_holes_that_depend_on_the_outcome():
    frame, rng = patients(1, 4000), np.random.default_rng(0)
    whole = pooled_fit(frame, "pressure", FORMULA).loc["age"].iloc[0]
    holed = frame.assign(age=frame.age.mask((frame.pressure > 128) & (rng.random(4000) < 0.8)))
    complete_cases = pooled_fit(holed.dropna(), "pressure", FORMULA).loc["age"].iloc[0]
    result = regress(holed, outcome="pressure", auxiliary="none")
    age = next(line for line in result.coefficients if line.variable == "age")
    assert result.patients == 4000 and age.missing == holed.age.isna().sum()
    assert abs(age.adjusted.estimate - whole) < abs(complete_cases - whole) / 2


def test_a_level_that_decides_the_outcome_gets_no_estimate():
    frame = patients()
    frame.loc[frame.stage == "III", "relapse"] = 1
    result = regress(frame, outcome="relapse")
    estimates = {line.level: line.adjusted for line in result.coefficients}
    assert estimates["III"] is None and estimates["II"] and "stage" in "".join(result.notices)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"terms": "age,relapse"}, "named twice"),
        ({"terms": "agee"}, "'age'"),
        ({"terms": ""}, "terms"),
    ],
)
def test_a_wrong_term_is_named(asked, message):
    with pytest.raises(InputError, match=message):
        regress(patients(), outcome="relapse", **asked)


def test_a_level_of_two_patients_gets_no_dummy_under_a_policy(policy):
    frame = patients()
    frame.loc[:1, "stage"] = "IV"
    asked = {"outcome": "pressure", "policy": policy}
    study = {"variables": {"stage": {"levels": ["I", "II", "III", "IV"]}}}
    with pytest.raises(InputError, match=r"Under 3 patients have stage = IV.*recode"):
        regress(frame, study=study, **asked)
    asked |= {"site_column": "site", "treatment": "smoker", "adjust": "stage", "progress": False}
    merged = frame.replace({"IV": frame.stage.mode()[0]})
    rare, pooled = fedcd.effect(frame, study=study, **asked), fedcd.effect(merged, **asked)
    assert rare.effects[0].estimate == pytest.approx(pooled.effects[0].estimate)


@pytest.mark.parametrize("masked", [False, True])
def test_table_one_equals_pandas(masked, policy):
    frame = patients()
    frame.loc[::7, "crp"] = frame.loc[::9, "stage"] = None
    table = describe(
        frame, by="smoker", terms="age,crp,stage", policy=policy if masked else None
    ).table
    groups = [frame, *(rows for _, rows in frame.groupby("smoker"))]
    assert [group.patients for group in table.groups] == list(map(len, groups))
    age, crp, *stages = table.characteristics
    assert crp.skewed and not age.skewed
    for k, rows in enumerate(groups):
        assert (age.cells[k].mean, age.cells[k].sd) == pytest.approx(
            (rows.age.mean(), rows.age.std())
        )
        cell = crp.cells[k]
        assert [cell.q1, cell.median, cell.q3] == pytest.approx(
            list(np.quantile(rows.crp.dropna(), [0.25, 0.5, 0.75], method="inverted_cdf")), rel=0.01
        )
        assert cell.missing == rows.crp.isna().sum()
        assert {
            line.level: line.cells[k].count for line in stages
        } == rows.stage.value_counts().to_dict()
    no, yes = (rows.age for rows in groups[1:])
    assert age.smd == pytest.approx((yes.mean() - no.mean()) / np.sqrt((yes.var() + no.var()) / 2))


def test_reports_open_with_the_flow_and_keep_labels_as_text(tmp_path):
    frame, label = patients(), "=Age <script>&"
    study = {
        "eligibility": {"age": {"min": 50}},
        "variables": {"age": {"label": label}},
        "lists": {"all": TERMS.split(",")},
    }
    kept = int((frame.age >= 50).sum())
    asked = {"site_column": "site", "study": study, "progress": False}
    results = {
        "table": fedcd.describe(frame, terms="all", **asked),
        "model": fedcd.regress(frame, outcome="relapse", terms="all", **asked),
        "effect": fedcd.effect(
            frame,
            treatment="smoker",
            outcome="died",
            time="days",
            horizon=100,
            adjust="age",
            by="stage",
            **asked,
        ),
        "graph": fedcd.learn(frame[["site", "age", "stage", "smoker"]], **asked),
    }
    for name, result in results.items():
        result.save(tmp_path / name)
        page = (tmp_path / name / "report.html").read_text()
        assert "Age &lt;script&gt;&amp;" in page and "<script>&" not in page
        assert page.index("<section") == page.index('<section id="flow"')
        assert pd.read_csv(tmp_path / name / "flow.csv").to_numpy().tolist() == [
            ["Rows read", 0, 900],
            [f"'{label} is under 50", 900 - kept, kept],
        ]
        for figure in (tmp_path / name).glob("*.svg"):
            assert list(ET.parse(figure).getroot().itertext())
            assert figure.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    subgroups = pd.read_csv(tmp_path / "effect" / "subgroups.csv")
    assert subgroups.query("measure == 'risk_difference'").patients.sum() == kept

    results["effect"].model_copy(update={"subgroups": []}).save(tmp_path / "effect", overwrite=True)
    assert not list((tmp_path / "effect").glob("subgroups.*"))


def test_the_commands_write_their_tables(tmp_path):
    files = write_csvs(
        tmp_path, {f"s{k}": rows.drop(columns="site") for k, rows in patients().groupby("site")}
    )
    assert "mean (SD)" in cli("describe", *files, "--by", "smoker", "--out", tmp_path / "a").stdout
    assert set(pd.read_csv(tmp_path / "a" / "baseline.csv").group) == {"All", "no", "yes"}
    cli(
        "regress",
        *files,
        "--outcome",
        "relapse",
        "--terms",
        TERMS,
        "--out",
        tmp_path / "b",
        check=True,
    )
    header = list(pd.read_csv(tmp_path / "b" / "coefficients.csv"))
    assert header[:6] == ["variable", "level", "estimate", "low", "high", "p_value"]


def test_stored_tables_open(tmp_path):
    """Never regenerate these samples."""
    samples = ROOT / "tests" / "formats" / "tables-1"
    for kind in (DescriptionResult, RegressionResult):
        result = kind.load(samples)
        assert result.patients == 900 and "stage" in result.summary()
        result.save(tmp_path / kind.file_name)


@pytest.mark.slow
@pytest.mark.ray
def test_ray_gives_the_same():
    frame = patients()
    frame.loc[::5, "age"] = None
    local, ray = (regress(frame, outcome="relapse", engine=engine) for engine in ("local", "ray"))
    assert local.coefficients == ray.coefficients


def test_a_whole_number_that_is_rare_at_every_site_needs_no_declaration(policy):
    frame = patients().assign(score=lambda f: np.arange(len(f)) % 3)
    frame.loc[frame.groupby("site").head(2).index, "score"] = 7
    frame.loc[frame.index[-1], "score"] = 9
    table = describe(frame, terms="score", policy=policy).table
    assert [line.level for line in table.characteristics] == ["0", "1", "2", "7"]
    asked = {"outcome": "pressure", "terms": "score"}
    bound, free = (regress(frame[:-1], **asked, policy=p) for p in (policy, None))
    assert bound.coefficients == free.coefficients


def test_a_level_that_is_rare_at_every_site_is_not_lost_under_a_policy(policy):
    frame = patients()
    frame.loc[frame.groupby("site").head(2).index, "stage"] = "IV"
    with pytest.raises(InputError, match=r"'stage' has values that are too rare.*`levels`"):
        describe(frame, terms="stage", policy=policy)
    study = {"variables": {"stage": {"levels": ["I", "II", "III", "IV"]}}}
    result = regress(frame, outcome="pressure", policy=policy, study=study)
    assert result.coefficients == regress(frame, outcome="pressure").coefficients


def test_a_score_in_halves_gets_one_slope():
    frame = patients().assign(score=lambda rows: rows.grade / 2)
    (line,) = regress(frame, outcome="pressure", terms="score").coefficients
    expected = pooled_fit(frame, "pressure", "score").loc["score"].iloc[0]
    assert line.adjusted.estimate == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_a_treatment_with_a_cut_point_equals_its_indicator(masked, policy):
    frame = patients()
    frame.loc[::9, "age"] = None
    asked = {"site_column": "site", "outcome": "relapse", "adjust": "stage", "auxiliary": "none"}
    asked |= {"progress": False, "policy": policy if masked else None}
    study = {"variables": {"age": {"bins": [64.95]}}}
    levels = fedcd.describe(
        frame, site_column="site", by="age", terms="stage", study=study
    ).table.groups
    cut = fedcd.effect(frame, treatment="age", treated=levels[2].label, study=study, **asked)
    frame["age"] = (frame.age > 64.95).astype(float).where(frame.age.notna())
    assert cut.effects == fedcd.effect(frame, treatment="age", **asked).effects


@pytest.mark.parametrize(("common", "rare"), [(2, [9, 9, 8]), (4, [4, 4, 6])])
def test_a_thin_tail_makes_a_measurement_and_stray_codes_do_not(policy, common, rare):
    frame = patients().assign(score=lambda f: np.arange(len(f)) % common)
    frame.loc[:2, "score"] = rare
    frame["code"] = 1_234_567_890 + frame.index % 2 + 5 * (frame.index == 0)
    score = describe(frame, terms="score,code", policy=policy).table.characteristics[0]
    assert (score.level is None) == (common == 4)
