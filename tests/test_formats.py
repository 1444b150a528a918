"""Files as earlier releases stored them must always open. Never regenerate these samples."""

import shutil

import pytest
from support import CLINIC_EDGES, ROOT, pairs

from fedcd import InputError, Result, query
from fedcd.deployment.engines.run_config import RunConfig
from fedcd.deployment.kit import Kit
from fedcd.federation.checkpoint import Checkpoint
from fedcd.site.audit import read_log
from fedcd.site.config import SiteConfig
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study, load_study

FIRST = ROOT / "tests" / "formats" / "1"


def test_a_result(tmp_path):
    result = Result.load(FIRST)
    assert pairs(result) == CLINIC_EDGES
    assert query(result, "outcome", given={"stage": 3})["dead"] == pytest.approx(0.9, abs=0.05)
    result.save(tmp_path)
    assert Result.load(tmp_path).validation == result.validation
    assert (tmp_path / "names.json").read_text() == (FIRST / "names.json").read_text()


def test_a_study_a_site_file_and_a_kit():
    assert load_study(FIRST / "study.toml").variables["sex"].recode == {"0": "female", "1": "male"}
    assert SiteConfig.load(FIRST / "site.toml").policy.max_family == 12
    assert RunConfig.parse({"sites": str(Kit.open(FIRST).roster)}).sites == {
        18446744073709551000: "north"
    }


def test_an_audit_log():
    lines = list(read_log(FIRST / "audit.jsonl"))
    assert all(entry and follows for _, entry, follows in lines)
    assert lines[-1][1]["released"] == "masked sums"


def test_a_checkpoint_of_another_release_is_named_and_left_untouched(tmp_path):
    shutil.copytree(FIRST / "checkpoint", tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=r"made by fedcd 0\.1\.0"):
        Checkpoint(tmp_path, Study(), Settings())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
