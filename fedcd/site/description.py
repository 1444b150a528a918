"""Answers in the set-up rounds."""

import logging
from collections.abc import Iterator, Mapping

from fedcd.data.cells import Cells, as_read
from fedcd.data.faults import clear_missing_codes
from fedcd.data.remarks import never_together, value_notices
from fedcd.site.data import SiteData
from fedcd.site.policy import releasable
from fedcd.site.review import is_measurement
from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.notices import Notice, note
from fedcd.study.text import label_key, listing, name_key, number_text, quoted, toml_key
from fedcd.sums.blocks import (
    Block,
    Fact,
    Labels,
    Notices,
    PolicyRule,
    Profiles,
)
from fedcd.sums.description import MAX_SPELLINGS, Describe, Survey

_LOG = logging.getLogger("fedcd.site")
_ROWS_TO_DOUBT_A_RANGE = 5


def problems(data: SiteData, variables: Mapping[str, Cells] | None = None) -> list[InputError]:
    """Every way in which the site's values contradict the study, or each other.

    Without `variables`, that includes the rare values which a run would read as missing.
    """
    errors = []
    for key, cells in (data.select(data.table)[0] if variables is None else variables).items():
        try:
            if cells.spec.levels is not None:
                cells.level_codes(cells.spec.levels)
            elif data.profiles[key].withheld:
                continue
            elif is_measurement(data, cells):
                cells.numbers()
            else:
                _spellings(data, cells)
            _check_numbers(data, cells)
        except InputError as error:
            errors.append(error)
    return errors


def _check_numbers(data: SiteData, cells: Cells) -> None:
    """Refuse codes for missing among a measurement's values, and a range that fits few of them."""
    whole = data.selection[0][name_key(cells.name)]
    where = f"{data.table.origin}, column {cells.column.name!r}"
    table = f"[variables.{toml_key(cells.name)}]"
    raw = as_read(whole.column, data.table)
    if codes := clear_missing_codes(whole, raw, data.policy.min_count):
        listed = listing(map(number_text, codes), len(codes))
        raise InputError(
            f"{where}: it holds {listed}, far from its other values, as a code for missing is. Put "
            f"`missing = [{listed}]` under {table} in the study file. If such a value is real, "
            "give a `range = [LOWEST, HIGHEST]` there that includes it."
        )
    if cells.rows_out_of_range > max(whole.observed, _ROWS_TO_DOUBT_A_RANGE):
        raise InputError(
            f"{where}: most values lie outside the study's `range`. If the site has another unit, "
            f"give its `factor` under [sites.{toml_key(data.name)}.{table[1:]}. If they are codes "
            "for missing, list them under `missing`."
        )


def file_problems(data: SiteData) -> list[InputError]:
    """The reader's warnings, such as of a patient on many rows. Each stops a run."""
    return [InputError(n.text) for n in data.table.notices if n.severity == "warning"]


def describe(data: SiteData, request: Describe) -> dict[str, Block]:
    faults = {key: problems(data, {key: cells}) for key, cells in data.common.items()}
    needed = faults if request.needed is None else set(map(name_key, request.needed))
    errors = [*file_problems(data), *(e for key in faults if key in needed for e in faults[key])]
    if lines := [releasable(error, data.policy) for error in errors]:
        lines.append("`fedcd check` at the site shows the rows and their values.")
        raise InputError("\n".join(lines))
    if data.policy.min_count > 1:
        for error in problems(data):
            _LOG.warning("Rare values are read as missing. %s", error)
    sound, unused = sorted(key for key in data.selection[0] if not faults[key]), data.selection[1]
    usable = [c for k, c in data.common.items() if not (data.profiles[k].withheld or faults[k])]

    def notices(least_rows: int) -> list[Notice]:
        apart = never_together([data.selection[0][name_key(c.name)] for c in usable], least_rows)
        on_values = value_notices(usable, least_rows)
        return [*data.table.notices, *_unshared_notice(data), *on_values, *apart]

    return {
        "rows": Fact(data.stated_rows),
        "columns": Profiles([data.profiles[key] for key in sound]),
        "unused": Fact(sorted(unused)),
        "faulty": Fact(sorted(key for key in faults if faults[key])),
        "notices": Notices(notices),
        "min_count": PolicyRule(),
    }


def _unshared_notice(data: SiteData) -> Iterator[Notice]:
    if names := [c.name for key, c in data.selection[0].items() if key in data.unshared]:
        yield note(
            "unshared-variables",
            f"no other site holds {quoted(names, 50)}, so masks would hide nothing of it, and "
            'its policy (release) leaves it out. To use it, set masking = "off" with the mixture '
            'GS, GW or LW, or ask the site to add "tables".',
            *names,
        )


def _spellings(data: SiteData, cells: Cells) -> dict[str, int]:
    """The number of rows with each spelling, for a column that has few enough to be levels."""
    levels = len(set(map(label_key, cells.frequencies)))
    if levels > MAX_LEVELS or len(cells.frequencies) > MAX_SPELLINGS:
        raise InputError(
            f"{data.table.origin}, column {cells.column.name!r}: {levels:,} levels, and the limit "
            f"is {MAX_LEVELS}. Exclude it in the study file, or group its levels with recode in "
            f"[variables.{toml_key(cells.name)}]."
        )
    return cells.frequencies


def survey(data: SiteData, request: Survey) -> dict[str, Block]:
    listed = {name: data.common[name_key(name)] for name in request.levels_of if data.cells(name)}
    return {"levels": Labels({n: _spellings(data, cells) for n, cells in listed.items()})}
