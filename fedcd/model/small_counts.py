"""Take the counts from 1 to 4 out of a result that was made under the sites' policies.

People pass a result around, and every report and export is made from it. Such a count becomes 5,
or is left out where the format allows. Figures from which it would follow change with it.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from fedcd.model.description import Cell, Characteristic, PatientGroup, TableOne
from fedcd.model.effects import Arm, Baseline, EffectResult
from fedcd.model.regression import Coefficient, RegressionResult
from fedcd.model.result import Result
from fedcd.model.sections import ConditionalTable, Missingness, RiskGroup
from fedcd.model.stored import AnalysisResult, StoredResult
from fedcd.study.flow import FlowStep
from fedcd.study.notices import note

LEAST_SHOWN = 5
_BLUR = 3
"""In standard deviations, the longest step to which a mean times its patients is rounded."""
_LEAST_FOR_A_PERCENT = 100
"""In a smaller group, the percent of a rounded count could be off by over 2.5 points."""
_COUNTS = ("rows", "patients", "missing", "events", "complete", "at_risk")
"""The keys that hold numbers of patients, in any section."""
_NOTICE = note(
    "small-counts",
    "No count from 1 to 4 is shown. It is left out or stands as 5, and the counts from which it "
    "would follow are rounded or moved by a few. That changes no effect or coefficient.",
)

R = TypeVar("R", bound=StoredResult)
Changes = dict[str, Any]


def without_small_counts(result: R) -> R:
    if isinstance(result, Result) and result.privacy:  # Its counts are noisy already.
        return result
    shown: R = _cleaned(result)
    return shown if shown.to_dict() == result.to_dict() else shown.with_notices(_NOTICE)


def _cleaned(value: Any, key: str = "") -> Any:
    if isinstance(value, BaseModel):
        for kind, changes in _RULES.items():
            if isinstance(value, kind):
                value = value.model_copy(update=changes(value))
        cleaned = {name: _cleaned(getattr(value, name), name) for name in type(value).model_fields}
        return value.model_copy(update=cleaned)
    if isinstance(value, list | tuple):
        return type(value)(_cleaned(item, key) for item in value)
    if isinstance(value, dict) and key not in ("settings", "study"):
        return {name: _cleaned(item) for name, item in value.items()}
    return LEAST_SHOWN if key in _COUNTS and _is_small(value) else value


def _is_small(count: float | None) -> bool:
    return count is not None and 0 < round(count) < LEAST_SHOWN


def _rounded(count: float) -> int:
    """To a multiple of 5, which is 0 only for none."""
    return LEAST_SHOWN * max(round(count / LEAST_SHOWN), round(count) > 0)


def _blurred(figure: float, deviation: float, rows: int) -> float:
    """To a step that one patient could make. Exact means of nearly the same rows show the rest."""
    if not (most := _BLUR * deviation / max(rows, 1)):
        return figure
    power = math.floor(math.log10(most))
    step = max(digit for digit in (1, 2, 5) if digit == 1 or digit * 10.0**power <= most)
    return round(round(figure / 10.0**power / step) * step * 10.0**power, -power)


def _parts(counts: Sequence[int]) -> list[int]:
    """The parts of a whole. The largest makes up for the small ones, so the total tells nothing."""
    shown = [LEAST_SHOWN if _is_small(count) else count for count in counts]
    if shown:
        largest = shown.index(max(shown))
        shown[largest] = max(
            shown[largest] - sum(shown) + sum(counts), min(shown[largest], LEAST_SHOWN)
        )
    return shown


def _part(count: int, whole: int) -> int:
    return _parts([count, whole - count])[0]


def _flow(result: StoredResult) -> Changes:
    steps: list[FlowStep] = []
    for step in reversed(result.flow):
        left = steps[-1].left + steps[-1].excluded if steps else step.left
        excluded = LEAST_SHOWN if _is_small(step.excluded) else step.excluded
        steps.append(FlowStep(reason=step.reason, excluded=excluded, left=left))
    return {"flow": tuple(reversed(steps))}


def _graph(result: Result) -> Changes:
    def missing(counts: dict[str, int | None], rows: int) -> dict[str, int | None]:
        return {
            name: None if count is None or _part(count, rows) != count else count
            for name, count in counts.items()
        }

    changes: Changes = {
        "sites": dict(zip(result.sites, _parts([*result.sites.values()]), strict=True))
    }
    if holes := result.missingness:
        changes["missingness"] = Missingness(
            overall=missing(holes.overall, result.rows),
            sites={site: missing(n, result.sites[site]) for site, n in holes.sites.items()},
            causes=holes.causes,
        )
    if result.tables:
        changes["tables"] = {
            name: table.model_copy(update=_table(table, result.levels))
            for name, table in result.tables.items()
        }
    if result.shifts:
        changes["shifts"] = tuple(
            shift.model_copy(update={"outlier": None})
            if (apart := shift.outlier)
            and _is_small(min(apart.share, 1 - apart.share) * result.sites[apart.site])
            else shift
            for shift in result.shifts
        )
    return changes


def _table(table: ConditionalTable, levels: dict[str, tuple[str, ...]]) -> Changes:
    """The table is fitted again. To round every small count up would overstate rare levels."""
    from fedcd.sums.tables.smoothing import probabilities  # It imports SciPy.

    if table.counts is None:
        return {}
    exact = np.array(table.counts)
    counts = np.where(exact < LEAST_SHOWN, LEAST_SHOWN * (exact >= LEAST_SHOWN / 2), exact)
    if np.array_equal(counts, exact):
        return {}
    shape = [max(len(levels[parent]), 1) for parent in table.parents]
    fitted = probabilities(counts.reshape(*shape, -1)).reshape(counts.shape)
    return {
        "counts": counts.tolist(),
        "rows": round(counts.sum()),
        "probabilities": fitted.tolist(),
    }


def _risk_group(group: RiskGroup) -> Changes:
    events = round(group.observed * group.rows)
    shown = min(_part(events, group.rows), group.rows)
    return {} if shown == events else {"observed": shown / group.rows}


def _analysis(result: AnalysisResult) -> Changes:
    sizes = zip(result.sites, _parts([site.rows for site in result.sites]), strict=True)
    return {"sites": [site.model_copy(update={"rows": rows}) for site, rows in sizes]}


def _arm(arm: Arm) -> Changes:
    events = arm.events and _part(arm.events, arm.rows)
    return {"events": events, "overlap": _parts(list(map(round, arm.overlap)))}


def _effect(result: EffectResult) -> Changes:
    arms, baseline = (result.control, result.treated), []
    sizes = np.array([arm.rows for arm in arms])
    rounded = _rounded_variables(result.table) if result.table else set()
    for _, group in groupby(result.baseline, lambda line: line.variable):
        lines = list(group)
        shares = np.array([line.means for line in lines])
        counts = np.vstack((shares, 1 - shares.sum(axis=0))) * sizes
        is_rounded = lines[0].variable in rounded
        if lines[0].level is not None and (is_rounded or any(map(_is_small, counts.ravel()))):
            lines = [_rounded_shares(line, sizes.tolist()) for line in lines]
        elif is_rounded:
            lines = [_blurred_means(line, sizes.tolist()) for line in lines]
        baseline += lines
    few = any(arm.events and _part(arm.events, arm.rows) != arm.events for arm in arms)
    return {
        "baseline": baseline,
        "complete": _part(result.complete, result.patients),
        "estimators": {k: v for k, v in result.estimators.items() if not (few and k == "crude")},
    }


def _rounded_variables(table: TableOne) -> set[str]:
    """Those whose shares or means the table rounds, so that no other section may show them."""
    sizes, shown = [group.patients or 0 for group in table.groups], _table_one(table)
    return {
        line.variable
        for line, cleaned in zip(table.characteristics, shown["characteristics"], strict=True)
        if (_means_show_a_few(line, sizes) if line.level is None else cleaned.rounded)
    }


def _blurred_means(line: Baseline, sizes: Sequence[int]) -> Baseline:
    means, deviations = (
        tuple(map(_blurred, f, line.deviations, sizes)) for f in (line.means, line.deviations)
    )
    return line.model_copy(update={"means": means, "deviations": deviations})


def _rounded_shares(line: Baseline, sizes: Sequence[int]) -> Baseline:
    shares = [min(_rounded(share * n) / n, 1) for share, n in zip(line.means, sizes, strict=True)]
    variances = [share * (1 - share) for share in shares]
    before = (shares[1] - shares[0]) / max(math.sqrt(sum(variances) / 2), 1e-9)
    changes = {"means": tuple(shares), "deviations": tuple(map(math.sqrt, variances))}
    return line.model_copy(update={**changes, "before": before, "after": round(line.after, 1)})


def _table_one(table: TableOne) -> Changes:
    """All counts of a variable are rounded if one is small, in every group."""
    sizes, characteristics = [group.patients or 0 for group in table.groups], []
    for _, group in groupby(table.characteristics, lambda line: line.variable):
        lines = list(group)
        counts = np.array([[cell.count or 0 for cell in line.cells] for line in lines])
        missing = np.array([cell.missing or 0 for cell in lines[0].cells])
        figures = np.vstack((counts, missing, sizes - missing - counts.sum(axis=0)))
        ungrouped = (figures[:, 0] - figures[:, 1:].sum(axis=1)) * (len(sizes) > 1)
        if lines[0].rounded or any(map(_is_small, [*figures.ravel(), *ungrouped])):
            lines = [_rounded_line(line, sizes) for line in lines]
        characteristics += lines
    changes: Changes = {"characteristics": characteristics}
    if len(sizes) > 1 and any(map(_is_small, [*sizes, sizes[0] - sum(sizes[1:])])):
        groups = zip(table.groups[1:], map(_rounded, sizes[1:]), strict=True)
        changes["groups"] = [
            table.groups[0],
            *(PatientGroup(label=g.label, patients=n) for g, n in groups),
        ]
        changes["groups_rounded"] = True
    return changes


def _means_show_a_few(line: Characteristic, sizes: Sequence[int]) -> bool:
    """Whether the groups' means leave out a few of the values of all patients."""
    cells = zip(line.cells, sizes, strict=True)
    everyone, *groups = (size - (cell.missing or 0) for cell, size in cells)
    return _is_small(everyone - sum(known for known in groups if not _is_small(known)))


