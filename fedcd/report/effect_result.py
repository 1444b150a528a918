"""An effect as lines for a terminal, and as the files of its folder."""

from collections.abc import Iterator
from itertools import groupby

from fedcd.model.effects import EffectResult
from fedcd.report.effect_page import ESTIMANDS, MEASURES, effect_page, figure, outcome_words
from fedcd.report.folder import csv_bytes, spreadsheet_text
from fedcd.report.tables import censoring_text
from fedcd.report.wording import p_value
from fedcd.study.text import counted


def summary_lines(result: EffectResult) -> Iterator[str]:
    among = f", among {ESTIMANDS[result.estimand]}" * (result.estimand != "all")
    yield (
        f"{result.treatment} = {result.treated.level} against {result.control.level}, on "
        f"{outcome_words(result)}{among} (95% intervals)"
    )
    for name, arm in (("treated", result.treated), ("control", result.control)):
        if arm.outcome:
            yield f"  {name:18}{figure(result, arm.outcome)}"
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
    names = [each.name + f" ({each.reason})" * from_graph for each in result.adjust]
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


def effect_files(result: EffectResult) -> dict[str, bytes]:
    columns = ("measure", "estimate", "low", "high", "p_value")
    baseline = (
        (
            spreadsheet_text(b.variable),
            spreadsheet_text(b.level or ""),
            *b.means,
            *b.deviations,
            b.before,
            b.after,
        )
        for b in result.baseline
    )
    by_arm = (f"{figure}_{arm}" for figure in ("mean", "sd") for arm in ("control", "treated"))
    return {
        "effects.csv": csv_bytes(
            columns, ([getattr(e, c) for c in columns] for e in result.effects)
        ),
        "baseline.csv": csv_bytes(
            ("variable", "level", *by_arm, "smd_before", "smd_after"), baseline
        ),
        "report.html": effect_page(result),
    }
