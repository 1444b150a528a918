"""The report of an effect: its numbers in words, and the positions in its plots."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from fedcd.model.effects import BALANCED, Arm, Effect, EffectResult, Interval
from fedcd.report.axis import Axis
from fedcd.report.rendering import render
from fedcd.report.tables import table_one_rows
from fedcd.report.wording import by_site, in_words
from fedcd.study.text import number_text

MEASURES = {
    "risk_difference": "Risk difference",
    "risk_ratio": "Risk ratio",
    "mean_difference": "Mean difference",
    "hazard_ratio": "Hazard ratio",
    "odds_ratio": "Common odds ratio",
}
_WIDEST_RATIO = 10
ESTIMANDS = {
    "all": "all patients",
    "treated": "the patients who were treated",
    "overlap": "the patients who could have had either arm",
}


def outcome_words(result: EffectResult) -> str:
    if result.event is None:
        return f"the mean of {result.outcome}"
    if result.time and not result.times:
        return f"the hazard of {result.outcome} = {result.event}"
    by = f" by {result.time} = {number_text(result.horizon)}" if result.horizon else ""
    return f"the risk of {result.outcome} = {result.event}{by}"


def figure(result: EffectResult, value: Interval, with_ends: bool = True, risk: bool = True) -> str:
    """An estimate to the precision of its interval. Risks and their differences are in percent."""
    ratio = isinstance(value, Effect) and value.measure.endswith("ratio")
    percent = result.event is not None and risk and not ratio
    scale, unit = (100, "%") if percent else (1, "")
    width = max(
        scale * min(value.high - value.low, abs(value.estimate) if ratio else math.inf), 1e-9
    )
    places = min(max(2 - math.floor(math.log10(width)), 0), 9)
    middle, low, high = (
        f"{scale * x:.{places}f}{unit}" for x in (value.estimate, value.low, value.high)
    )
    return f"{middle} ({low} to {high})" if with_ends else middle


def _forest(result: EffectResult, rows: Mapping[str, Interval]) -> dict[str, Any]:
    """A ratio is drawn on its own scale around 1, and a difference in risk in percentage points."""
    ratio = any(isinstance(row, Effect) and row.measure.endswith("ratio") for row in rows.values())
    scale = 1 if result.event is None or ratio else 100
    ends = [scale * end for row in rows.values() for end in (row.low, row.high)]
    most = _WIDEST_RATIO if ratio else math.inf
    axis = Axis([ratio, *(min(end, most) for end in ends)], 6)
    return {
        "ticks": axis.ticks,
        "zero": axis.at(ratio),
        "rows": [
            (
                name,
                figure(result, row),
                [axis.at(min(scale * x, most)) for x in (row.low, row.estimate, row.high)],
            )
            for name, row in rows.items()
        ],
    }


def _curves(result: EffectResult) -> dict[str, Any] | None:
    """The risk in each arm over time, as points in a square of side 100."""
    if not result.times:
        return None
    arms, times = (result.control, result.treated), [0, *result.times]
    across, up = Axis(times, 7), Axis([0, *(100 * arm.curve[-1].high for arm in arms)], 7)

    def points(arm: Arm, key: str) -> list[str]:
        risks = [0, *(getattr(point, key) for point in arm.curve)]
        pairs = zip(times, risks, strict=True)
        return [f"{across.at(time)},{100 - up.at(100 * risk):.1f}" for time, risk in pairs]

    shown = range(0, len(times), max(len(times) // 5, 1))
    return {
        "across": [tick for tick in across.ticks if tick[0] >= across.at(0)],
        "up": [tick for tick in up.ticks if tick[0] >= up.at(0)],
        "arms": [
            (
                " ".join(points(arm, "estimate")),
                " ".join(points(arm, "low") + points(arm, "high")[::-1]),
            )
            for arm in arms
        ],
        "at_risk": [(times[k], [arm.at_risk[k] for arm in arms]) for k in shown if arms[0].at_risk],
    }


def effect_page(result: EffectResult) -> bytes:
    main = result.effects[0]
    sites = by_site({own.site: own for own in result.site_effects})
    sets = {", ".join(own.adjust) or "Nothing": own.effects[0] for own in result.alternatives}
    differences = [d for line in result.baseline for d in (line.before, line.after)]
    subgroups = {
        f"{g.variable} = {g.level} (n = {g.patients:,})": g.effects[0] for g in result.subgroups
    }
    return render(
        "effect.html",
        result=result,
        measures=MEASURES,
        table_one=table_one_rows(result.table) if result.table else None,
        whom=ESTIMANDS[result.estimand],
        subgroups=_forest(result, {**subgroups, "All patients": main}) if subgroups else None,
        outcome=outcome_words(result),
        show=partial(figure, result),
        in_words=in_words,
        estimators=_forest(result, {k.capitalize(): own for k, own in result.estimators.items()}),
        sites=_forest(result, {**sites, "All sites together": main}) if len(sites) > 1 else None,
        sets=_forest(result, {"The set above": main, **sets}) if sets else None,
        curves=_curves(result),
        balance=Axis([-BALANCED, BALANCED, *differences], 5),
        balanced=BALANCED,
    ).encode()
