"""Table 1 and the table of a regression: as lines for a terminal, as CSV and as a page."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from fedcd.model.description import Cell, Characteristic, DescriptionResult, TableOne
from fedcd.model.regression import Coefficient, Estimate, RegressionResult
from fedcd.model.stored import AnalysisResult
from fedcd.report.figures import flow_diagram
from fedcd.report.folder import csv_bytes
from fedcd.report.rendering import render
from fedcd.report.wording import NOTHING, aligned, decimal, p_value, with_interval
from fedcd.study.text import counted

Rows = list[list[str]]
"""A table as it is shown, with the header first."""
_MEASURES = {
    "linear": "Difference",
    "logistic": "Odds ratio",
    "ordinal": "Common odds ratio",
    "cox": "Hazard ratio",
}


def _places(spread: float) -> int:
    """The decimals that show a spread to two or three digits."""
    return min(max(2 - math.floor(math.log10(3 * spread)), 0), 9) if spread > 0 else 2


def _count(count: int | None) -> str:
    return NOTHING if count is None else f"{count:,}"


def _cell(line: Characteristic, cell: Cell) -> str:
    places = _places(line.cells[0].sd or 0)
    if line.level is not None:
        return _count(cell.count) + (
            "" if cell.percent is None else f" ({cell.percent:.{1 - line.rounded}f}%)"
        )
    if line.skewed:
        median, low, high = (decimal(x, places) for x in (cell.median, cell.q1, cell.q3))
        return NOTHING if cell.median is None else f"{median} ({low} to {high})"
    return (
        NOTHING
        if cell.mean is None
        else f"{decimal(cell.mean, places)} ({decimal(cell.sd, places)})"
    )


def table_one_rows(table: TableOne) -> Rows:
    compared = len(table.groups) > 2
    labels = ["All", *(f"{table.by} = {group.label}" for group in table.groups[1:])]
    patients = "Patients" + ", groups rounded to 5" * table.groups_rounded
    rows = [["", *labels, "SMD"], [patients, *(_count(g.patients) for g in table.groups), ""]]
    blank = [""] * (1 + len(labels))
    for variable, grouped in groupby(table.characteristics, lambda line: line.variable):
        lines = list(grouped)
        rounded = ", rounded to 5" * lines[0].rounded
        if lines[0].level is not None:
            rows.append([f"{variable}, n (%){rounded}", *blank])
        for line in lines:
            name = f"{variable}, {'median (IQR)' if line.skewed else 'mean (SD)'}"
            name = name if line.level is None else f"  {line.level}"
            rows.append([name, *(_cell(line, cell) for cell in line.cells), decimal(line.smd, 2)])
        if lines[0].cells[0].missing != 0:
            rows.append(
                [f"  missing{rounded}", *(_count(cell.missing) for cell in lines[0].cells), ""]
            )
    return rows if compared else [row[:-1] for row in rows]


def table_one_text(table: TableOne) -> str:
    return aligned(table_one_rows(table))


def table_one_csv(table: TableOne) -> bytes:
    lines = (
        (
            line.variable,
            line.level,
            group.label,
            group.patients,
            *dict(cell).values(),
            line.smd,
            line.rounded,
        )
        for line in table.characteristics
        for group, cell in zip(table.groups, line.cells, strict=True)
    )
    return csv_bytes(
        ("variable", "level", "group", "patients", *Cell.model_fields, "smd", "rounded"), lines
    )


def _page(result: AnalysisResult, title: str, rows: Rows) -> bytes:
    flow, regression = flow_diagram(result.flow), isinstance(result, RegressionResult)
    return render(
        "table.html", result=result, title=title, rows=rows, flow=flow, regression=regression
    ).encode()


def description_files(result: DescriptionResult) -> dict[str, bytes]:
    table = result.labelled().table
    title = "The patients" + f", by {table.by}" * bool(table.by)
    return {
        "baseline.csv": table_one_csv(result.table),
        "report.html": _page(result, title, table_one_rows(table)),
    }


def _estimate(estimate: Estimate | None, ratio: bool) -> Iterator[str]:
    if estimate is None:
        yield from (NOTHING, NOTHING)
        return
    yield with_interval(estimate.estimate, estimate.low, estimate.high, ratio)
    yield p_value(estimate.p_value)


def _term(line: Coefficient) -> str:
    if line.level is None:
        return f"{line.variable}, for one unit"
    return f"{line.variable}: {line.level} against {line.reference}"


def regression_rows(result: RegressionResult) -> Rows:
    ratio = result.model != "linear"
    header = [f"{_MEASURES[result.model]} (95% interval)", "Crude", "p", "Adjusted", "p"]
    return [
        header,
        *(
            [_term(c), *_estimate(c.crude, ratio), *_estimate(c.adjusted, ratio)]
            for c in result.coefficients
        ),
    ]


def _regression_title(result: RegressionResult) -> str:
    outcome = result.outcome + f" = {result.event}" * (result.event is not None)
    return f"{result.model.capitalize()} regression of {outcome}"


def regression_text(result: RegressionResult) -> str:
    lines = [_regression_title(result), aligned(regression_rows(result))]
    if result.time:
        lines.append(censoring_text(result.censored, result.competing))
    imputed = f", with missing values imputed {result.imputations} times" * bool(result.imputations)
    lines.append(
        f"From {counted(result.patients, 'patient')} at "
        f"{counted(len(result.sites), 'site')}{imputed}"
        + ". Every estimate allows for the site"
        * (len(result.sites) > 1)
    )
    return "\n".join(lines)


def censoring_text(censored: Sequence[str], competing: Sequence[str]) -> str:
    competes = f". Competing: {', '.join(competing)}" * bool(competing)
    return f"Taken as censoring: {', '.join(censored) or 'nothing'}{competes}"


def regression_files(result: RegressionResult) -> dict[str, bytes]:
    figures = list(Estimate.model_fields)
    lines = (
        (
            line.variable,
            line.level,
            *(
                getattr(estimate, name, None)
                for estimate in (line.adjusted, line.crude)
                for name in figures
            ),
        )
        for line in result.coefficients
    )
    header = ("variable", "level", *figures, *(f"crude_{name}" for name in figures))
    labelled = result.labelled()
    page = _page(labelled, _regression_title(labelled), regression_rows(labelled))
    return {"coefficients.csv": csv_bytes(header, lines), "report.html": page}
