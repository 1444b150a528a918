"""fed-dp as a user meets it. Its noise takes no seed, so every margin here is wide."""

import numpy as np
import pandas as pd
import pytest
from private_support import PRIVATE, STUDY
from support import CLINIC_EDGES, ROOT, cli, clinic, clinics, learn, pairs, write_csvs

import fedcd
from fedcd import InputError, Result
from fedcd.study.declared import declared_schema
from fedcd.study.study_file import load_study
from simulations.clinic.protocol import CLINIC, simulate
from simulations.privacy.accuracy import declared_study, measures

FRAMES = clinics(rows=2000)


@pytest.fixture(scope="module")
def result():
    return learn(FRAMES, **PRIVATE)


def test_it_finds_the_graph_and_its_tables(result):
    assert set(CLINIC_EDGES) <= set(pairs(result))
    assert all(edge.confidence is not None for edge in result.edges)
    assert result.total_rounds == 4
    assert result.to_dict()["privacy"]["trusted_peers"] == 2
    assert sum(result.sites.values()) == pytest.approx(6000, abs=200)
    assert result.to_dict()["missingness"]["overall"]["outcome"] == pytest.approx(600, abs=150)
    assert fedcd.query(result, "outcome", given={"stage": 3})["dead"] == pytest.approx(
        0.9, abs=0.05
    )


def test_the_seed_does_not_fix_the_noise(result):
    assert (
        learn(FRAMES, **PRIVATE).to_dict()["privacy"]["release"]
        != result.to_dict()["privacy"]["release"]
    )


def test_the_report_explains_the_guarantee(result, tmp_path):
    result.save(tmp_path)
    page = " ".join((tmp_path / "report.html").read_text(encoding="utf-8").split())
    assert "ε = 3 and δ = 1e-06" in page
    assert "20.1 times as likely" in page
    assert f"{result.to_dict()['privacy']['effective_rows']:,} effective rows" in page
    assert Result.load(tmp_path).privacy == result.privacy


def test_the_release_is_searched_again_without_the_sites(result):
    same = fedcd.search(result)
    assert (same.edges, same.tables, same.total_rounds) == (result.edges, result.tables, 0)
    turned = fedcd.search(result, study={"knowledge": {"required": [["outcome", "stage"]]}})
    assert ("outcome", "stage") in pairs(turned)
    assert turned.privacy == result.privacy
    assert any("are rough" in notice for notice in turned.notices)
    assert fedcd.query(turned, "outcome", given={"stage": 3})["dead"] > 0.7
    with pytest.raises(InputError, match="Only knowledge can change"):
        fedcd.search(result, study={"variables": {"stage": {"levels": [1, 2]}}})
    with pytest.raises(InputError, match="no variable 'age'"):
        fedcd.search(result, study={"knowledge": {"tiers": [["age"], ["sex"]]}})


def test_a_release_of_the_first_format_is_searched_again():
    assert pairs(fedcd.search(ROOT / "tests" / "formats" / "privacy-1")) == CLINIC_EDGES


def test_a_site_effect_is_not_taken_for_an_edge():
    rng = np.random.default_rng(0)
    frames = {
        str(shift): pd.DataFrame(rng.normal(shift, 1, (2000, 2)), columns=["a", "b"])
        for shift in (-0.7, 0, 0.7)
    }
    study = {"variables": {name: {"bins": [-1, 0, 1]} for name in "ab"}}
    found = learn(frames, **PRIVATE | {"study": study})
    assert found.site_effects == ("a", "b")
    assert all(edge.size < 0.1 for edge in found.edges)
    assert fedcd.search(found, site_effects="off").edges[0].size > 0.15


def test_a_variable_that_no_site_holds_is_named_and_gets_no_edge():
    study = {"variables": {**STUDY["variables"], "grade": {"levels": ["a", "b", "c"]}}}
    found = learn(FRAMES, **PRIVATE | {"study": study})
    assert not any("grade" in pair for pair in pairs(found))
    assert any(note.startswith("Warning: 'grade': too few") for note in found.notices)


def test_too_few_rows_stop_the_run_after_its_first_count():
    with pytest.raises(InputError, match=r"too few for epsilon 0\.1.*5% of its budget"):
        learn(clinics(rows=30), **PRIVATE | {"epsilon": 0.1})


def test_a_study_that_fits_no_value_stops_the_run_there_too():
    study = {"variables": {name: {"levels": ["a", "b"]} for name in STUDY["variables"]}}
    with pytest.raises(InputError, match="hardly any have a value"):
        learn(FRAMES, **PRIVATE | {"study": study})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"study": None}, "fedcd init FILE --strategy fed-dp"),
        ({"study": {"variables": {"stage": {"bins": 3}}}}, "cut points.*'stage'"),
        ({"study": {"variables": {"sex": {"levels": ["female", "male"]}}}}, "not declare 'smoker'"),
        ({"epsilon": None}, "needs --epsilon"),
        ({"epsilon": 0}, "epsilon"),
        ({"strategy": "fed-em"}, "would guarantee nothing"),
        ({"bootstrap": 5}, "no bootstrap"),
        ({"site_variable": "Hospital"}, "no site variable"),
    ],
)
def test_what_would_void_the_guarantee_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        learn(FRAMES, **PRIVATE | change)


def test_it_is_no_part_of_a_validation():
    with pytest.raises(InputError, match="no bootstrap, validation"):
        fedcd.validate(FRAMES, study=STUDY, strategy=["fed-em", "fed-dp"], progress=False)


def test_init_drafts_a_study_that_it_takes(tmp_path):
    ages = np.random.default_rng(0).normal(61.3, 12, 400).round(1)
    (file,) = write_csvs(tmp_path, {"a": clinic(0).assign(age=ages)})
    assert cli("init", file, "--strategy", "fed-dp", "--out", tmp_path / "s.toml").returncode == 0
    age, *others = declared_schema(load_study(tmp_path / "s.toml"))
    assert age.cuts == tuple(np.quantile(ages, [0.25, 0.5, 0.75]).round())
    assert len(others) == 4


def test_it_is_accurate_on_the_clinic_protocol():
    world = simulate(CLINIC, 0)  # The seeds from 100 served for tuning.
    found = learn(world.sites, **PRIVATE | {"study": declared_study(world)})
    links, directed, *_ = measures(found, world)
    assert links > 0.8
    assert directed > 0.6


def test_it_runs_on_the_heart_hospitals(heart_files, heart_study):
    found = learn(heart_files, strategy="fed-dp", epsilon=10, study=heart_study)
    assert len(found.edges) >= 4
    assert found.site_effects
