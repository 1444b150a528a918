"""Answers in the set-up rounds."""

from functools import partial

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.limits import MAX_LEVELS
from fedcd.core.native import Ints
from fedcd.core.text import label_key, toml_key
from fedcd.prepare.cells import Cells
from fedcd.prepare.screening import sentinel_notice
from fedcd.protocol.setup import ColumnProfile, Describe, Levels, Profile, Survey
from fedcd.site.data import SiteData
from fedcd.site.policy import releasable
from fedcd.site.review import is_measurement
from fedcd.site.view import View


def problems(data: SiteData) -> list[InputError]:
    """Every way in which the site's values contradict the study, or each other."""
    found = []
    for key, cells in data.selection[0].items():
        try:
            if cells.spec.levels is not None:
                cells.level_codes(cells.spec.levels)
            elif data.profiles[key].withheld:
                continue
            elif is_measurement(data, cells):
                cells.numbers()
            else:
                _spellings(data, cells)
        except InputError as error:
            found.append(error)
    return found


def _coarse(profile: ColumnProfile, step: int) -> ColumnProfile:
    """The profile, such that it shows no count of present or missing cells below `step`."""
    observed = profile.observed - profile.observed % step
    numbers = min(profile.numbers, observed)
    counts = {
        "observed": observed,
        "numbers": numbers,
        "words": min(profile.words, observed - numbers),
    }
    return profile.model_copy(update=counts)


def describe(view: View, request: Describe) -> Profile:
    data, least = view.data, view.guard.policy.min_count
    if found := problems(data):
        lines = [releasable(error, data.policy) for error in found]
        lines.append("`fedcd check` at the site shows the rows and their values.")
        raise InputError("\n".join(lines))
    variables, unused = data.selection
    usable = [cells for key, cells in variables.items() if not data.profiles[key].withheld]
    return Profile(
        site=data.name,
        rows=data.table.rows,
        columns=tuple(_coarse(data.profiles[key], least) for key in sorted(variables)),
        unused=tuple(sorted(unused)),
        notices=(
            *data.table.notices,
            *sorted(n for c in usable for n in sentinel_notice(c, least)),
        ),
    )


def _spellings(data: SiteData, cells: Cells) -> tuple[str, ...]:
    levels = len(set(map(label_key, cells.frequencies)))
    if levels > MAX_LEVELS or len(cells.frequencies) > 4 * MAX_LEVELS:
        raise InputError(
            f"{data.table.origin}, column {cells.column.name!r}: {levels:,} levels, and the limit "
            f"is {MAX_LEVELS}. Exclude it in the study file, or group its levels with recode in "
            f"[variables.{toml_key(cells.name)}]."
        )
    return tuple(
        sorted(s for s, rows in cells.frequencies.items() if rows >= data.policy.min_count)
    )


def _count_up_to(cells: Cells | None, cuts: tuple[float, ...]) -> Ints:
    if cells is None:
        return np.zeros(len(cuts), np.int64)
    order = np.argsort(cells.numbers())  # Missing values sort last.
    running = np.concatenate(([0], np.cumsum(cells.counts[order])))
    return running[np.searchsorted(cells.numbers()[order], cuts, cells.spec.closed)]


def survey(view: View, request: Survey) -> Levels:
    data = view.data
    listed = {name: cells for name in request.levels_of if (cells := data.cells(name))}
    counts = [_count_up_to(data.cells(name), cuts) for name, cuts in request.cuts.items()]
    for own in counts:
        view.guard.check_cells(
            partial(np.diff, own, prepend=0), "give cut points in the study file"
        )
    return Levels(
        site=data.name,
        levels={name: _spellings(data, cells) for name, cells in listed.items()},
        sums=np.concatenate([np.zeros(0, np.int64), *counts]),
    )


ANSWERS = {Describe: describe, Survey: survey}
