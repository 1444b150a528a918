"""The endometrial study file, the synthetic cohort, and the counterparts of Figures 4 to 6."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import fedcd
from fedcd.study.study_file import load_study
from simulations.studies import cohort, figures
from simulations.studies.endometrial import endometrial

STUDY_FILE = Path(__file__).parents[2] / "examples" / "endometrial" / "study.toml"

TABLE_5 = {
    "Hospital": 1,
    "Cytology": 1,
    "PreoperativeGrade": 0,
    "CA125": 1,
    "CTMRI": 1,
    "ER": 1,
    "PR": 1,
    "L1CAM": 1,
    "p53": 1,
    "Platelets": 1,
    "PostoperativeGrade": 2,
    "LVSI": 2,
    "LNM": None,
    "MyometrialInvasion": 2,
    "Chemotherapy": 2,
    "Radiotherapy": 2,
    "Recurrence": 3,
    "Survival1yr": 4,
    "Survival3yr": 4,
    "Survival5yr": 4,
}


@pytest.fixture(scope="module")
def clinics():
    files = cohort.clinic_files()
    return {name: pd.read_csv(io.BytesIO(content)) for name, content in files.items()}


def test_the_study_file_is_table_5_and_the_cohort_obeys_it():
    study = load_study(STUDY_FILE)
    tier = {name: k for k, names in enumerate(study.knowledge.tiers) for name in names}
    assert {name: tier.get(name) for name in study.variables} == TABLE_5
    assert study == load_study(cohort.STUDY)
    assert all(tier[a] <= tier[b] for a, b in cohort.TRUE_EDGES if "LNM" not in (a, b))


def test_the_cohort_has_19_labelled_clinics_with_holes_of_their_own(clinics):
    assert len(clinics) == 19
    assert all(name.startswith("synthetic-") for name in clinics)
    assert len({tuple(own.isna().any()) for own in clinics.values()}) == 19
    rows = pd.concat(clinics.values())
    assert (len(rows), set(rows)) == (cohort.PATIENTS, set(TABLE_5) - {"Hospital"})
    for earlier, later in [("Survival1yr", "Survival3yr"), ("Survival3yr", "Survival5yr")]:
        assert not ((rows[earlier] == "no") & (rows[later] == "yes")).any()
    assert cohort.clinic_files(0) == cohort.clinic_files(0) != cohort.clinic_files(1)
    for table in cohort.network().tables:
        assert table.min() >= 0
        np.testing.assert_allclose(table.sum(axis=1), 1)


def test_the_study_file_takes_one_table_with_measurements_and_other_columns(clinics):
    rows = pd.concat(clinics, names=["Hospital"]).reset_index(level=0).reset_index(drop=True)
    rows["CA125"] = np.random.default_rng(0).lognormal(3, 1, len(rows)).round(1)
    rows["Study number"] = range(len(rows))
    result = fedcd.learn(rows, site_column="Hospital", study=STUDY_FILE, progress=False)
    assert (set(result.variables), len(result.sites)) == (set(TABLE_5), 19)
    assert "CA125" in result.bins


@pytest.fixture(scope="module")
def study_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("cohort")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        endometrial(out, score=["bic"], folds=2)
    return out, fedcd.Result.load(out), printed.getvalue()


def test_the_command_runs_all_four_analyses_and_says_that_they_are_synthetic(study_run):
    out, result, printed = study_run
    assert printed.startswith("SYNTHETIC")
    assert {own["site"] for own in figures.single_sources(result)} == set(cohort.CLINICS)
    assert len(result.to_dict()["validation"]["grid"]) == 4 * 2
    for entry in result.to_dict()["validation"]["grid"]:
        assert entry["nal_out"] < entry["nal_in"] < 0 < entry["confidence_out"] <= 1
        assert entry["auc_out"] > 0.75
    linked = {frozenset((edge.source, edge.target)) for edge in result.edges}
    assert len(linked & set(map(frozenset, cohort.TRUE_EDGES))) >= 18
    assert all(imread(out / f"figure{number}.png").std() > 0 for number in (4, 5, 6))
    with pytest.raises(fedcd.InputError, match="--overwrite"):
        endometrial(out)


def test_the_figures_and_the_table_show_the_stored_measures(study_run):
    _, result, printed = study_run
    grid = result.to_dict()["validation"]["grid"]
    panels = figures.measures_figure(grid, ("nal", "auc")).axes
    for axes, key in zip(panels, ("nal_in", "nal_out", "auc_in", "auc_out"), strict=True):
        assert [bar[0].get_ydata()[0] for bar in axes.containers] == [each[key] for each in grid]
        assert len({bar[0].get_xdata()[0] for bar in axes.containers}) == len(grid)
    (line,) = (line for line in printed.splitlines() if line.startswith("| GW"))
    mean = np.mean([each["auc_out"] for each in grid if each["mixture"] == "GW"])
    assert float(line.split("|")[-2]) == pytest.approx(mean, abs=5e-4)


def test_only_the_figures_that_a_result_supports_are_drawn(study_run):
    _, result, _ = study_run
    untargeted = result.validation.model_copy(update={"target": None, "single_source": []})
    bare = result.model_copy(update={"validation": untargeted})
    assert set(figures.draw_figures(bare, r"$\nosuchcommand$")) == {"figure5.png"}
    with pytest.raises(fedcd.InputError, match="fedcd validate"):
        figures.draw_figures(result.model_copy(update={"validation": None}))
