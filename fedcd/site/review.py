"""Look a file over for its owner, offline. This text quotes values, and never leaves the site."""

from collections.abc import Iterator

from fedcd.core.text import counted, listing, merge_labels, name_key, nearly_equal, suggestion
from fedcd.prepare.cells import Cells
from fedcd.prepare.screening import sentinel_notice
from fedcd.site.data import SiteData


def is_measurement(data: SiteData, cells: Cells) -> bool:
    open_ended = cells.spec.type is None and cells.spec.levels is None
    return cells.spec.continuous or (open_ended and data.profiles[name_key(cells.name)].measured)


def found_levels(cells: Cells) -> list[str]:
    return list(merge_labels(cells.frequencies))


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
            measured = is_measurement(data, cells)
            read_as = "numbers" if measured else listing(cells.spec.levels or found_levels(cells))
            complete = cells.present if complete is None else complete & cells.present
        holes = rows - cells.observed
        yield f"{cells.name:<{width}}{holes:>10,} {holes / rows:>7.1%}  {read_as}"
    whole = 0 if complete is None else int(complete.sum())
    yield f"{counted(rows, 'row')}, of which {whole:,} complete"


def remarks(data: SiteData) -> Iterator[str]:
    """What is worth a look, but does not stop a run."""
    yield from data.study.notices
    yield from data.table.notices
    variables, unused = data.selection
    if unused:
        yield f"The study leaves out {listing(map(repr, unused), 50)}."
    unclaimed = [c.name for c in variables.values() if c.name not in data.study.variables]
    for name in dict.fromkeys([*data.study.variables, *data.study.knowledge.names()]):
        if name_key(name) not in variables:
            hint = suggestion(name, [*unclaimed, *unused])
            yield f"The study names {name!r}, which this file lacks.{hint}"
    for key, cells in variables.items():
        if data.profiles[key].withheld:
            continue
        yield from sentinel_notice(cells)
        if cells.spec.levels is None and len(cells.frequencies) <= 500:
            for a, b in nearly_equal(found_levels(cells)):
                yield f"In {cells.name!r}, {a!r} and {b!r} look alike. `recode` merges them."
