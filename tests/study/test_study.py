"""The study file, and what is refused before the first round."""

import pytest
from support import clinic, learn

from fedcd import InputError
from fedcd.study.study_file import load_study


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"required": [["a", "b"]], "forbidden": [["A", "b"]]}, "a -> b is required and forbidden"),
        (
            {"required": [["b", "a"]], "tiers": [["a"], ["b"]]},
            "b -> a is required, but runs from tier 2",
        ),
        ({"required": [["a", "b"], ["b", "c"], ["c", "a"]]}, "cycle, . -> . -> . -> ."),
        ({"required": [["a", "a"]]}, "cycle, a -> a"),
        ({"tiers": [["a"], ["b", "a"]]}, "'a' is in tiers 1 and 2"),
        ({"required": [["a", "c"], ["b", "c"]]}, "a -> c, b -> c exceed max-parents = 1"),
    ],
)
def test_contradictions_are_refused_before_any_file_is_opened(knowledge, message):
    with pytest.raises(InputError, match=message):
        learn({"site": "no-such-file.csv"}, study={"knowledge": knowledge}, max_parents=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[variables.x]\nlevles = [1]", "variables.x.levles: unknown key. Did you mean 'levels'"),
        ("[knowlege]", "Did you mean 'knowledge'"),
        ("[sites.a]\ndecimals = ','", "Did you mean 'decimal'"),
        ("[variables.x]\nbins = [5, 3]", "cut points must increase"),
        ("[variables.x]\nbins = [nan]", "finite cut points"),
        ("[variables.x]\nbins = 3\nlevels = [1]", "has levels, but is continuous"),
        ("[variables.x]\nlevels = ['yes']\nrecode = {1 = 'yess'}", "Did you mean 'yes'"),
        ("[variables.x]\nlevels = [1, 1.0]", "twice"),
        ("[variables.x]\n[variables.X]", "claimed twice"),
        ("[knowledge]\ntiers = ['a']", r"knowledge.tiers\[1\]: must be a list"),
        ("format_version = 2", "upgrade fedcd"),
        ("\nmissing = [NA]", "not valid TOML.*line 2"),
    ],
)
def test_mistakes_name_the_file_and_the_place(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=rf"(?s)study\.toml.*{message}"):
        load_study(tmp_path / "study.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "s.toml").write_bytes('[variables."âge"]\r\nbins = [50]\r\n'.encode(encoding))
    assert load_study(tmp_path / "s.toml").variables["âge"].bins == (50,)


@pytest.mark.parametrize(
    "study", [{"variables": {"smokr": {}}}, {"knowledge": {"tiers": [["smokr"]]}}]
)
def test_a_mistyped_variable_gets_a_suggestion(study):
    with pytest.raises(InputError, match=r"'smokr', which no site has\. Did you mean 'smoker'"):
        learn(clinic(0), study=study)


def test_columns_are_left_out_only_when_the_study_says_so():
    assert learn(clinic(0), study={"exclude": ["Sex"]}).variables == ("outcome", "smoker", "stage")
    result = learn(clinic(0), study={"only_declared": True, "variables": {"sex": {}, "stage": {}}})
    assert result.variables == ("sex", "stage")
    assert "left out as not declared: 'outcome', 'smoker'" in " ".join(result.notices)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"mixture": "LSS"}, "Did you mean 'LS'"),
        ({"alpha": 2}, "alpha"),
        ({"engine": "spark"}, "local, ray"),
    ],
)
def test_bad_settings(setting, message):
    with pytest.raises(InputError, match=message):
        learn(clinic(0), **setting)
