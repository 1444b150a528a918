"""An effect as lines for a terminal, and as the files of its folder."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from fedcd.model.effects import EffectResult
from fedcd.report.effect_page import (
    ESTIMANDS,
    MEASURES,
    effect_figures,
    effect_page,
    figure,
    outcome_words,
)
from fedcd.report.folder import csv_bytes
from fedcd.report.tables import censoring_text, table_one_csv
from fedcd.report.wording import for_terminal, p_value
from fedcd.study.text import counted


def effect_text(result: EffectResult) -> str:
    return for_terminal("\n".join(_summary_lines(result)))


def _summary_lines(result: EffectResult) -> Iterator[str]:
    among = f", among {ESTIMANDS[result.estimand]}" * (result.estimand != "all")
    yield (
        f"{result.treatment} = {result.treated.level} against {result.control.level}, on "
        f"{outcome_words(result)}{among} (95% intervals)"
    )
    for name, arm in (("treated", result.treated), ("control", result.control)):
        if arm.outcome:
            yield f"  {name:18}{figure(result, arm.outcome, unit='%')}"
    for effect in result.effects:
        text = f"{figure(result, effect)}, p {p_value(effect.p_value)}"
        yield f"  {MEASURES[effect.measure].lower():18}{text}"
    if others := list(result.estimators.items())[:-1]:
        beside = ", ".join(f"{name} {figure(result, value, False)}" for name, value in others)
        yield f"The difference is doubly robust. Beside it: {beside}"
    yield from _subgroup_lines(result)
    if result.time:
        yield censoring_text(result.censored, result.competing)
    from_graph = bool(result.settings.get("graph"))
    names = [covariate.name + f" ({covariate.reason})" * from_graph for covariate in result.adjust]
    names = ["the site"] * (len(result.sites) > 1) + names
    yield f"Adjusted for: {', '.join(names) or 'nothing'}"
    if imputation := result.imputation:
        alone = "".join(
            f". Complete cases: {figure(result, e)}" for e in imputation.complete_cases[:1]
        )
        yield (
            f"Missing values were imputed {imputation.count} times, and make up "
            f"{imputation.missing_information:.0%} of the variance{alone}"
        )
    yield (
        f"From {counted(result.patients, 'patient')} at "
        f"{counted(result.sites_taking_part, 'site')}, in {counted(result.rounds, 'round')}"
    )


def _subgroup_lines(result: EffectResult) -> Iterator[str]:
    main = result.effects[0].measure
    tests = {test.variable: test for test in result.interaction_tests if test.measure == main}
    for variable, groups in groupby(result.subgroups, lambda group: group.variable):
        test = f", interaction p {p_value(tests[variable].p_value)}" if variable in tests else ""
        yield f"The {MEASURES[main].lower()} by {variable}{test}"
        yield from (f"  {group.level:18}{figure(result, group.effects[0])}" for group in groups)


def _tables(result: EffectResult) -> dict[str, tuple[Sequence[str], list[Sequence[Any]]]]:
    """The header and the rows of each CSV file."""
    interval = ("estimate", "low", "high")
    effect = ("measure", *interval, "p_value")
    ends, whole = attrgetter(*interval), attrgetter(*effect)
    tests = {(test.variable, test.measure): test.p_value for test in result.interaction_tests}
    by_arm = (f"{figure}_{arm}" for figure in ("mean", "sd") for arm in ("control", "treated"))
    return {
        "effects": (effect, list(map(whole, result.effects))),
        "baseline": (
            ("variable", "level", *by_arm, "smd_before", "smd_after"),
            [
                (b.variable, b.level, *b.means, *b.deviations, b.before, b.after)
                for b in result.baseline
            ],
        ),
        "subgroups": (
            ("variable", "level", "patients", *effect, "interaction_p_value"),
            [
                (g.variable, g.level, g.patients, *whole(e), tests.get((g.variable, e.measure)))
                for g in result.subgroups
                for e in g.effects
            ],
        ),
        "risks": (
            ("arm", "time", *interval, "at_risk"),
            [
                (arm.level, time, *ends(arm.curve[k]), arm.at_risk[k + 1] if arm.at_risk else None)
                for arm in (result.treated, result.control)
                for k, time in enumerate(result.times)
            ],
        ),
        "estimators": (
            ("estimator", *interval),
            [(k, *ends(e)) for k, e in result.estimators.items()],
        ),
        "sites": (("site", *interval), [(at.site, *ends(at)) for at in result.site_effects]),
    }


def effect_files(result: EffectResult) -> dict[str, bytes]:
    labelled = result.labelled()
    drawn = effect_figures(labelled)
    files = {"report.html": effect_page(labelled, drawn)}
    for name, canvas in drawn.items():
        files |= canvas.files(name)
    for name, (header, rows) in _tables(result).items():
        if rows or name == "baseline":
            files[f"{name}.csv"] = csv_bytes(header, rows)
    return files | ({"table-one.csv": table_one_csv(result.table)} if result.table else {})
