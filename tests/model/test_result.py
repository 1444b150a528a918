"""result.json, against samples that the first release wrote. Never regenerate those."""

import json
import time
from importlib import metadata
from pathlib import Path

import pytest
from support import clinics, learn

from fedcd import InputError, Result, api

RELEASED = Path(__file__).parent / "released"


def holds(new, old):
    """Whether `new` has all of `old`, in the same types. Later releases may add keys."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old and type(new) is type(old)


@pytest.mark.parametrize("sample", ["validated.json", "linear.json"])
def test_a_released_result_opens_whole(sample, tmp_path):
    stored, result = json.loads((RELEASED / sample).read_text()), Result.load(RELEASED / sample)
    assert holds(result.to_dict(), stored)
    assert result.notices == tuple(stored["notices"]) and result.shifts
    assert result.model == ("linear" if stored["equations"] else "tables")
    assert result.sites == {"s0": 150, "s1": 150} and result.levels["a"] == ("l0", "l1")
    result.save(tmp_path)
    assert Result.load(tmp_path) == result


def test_unknown_keys_are_skipped_and_damage_is_refused(tmp_path):
    stored, file = json.loads((RELEASED / "validated.json").read_text()), tmp_path / "result.json"
    for part in (stored, stored["edges"][0], stored["tables"]["a"], stored["validation"]):
        part["reviewed_by"] = "someone"
    file.write_text(json.dumps(stored))
    assert Result.load(file) == Result.load(RELEASED / "validated.json")
    for damaged in ({**stored, "edges": [{"to": "a"}]}, {**stored, "sites": 3}, [], {}):
        file.write_text(json.dumps(damaged))
        with pytest.raises(InputError, match="is not a result"):
            Result.load(file)


def test_the_upgrade_types_the_notices_and_takes_settled_edges_as_arrows(tmp_path):
    stored = json.loads((RELEASED / "validated.json").read_text())
    stored["tables"] = None
    stored["notices"] = [
        "Warning: Directions need an order in time, and this run has none.",
        "The conditional tables were left out: a reason.",
    ]
    (tmp_path / "result.json").write_text(json.dumps(stored))
    result = Result.load(tmp_path)
    typed = [(notice.code, notice.severity) for notice in result.notice_details]
    assert typed == [("no-time-order", "warning"), ("no-tables", "note")]
    assert [edge.arrow for edge in result.edges] == [edge["settled"] for edge in stored["edges"]]
    with pytest.raises(InputError, match="left out: a reason"):
        result.network()


def test_learning_needs_no_ray(monkeypatch):
    version = metadata.version

    def without_ray(package):
        return version("a-package-that-is-not-installed" if package == "ray" else package)

    monkeypatch.setattr(metadata, "version", without_ray)
    versions = learn(clinics()).versions
    assert "numpy" in versions and "ray" not in versions


def test_the_summary_gives_the_whole_run_and_not_the_search_alone(monkeypatch):
    read_table = api.read_table

    def slow_reading(*arguments):
        time.sleep(0.1)
        return read_table(*arguments)

    monkeypatch.setattr(api, "read_table", slow_reading)
    result = learn(clinics())
    assert result.total_rounds > result.rounds and result.total_seconds > result.seconds + 0.3
    assert result.summary().endswith(
        f"in {result.total_rounds} rounds and {result.total_seconds:.2f} s"
    )


def test_a_name_that_begins_with_a_tilde_is_an_ordinary_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="There is no file"):
        learn("~$a.xlsx")
    clinics()["site0"].to_csv("./~$a.csv", index=False)
    result = learn("~$a.csv", out="~$out")
    assert Result.load("~$out") == result
