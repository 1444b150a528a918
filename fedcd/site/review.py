"""Look a file over for its owner, offline. This text quotes values, and never leaves the site."""

from collections.abc import Iterator

import numpy as np

from fedcd.data.cells import Cells
from fedcd.data.faults import is_flag, untimed_level, wild_values
from fedcd.data.identifiers import patient_column
from fedcd.data.reading.messages import places
from fedcd.data.remarks import never_together, sentinel_notice, study_notices
from fedcd.site.data import SiteData
from fedcd.study.levels import marks_censoring, means_yes, names_event, names_time
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.missing_codes import blank_as_no, missing_numbers
from fedcd.study.notices import Notice, merged_likely_missing, note, routine, warning
from fedcd.study.text import (
    counted,
    label_key,
    listing,
    merge_labels,
    name_key,
    nearly_equal,
    number_text,
    quoted,
    suggestion,
)


def is_measurement(data: SiteData, cells: Cells) -> bool:
    open_ended = cells.spec.type is None and cells.spec.levels is None
    return cells.spec.continuous or (open_ended and data.profiles[name_key(cells.name)].measured)


def found_levels(cells: Cells) -> list[str]:
    return list(merge_labels(cells.frequencies))


def _levels(cells: Cells) -> str:
    """The levels, and what became of each value label that the study turned into another."""
    changed = [
        f"{value} -> {level}"
        for value, level in zip(cells.column.texts, cells.labels(), strict=False)
        if value in cells.column.codes and level and name_key(level) != name_key(value)
    ]
    labels = f" (from value labels: {listing(changed)})" if changed else ""
    return listing(cells.spec.levels or found_levels(cells)) + labels


def layout(data: SiteData) -> Iterator[str]:
    """What the reader took for the header, and for the patient."""
    table = data.table
    if table.header:
        yield f"Header, {table.header}: {listing(repr(column.name) for column in table.columns)}"
    if table.rows and table.columns and (patients := patient_column(table)):
        yield f"Patients are told apart by {patients.name!r}."
    if data.study.eligibility:
        everyone = counted(table.rows + sum(data.exclusions[1:]), "patient")
        yield f"Of {everyone}, {table.rows:,} are eligible."


def missingness(data: SiteData) -> Iterator[str]:
    """A table with a line for each variable."""
    rows, variables = data.table.rows, data.selection[0]
    width = max((len(cells.name) for cells in variables.values()), default=0) + 8
    yield f"{'variable':<{width}}{'missing':>18}  read as"
    complete = None
    for key, cells in variables.items():
        if kind := data.profiles[key].withheld:
            read_as = f"{kind}: left out"
        else:
            read_as = "numbers" if is_measurement(data, cells) else _levels(cells)
            complete = cells.present if complete is None else complete & cells.present
        holes = rows - cells.observed
        yield f"{cells.name:<{width}}{holes:>10,} {holes / max(rows, 1):>7.1%}  {read_as}"
    whole = 0 if complete is None else int(complete.sum())
    yield f"{counted(rows, 'row')}, of which {whole:,} complete"


def remarks(data: SiteData) -> Iterator[Notice]:
    """What is worth a look, but does not stop a run."""
    variables, unused = data.selection
    usable = _usable(data)
    yield from data.study.notices
    yield from (notice for notice in data.table.notices if notice.severity != "warning")
    yield from study_notices(usable)
    yield from never_together(usable, 1)
    if unused:
        yield routine("left-out", f"The study leaves out {quoted(unused, 50)}.", *unused)
    unclaimed = [c.name for c in variables.values() if c.name not in data.study.variables]
    for name in dict.fromkeys([*data.study.variables, *data.study.knowledge.names()]):
        if name_key(name) not in variables:
            hint = suggestion(name, [*unclaimed, *unused])
            yield note(
                "not-in-file", f"The study names {name!r}, which this file lacks.{hint}", name
            )
    recoded = [site for site, options in data.study.sites.items() if options.variables]
    if recoded and name_key(data.name) not in map(name_key, recoded):
        yield routine(
            "read-as-site",
            f"The study has recodes for {listing(map(repr, recoded))}, and this file was read "
            f"as the site {data.name!r}. To read it as another, pass --site.",
        )


def _usable(data: SiteData) -> list[Cells]:
    return [cells for key, cells in data.selection[0].items() if not data.profiles[key].withheld]


def doubts(data: SiteData) -> Iterator[Notice]:
    """What is likely a fault. The other sites and the question decide whether it stops a run."""
    usable = _usable(data)
    for notice in merged_likely_missing(n for cells in usable for n in sentinel_notice(cells)):
        yield notice.model_copy(update={"severity": "warning"})
    measured = [cells for cells in usable if is_measurement(data, cells)]
    for cells in usable:
        for code, text in (
            _about_numbers(data, cells) if cells in measured else _about_levels(cells)
        ):
            yield warning(code, f"{cells.name!r} {text}", cells.name)
    for status in (cells for cells in usable if cells.distinct == 2 and names_event(cells.name)):
        for time in (cells for cells in measured if names_time(cells.name)):
            if level := untimed_level(time, status):
                text = (
                    f"The patients whose {status.name!r} is {level!r} have no {time.name!r}. A "
                    "time to an event needs one column, with the last follow-up of the others."
                )
                yield warning("untimed", text, time.name, status.name)


def _about_numbers(data: SiteData, cells: Cells) -> Iterator[tuple[str, str]]:
    numbers = cells.as_numbers[cells.column.index]
    wild = np.setdiff1d(wild_values(numbers), missing_numbers(cells.sorted_numbers))
    if len(wild) and not cells.spec.range:
        rows = data.table.lines[np.isin(numbers, wild)].tolist()
        yield (
            "wild-values",
            f"holds {listing(map(number_text, wild))} ({places('row', rows)}), far beyond its "
            "other values. Correct the file, or give the plausible `range` in the study file.",
        )


def _about_flag(cells: Cells) -> Iterator[tuple[str, str]]:
    """Among declared levels, a run doubts only a word for yes."""
    value, declared = found_levels(cells)[0], cells.spec.levels or ()
    if declared and (cells.spec.sites_differ or not means_yes(value)):
        return
    no = next((level for level in declared if label_key(level) != label_key(value)), None)
    yield (
        "flag",
        f"is {value!r} or blank, and a blank is read as missing. If it means no, give it "
        f"`{blank_as_no(value, no)}` in the study file, and otherwise "
        f"{'`sites_differ = true`' if declared else 'its `levels`'}.",
    )


def _about_levels(cells: Cells) -> Iterator[tuple[str, str]]:
    if is_flag(cells):
        yield from _about_flag(cells)
    if cells.distinct == 2 and marks_censoring(cells.name) and not cells.spec.levels:
        yield (
            "censoring-mark",
            "seems to mark censoring. A run must then be told which level is the event.",
        )
    levels = found_levels(cells) if not cells.spec.levels and cells.distinct <= MAX_LEVELS else []
    if alike := [f"{a!r} and {b!r}" for a, b in nearly_equal(levels)]:
        yield "labels-alike", f"has labels that look alike: {listing(alike)}. `recode` merges them."
