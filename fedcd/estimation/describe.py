"""Table 1: each variable over all patients and in each group, from the values that are known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fedcd.discovery.results import installed_versions
from fedcd.estimation.cohort import Cohort
from fedcd.estimation.columns import declared_names, describe_columns
from fedcd.estimation.question import compare_columns
from fedcd.estimation.subgroups import conditions, grouping
from fedcd.estimation.summaries import summarise_groups
from fedcd.federation.agreement.quantiles import QuartileSearch, search_quantiles
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.federation.sharing import on_sample, together
from fedcd.model.description import Cell, Characteristic, DescriptionResult, PatientGroup, TableOne
from fedcd.study.errors import InputError
from fedcd.study.flow import analysed_flow
from fedcd.study.notices import ranked
from fedcd.study.schema import Variable
from fedcd.study.settings import DescribeSettings
from fedcd.study.study_file import Study
from fedcd.sums.sample import Group, Sample
from fedcd.sums.summary import VariableSummary

_MOST_GROUPS = 40
_LEAST_FOR_QUARTILES = 10
_SKEWED = 0.2
"""In standard deviations, how far the mean of a skewed measurement lies from its median."""

Quartiles = Mapping[int, Sequence[float]]
"""By the place of each measurement."""


def describe_plan(study: Study, settings: DescribeSettings, cost: Cost) -> Plan[DescriptionResult]:
    by, named = declared_names(study, settings.by), declared_names(study, settings.terms)
    if len(by) > 1:
        raise InputError("`describe` takes one variable in --by. Run it once for each.")
    columns = yield from describe_columns(study, [*by, *named], every=not named)
    names = list(dict.fromkeys([*by, *(named or columns.usable_names())]))
    variables, notices = yield from columns.agree_on(names, all_notices=not named)
    notices += yield from compare_columns(columns, variables)
    cohort = Cohort(study, Sample(), tuple(variables))
    groups = grouping(cohort, 0) if by else None
    table = yield from table_one(cohort, range(len(by), len(variables)), columns.noise, groups)
    patients = table.groups[0].patients or 0
    return DescriptionResult(
        table=table,
        patients=patients,
        flow=analysed_flow(patients, patients),
        sites=columns.sites,
        settings=settings.model_dump(),
        versions=installed_versions(),
        notice_details=ranked(notices),
    )


def table_one(
    cohort: Cohort,
    places: Sequence[int],
    noise: float,
    by: Variable | None,
    levels: Sequence[int] = (),
) -> Plan[TableOne]:
    """`by` is the first of the cohort's variables, as groups. By default each level is a group."""
    levels = levels or range(len(by.levels) if by else 0)
    if by and len(levels) > _MOST_GROUPS:
        raise InputError(
            f"{by.name!r} has {len(levels)} levels, and a table takes {_MOST_GROUPS} groups. Merge "
            "levels with `recode` in the study file."
        )
    # No sums are asked of the cohort's other variables.
    variables = tuple(cohort.variables[place] for place in [*[0] * bool(by), *places])
    cohort, places = replace(cohort, variables=variables), range(bool(by), len(variables))
    labels = [by.levels[level] for level in levels if by]
    by_label = conditions(cohort, 0) if by else {}
    groups = [by_label[label] for label in labels]
    summarised = yield from summarise_groups(cohort, groups, noise, may_decline=True)
    summaries = [summarised.overall, *summarised.by_group]
    samples = [
        cohort.sample,
        *(Sample(group=Group(variable=by, levels=(k,))) for k in levels if by),
    ]
    quartiles = yield from together(
        [
            _quartiles(replace(cohort, sample=sample, summaries=in_sample), places)
            for sample, in_sample in zip(samples, summaries, strict=True)
        ]
    )
    patients = [summarised.patients, *(group[0].observed for group in summarised.by_group)]
    shown = [k for k, count in enumerate(patients) if count or not k]
    lines = [
        line
        for place in places
        for line in _characteristics(
            cohort.variables[place],
            [(patients[k], summaries[k][place], quartiles[k].get(place)) for k in shown],
            place in summarised.noisy,
        )
    ]
    return TableOne(
        by=by.name if by else None,
        groups=[PatientGroup(label=["All", *labels][k], patients=patients[k]) for k in shown],
        characteristics=lines,
    )


def _quartiles(cohort: Cohort, places: Sequence[int]) -> Plan[Quartiles]:
    searches = {
        place: QuartileSearch()
        for place in places
        if cohort.variables[place].continuous
        and cohort.summaries[place].observed >= _LEAST_FOR_QUARTILES
    }
    plan = search_quantiles(cohort.study, cohort.variables, {k: [s] for k, s in searches.items()})
    declined = yield from on_sample(plan, cohort.sample)
    return {
        place: search.quartiles() for place, search in searches.items() if place not in declined
    }


def _characteristics(
    variable: Variable,
    groups: Sequence[tuple[int, VariableSummary, Sequence[float] | None]],
    noisy: bool,
) -> Iterator[Characteristic]:
    """Each group has its patients, its summary and any quartiles."""
    if variable.continuous:
        cells = [_measurement(*group) for group in groups]
        mean, sd, median = cells[0].mean, cells[0].sd, cells[0].median
        skewed = (
            mean is not None and median is not None and abs(mean - median) > _SKEWED * (sd or 0)
        )
        moments = [(c.mean, c.sd**2) for c in cells[1:] if c.mean is not None and c.sd is not None]
        yield Characteristic(
            variable=variable.name, level=None, skewed=skewed, cells=cells, smd=_smd(moments)
        )
    for k, level in enumerate(variable.levels):
        cells = [_level(patients, summary, k) for patients, summary, _ in groups]
        shares = [cell.percent / 100 for cell in cells[1:] if cell.percent is not None]
        smd = _smd([(share, share * (1 - share)) for share in shares])
        yield Characteristic(
            variable=variable.name, level=level, skewed=False, cells=cells, smd=smd, rounded=noisy
        )


def _measurement(
    patients: int, summary: VariableSummary, quartiles: Sequence[float] | None
) -> Cell:
    known = summary.observed
    if summary.declined or not summary.variation or known < 2:
        return Cell(missing=None if summary.declined else patients - known)
    q1, median, q3 = quartiles or (None, None, None)
    sd = summary.variation.deviation * (known / (known - 1)) ** 0.5
    return Cell(
        missing=patients - known, mean=summary.variation.mean, sd=sd, median=median, q1=q1, q3=q3
    )


def _level(patients: int, summary: VariableSummary, level: int) -> Cell:
    if summary.declined:
        return Cell(missing=None)
    count, known = round(summary.level_counts[level]), summary.observed
    return Cell(
        missing=patients - known, count=count, percent=100 * count / known if known else None
    )


def _smd(moments: Sequence[tuple[float, float]]) -> float | None:
    """From each group's mean and variance. It is the later group less the earlier."""
    differences = [
        (b - a) / np.sqrt((variance + other) / 2)
        for (a, variance), (b, other) in combinations(moments, 2)
        if variance + other
    ]
    return max(differences, key=abs, default=None)
