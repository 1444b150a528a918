"""Look a file over for its owner, offline. This text quotes values, and never leaves the site."""

from collections.abc import Iterator

from fedcd.data.cells import Cells
from fedcd.data.identifiers import patient_column
from fedcd.data.remarks import never_together, value_notices
from fedcd.site.data import SiteData
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.notices import Notice, merged_likely_missing, note, routine
from fedcd.study.text import (
    counted,
    listing,
    merge_labels,
    name_key,
    nearly_equal,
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
    if table.columns and (patients := patient_column(table)):
        yield f"Patients are told apart by {patients.name!r}."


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
        yield f"{cells.name:<{width}}{holes:>10,} {holes / rows:>7.1%}  {read_as}"
    whole = 0 if complete is None else int(complete.sum())
    yield f"{counted(rows, 'row')}, of which {whole:,} complete"


def remarks(data: SiteData) -> Iterator[Notice]:
    """What is worth a look, but does not stop a run."""
    variables, unused = data.selection
    usable = [cells for key, cells in variables.items() if not data.profiles[key].withheld]
    yield from data.study.notices
    yield from data.table.notices
    yield from merged_likely_missing(value_notices(usable))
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
    alike = [
        f"in {cells.name!r}, {a!r} and {b!r}"
        for cells in usable
        if cells.spec.levels is None and cells.distinct <= MAX_LEVELS
        for a, b in nearly_equal(found_levels(cells))
    ]
    if alike:
        text = f"These labels look alike: {'; '.join(alike)}. `recode` merges them."
        yield note("labels-alike", text)
    own_recodes = [site for site, options in data.study.sites.items() if options.variables]
    if own_recodes and name_key(data.name) not in map(name_key, own_recodes):
        yield routine(
            "read-as-site",
            f"The study has recodes for {listing(map(repr, own_recodes))}, and this file was read "
            f"as the site {data.name!r}. To read it as another, pass --site.",
        )
