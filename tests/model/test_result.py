"""result.json, against samples that the first release wrote. Never regenerate those."""

import json
from pathlib import Path

import pytest

from fedcd import InputError, Result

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
