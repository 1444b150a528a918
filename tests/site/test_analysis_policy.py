import numpy as np
import pytest
from analysis_cases import ONE_CELL, clinic, clinics, noted, pairs, run, source

import fedcd
from fedcd.site.gate import Site
from fedcd.site.policy import Policy
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.sums.fields import split_sums
from fedcd.sums.request import Refusal, Reply
from fedcd.sums.sample import Sample
from fedcd.sums.tables.batch import Batch
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.tables.overview import Overview
from fedcd.sums.tables.risk_counts import RiskCounts
from fedcd.sums.wire import decode, encode

CLEAR = Policy(release=("scores", "tables"))
TWO_CELLS = {**ONE_CELL, "grid_mixtures": "LS,GS", "folds": 3, "target": "d"}


def overviews(heard):
    return [(request, reply) for request, reply in heard if isinstance(request, Overview)]


def test_under_masks_the_default_policy_allows_all_but_the_sites_own_counts(tmp_path):
    frames, heard = clinics(300), []
    result = run(frames, Policy(), masked=True, heard=heard, bootstrap=3, **TWO_CELLS)
    free = run(frames, bootstrap=3, **TWO_CELLS)
    assert pairs(result.edges) == pairs(free.edges) and result.bootstrap.replicates == 3
    # Noise can turn an edge whose direction is a near tie.
    alike = [
        name for name in free.tables if free.tables[name].parents == result.tables[name].parents
    ]
    assert alike
    for name in alike:
        noise = np.subtract(result.tables[name].counts, free.tables[name].counts)
        assert 0 < np.abs(noise).max() < 4
    assert result.validation.grid[0].auc_out == pytest.approx(
        free.validation.grid[0].auc_out, abs=0.02
    )
    assert result.to_dict()["missingness"] == {
        **free.to_dict()["missingness"],
        "sites": {},
        "causes": {},
    }
    assert noted(result, "(release)", "missing values")
    for _, reply in overviews(heard):
        assert reply.causes is None and set(reply.missing) == {None} and not any(reply.counts)
    result.save(tmp_path)
    assert "keep their own figures out" in (tmp_path / "report.html").read_text()


def test_without_masks_the_default_policy_lets_no_count_out(tmp_path):
    heard = []
    result = run(clinics(300), Policy(), heard=heard, mixture="GS", **TWO_CELLS)
    assert result.edges and result.tables is None and result.shifts is None
    assert set(result.to_dict()["missingness"]["overall"].values()) == {None}
    for words in ("conditional tables", "not compared", "mixture LS", "the AUC"):
        assert noted(result, words, "(release)")
    assert len(overviews(heard)) == 3
    for _, reply in overviews(heard):
        assert set(reply.sums.tolist()) == {0, 1} and not any(reply.counts)
    (cell,) = result.to_dict()["validation"]["grid"]
    assert cell["nal_out"] is None and cell["auc_out"] is None and cell["confidence_out"] > 0.9
    assert len(result.to_dict()["validation"]["single_source"]) == 3
    with pytest.raises(fedcd.InputError, match="release"):
        result.network()
    result.save(tmp_path)
    assert not (tmp_path / "model.bif").exists()


def test_at_one_site_its_own_tests_of_the_edges_are_the_pooled_ones():
    frames, options = clinics(200, 1), {**ONE_CELL, "mixture": "GS", "folds": 2}
    own, pooled = (
        run(frames, p, **options).to_dict()["validation"]["edges"] for p in (Policy(), {})
    )
    assert own and [e["p_value"] for e in own] == pytest.approx([e["p_value"] for e in pooled])


def test_one_strict_site_is_not_left_out_of_the_tables_silently():
    result = run(clinics(), {"s1": Policy()}, mixture="GW")
    assert result.tables is None and list(result.to_dict()["missingness"]["sites"]) == ["s0", "s2"]
    assert noted(result, "Site s1", "(release)")


def test_large_counts_may_go_in_clear():
    frames = clinics(2000)
    result, free = run(frames, CLEAR, mixture="GS"), run(frames, mixture="GS")
    assert result.tables == free.tables and result.missingness == free.missingness


def test_no_small_count_goes_in_clear():
    frames, heard = clinics(2000), []
    frames["s1"].loc[:1, "a"] = None
    frames["s2"]["e"] = ["l0"] * 2 + ["l1"] * (len(frames["s2"]) - 2)
    result = run(frames, CLEAR, heard=heard, mixture="GS", **TWO_CELLS)
    assert result.tables is None and noted(result, "conditional tables", "(min_count)")
    assert result.to_dict()["missingness"]["sites"]["s1"]["a"] is None and noted(
        result, "Site s1", "min_count"
    )
    assert result.to_dict()["missingness"]["overall"]["a"] is None
    assert noted(result, "not compared on 'a', 'e'") and noted(result, "mixture LS", "min_count")
    for request, reply in overviews(heard):
        totals = split_sums(request.fields(), reply.sums)
        cells = np.concatenate((totals["tables"], totals["level_counts"]))
        assert cells.any() and not ((cells > 0) & (cells < 2.5)).any()
        assert not {1, 2} & {*reply.missing, *(count for own in reply.counts for count in own)}