def _rounded_line(line: Characteristic, sizes: Sequence[int]) -> Characteristic:
    def shown(count: int | None) -> int | None:
        return None if count is None or _is_small(count) else _rounded(count)

    cells, blurs = [], _means_show_a_few(line, sizes)
    for cell, size in zip(line.cells, sizes, strict=True):
        # Noise can make a count of 0 out of a small one.
        count, missing = (
            shown(cell.count or None if line.rounded else cell.count),
            shown(cell.missing),
        )
        known = max(_rounded(size) - (missing or 0), 1)
        percent = count and min(round(100 * count / known), 100)
        changes: Changes = {
            "count": count,
            "missing": missing,
            "percent": percent if known >= _LEAST_FOR_A_PERCENT else None,
        }
        if blurs and cell.mean is not None and cell.sd is not None:
            changes |= {
                "mean": _blurred(cell.mean, cell.sd, known),
                "sd": _blurred(cell.sd, cell.sd, known),
            }
        few = _is_small(size - (cell.missing or 0))
        cells.append(Cell(missing=None) if few else cell.model_copy(update=changes))
    smd = line.smd and round(line.smd, 1 if line.level else 2)
    return line.model_copy(update={"cells": cells, "smd": smd, "rounded": True})


_RULES: dict[type[BaseModel], Callable[[Any], Changes]] = {
    StoredResult: _flow,
    Result: _graph,
    RiskGroup: _risk_group,
    AnalysisResult: _analysis,
    EffectResult: _effect,
    RegressionResult: lambda fit: {"events": fit.events and _part(fit.events, fit.patients)},
    Arm: _arm,
    TableOne: _table_one,
    Coefficient: lambda line: {"missing": None} if _is_small(line.missing) else {},
}
