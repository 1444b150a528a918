"""An effect as lines for a terminal, and as the files of its folder."""

from collections.abc import Iterator

from fedcd.model.effects import EffectResult
from fedcd.report.effect_page import MEASURES, effect_page, figure, outcome_words
from fedcd.report.folder import csv_bytes, spreadsheet_text
from fedcd.report.wording import p_value
from fedcd.study.text import counted


def summary_lines(result: EffectResult) -> Iterator[str]:
    yield (
        f"{result.treatment} = {result.treated.level} against {result.control.level}, on "
        f"{outcome_words(result)} (95% intervals)"
    )
    for name, arm in (("treated", result.treated), ("control", result.control)):
        yield f"  {name:18}{figure(result, arm.outcome)}"
    for effect in result.effects:
        text = f"{figure(result, effect)}, p {p_value(effect.p_value)}"
        yield f"  {MEASURES[effect.measure].lower():18}{text}"
    others = (
        f"{k} {figure(result, own, False)}" for k, own in list(result.estimators.items())[:-1]
    )
    yield f"The difference is doubly robust. Beside it: {', '.join(others)}"
    from_graph = bool(result.settings.get("graph"))
    names = [own.name + f" ({own.reason})" * from_graph for own in result.adjust]
    names = ["the site"] * (len(result.sites) > 1) + names
    yield f"Adjusted for: {', '.join(names) or 'nothing'}"
    yield (
        f"From {counted(result.patients, 'patient')} at {counted(len(result.sites), 'site')}, in "
        f"{counted(result.rounds, 'round')}"
    )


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