def test_a_family_beyond_max_family_is_declined():
    study = {"knowledge": {"required": [["a", "c"], ["b", "c"], ["e", "c"]]}}
    frames = {site: frame.drop(columns="d") for site, frame in clinics().items()}
    result = run(frames, Policy(max_family=3), masked=True, study=study)
    assert result.tables is None and noted(result, "conditional tables", "(max_family)")


def test_a_site_that_releases_only_masked_sums_gives_no_graph_of_its_own():
    result = run(clinics(200), {"s1": Policy(release=("masked",))}, masked=True, **TWO_CELLS)
    assert [entry["site"] for entry in result.to_dict()["validation"]["single_source"]] == [
        "s0",
        "s2",
    ]
    assert noted(result, "Site s1", "(release)", "alone")


def test_a_strategy_that_needs_tables_gives_no_single_source_under_the_default_policy():
    options = {**TWO_CELLS, "strategy": "fed-em", "score": "bic", "grid_strategies": "", "folds": 2}
    result = run(clinics(200), Policy(), masked=True, **options)
    assert result.to_dict()["validation"]["single_source"] == [] and noted(
        result, "alone by fed-em"
    )
    assert result.to_dict()["validation"]["grid"][0]["auc_out"] > 0.6


def test_a_site_variable_takes_the_masks_away():
    result = run(clinics(), Policy(), masked=True, study={"site_variable": "H"}, mixture="GS")
    assert pairs(result.edges) >= {"cd"} and result.tables is None


def test_a_site_whose_folds_are_too_small_is_named():
    frames = {**clinics(200), "tiny": clinic(8, 9, holes=False)}
    assert noted(run(frames, Policy(), masked=True, **TWO_CELLS), "Site tiny", "(min_rows)")


@pytest.mark.parametrize(
    ("policy", "masked", "released"),
    [(CLEAR, False, "tables"), (Policy(), True, "masked sums"), (Policy(), False, "scores")],
)
def test_the_audit_log_says_what_the_overview_released(policy, masked, released, tmp_path):
    log = []
    log_like = type(
        "Log", (), {"append": staticmethod(log.append), "path": tmp_path / "audit.jsonl"}
    )()
    run(clinics(2000), policy, masked, audit=log_like, mixture="GS")
    last = [entry for entry in log if entry["request"] == "Overview"][-1]
    assert last["released"] == released
    assert last["largest_family"] == (0 if released == "scores" else 3)


SCHEMA = tuple(Variable(name=name, levels=("l0", "l1")) for name in "ad")
COMMON = {"study": Study(), "variables": SCHEMA}
RISKS = RiskCounts.of_families(
    **COMMON,
    sample=Sample(kind="train", folds=2),
    families=((0,), (0, 1)),
    target=1,
    probabilities=np.full(6, 0.5).view(np.int64),
)


def graph(*families):
    return Batch.of_families(np.full(2, 2), families).arrays()


def ask(request, policy, rows=100):
    return decode(Site("s", source(clinic(rows, 0)), policy=policy).handle(encode(request)), Reply)


@pytest.mark.parametrize(
    ("policy", "rows", "rules", "counted"),
    [
        (CLEAR, 100, [0, 0, 0], 100),
        (CLEAR, 8, [0, 1, 0], 0),
        (Policy(), 100, [1, 0, 0], 0),
        (CLEAR.model_copy(update={"max_family": 1}), 100, [0, 0, 1], 0),
        (CLEAR.model_copy(update={"min_rows": 60}), 100, [0, 0, 0], 0),
    ],
)
def test_predicted_risks_are_counts_like_any_other(policy, rows, rules, counted):
    sums = ask(RISKS, policy, rows).sums
    assert sums[:3].tolist() == rules and sums[4:].sum() == counted


@pytest.mark.parametrize(
    "change",
    [
        graph((0,), (1, 1, 1)),
        graph((0,), (2, 1)),
        graph((0,), (-1, 1)),
        {**graph((1, 0), (0, 1)), "probabilities": np.full(8, 0.5).view(np.int64)},
        graph((0,)),
        {"groups": np.array([0, 0, 1, 0, 0, 0, 2, 0]), "members": np.array([0, 0, 1, 0, 1])},
        {"whole_families": False},
        {"target": 2},
        {"sample": Sample()},
        {"probabilities": np.full(6, np.nan).view(np.int64)},
        {"probabilities": np.full(6, 0.9).view(np.int64)},
        {"probabilities": np.full(5, 0.5).view(np.int64)},
    ],
)
def test_a_malformed_request_is_refused(change):
    reply = ask(RISKS.model_copy(update=change), CLEAR)
    assert isinstance(reply, Refusal) and "malformed" in reply.reason


def test_oversized_tables_are_refused():
    wide = tuple(Variable(name=name, levels=tuple(map(str, range(200)))) for name in "abc")
    with pytest.raises(ValueError, match="too large"):
        CountTables.of_families(wide, [(0, 1, 2)], study=Study())
