"""The report of an effect: its numbers in words, and its figures."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from fedcd.model.effects import BALANCED, Effect, EffectResult, Interval
from fedcd.model.sections import GraphPart
from fedcd.report import figures
from fedcd.report.canvas import Canvas
from fedcd.report.figures import ForestRow
from fedcd.report.rendering import render
from fedcd.report.tables import table_one_rows
from fedcd.report.wording import by_site, in_words, p_value, with_interval
from fedcd.study.text import number_text

if TYPE_CHECKING:
    from fedcd.report.page.content import Picture

MEASURES = {
    "risk_difference": "Risk difference",
    "risk_ratio": "Risk ratio",
    "mean_difference": "Mean difference",
    "hazard_ratio": "Hazard ratio",
    "odds_ratio": "Common odds ratio",
}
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


def _is_ratio(value: Interval | None) -> bool:
    return isinstance(value, Effect) and value.measure.endswith("ratio")


def figure(
    result: EffectResult, value: Interval, with_ends: bool = True, unit: str = " points"
) -> str:
    """An estimate to the precision of its interval.

    `unit` is for an outcome that is an event: "%" for a risk, and none for a time.
    """
    ratio = _is_ratio(value)
    unit = "" if ratio or result.event is None else unit
    scale = 100 if unit else 1
    text = with_interval(scale * value.estimate, scale * value.low, scale * value.high, ratio, unit)
    return text if with_ends else text.partition(" (")[0]


def _subgroup_rows(result: EffectResult) -> Iterator[ForestRow]:
    main = result.effects[0].measure
    tests = {
        test.variable: test.p_value for test in result.interaction_tests if test.measure == main
    }
    for variable, groups in groupby(result.subgroups, lambda group: group.variable):
        test = f"Interaction p {p_value(tests[variable])}" if variable in tests else ""
        yield ForestRow(variable, text=test, strong=True)
        for group in groups:
            yield ForestRow(f"\N{EM SPACE}{group.level} (n = {group.patients:,})", group.effects[0])


def effect_figures(result: EffectResult) -> dict[str, Canvas]:
    """Those that the result has, by the name of their files."""
    main = result.effects[0]

    def forest(rows: list[ForestRow], name: str, value: Interval = main) -> Canvas:
        rows = [*rows, ForestRow(name, value, strong=True)]
        rows = [row._replace(text=figure(result, row.value)) if row.value else row for row in rows]
        ratio = _is_ratio(value)
        title = f"{MEASURES[main.measure]} (95% interval)"
        return figures.forest(title, rows, ratio, 1 if result.event is None else 100)

    drawn = {}
    if result.times:
        drawn["risks"] = figures.risk_curves(result)
    if result.subgroups:
        drawn["subgroups"] = forest(list(_subgroup_rows(result)), "All patients")
    if result.estimators:
        *others, last = (
            ForestRow(name.capitalize(), value) for name, value in result.estimators.items()
        )
        drawn["estimators"] = forest(others, last.name, last.value or main)
    if result.alternatives:
        sets = [
            ForestRow(", ".join(other.adjust) or "Nothing", other.effects[0])
            for other in result.alternatives
        ]
        drawn["adjustment-sets"] = forest(sets, "The set above, with the span of all")
    if result.baseline:
        drawn["balance"] = figures.balance(result)
    if result.treated.overlap and not result.randomised:
        drawn["overlap"] = figures.overlap(result)
    if len(result.site_effects) > 1:
        sites = by_site({effect.site: effect for effect in result.site_effects})
        drawn["sites"] = forest([ForestRow(*site) for site in sites.items()], "All sites together")
    return drawn


def _graph_picture(part: GraphPart) -> "Picture":
    # Most effects have no graph, so they do not wait for its layout code to load.
    from fedcd.report.page.content import Picture
    from fedcd.report.picture import svg

    return Picture.of(svg(list(part.labels), part.edges, part.tiers, part.labels))


def effect_page(result: EffectResult, drawn: Mapping[str, Canvas]) -> bytes:
    return render(
        "effect.html",
        result=result,
        figures=drawn,
        graph=result.graph and _graph_picture(result.graph),
        flow=result.flow and figures.flow_diagram(result.flow),
        measures=MEASURES,
        table_one=table_one_rows(result.table) if result.table else None,
        whom=ESTIMANDS[result.estimand],
        outcome=outcome_words(result),
        show=partial(figure, result),
        in_words=in_words,
        balanced=BALANCED,
    ).encode()
