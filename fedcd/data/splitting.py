"""Split one table into sites, by the values of one column."""

import re
from dataclasses import replace

import numpy as np

from fedcd.data.cells import as_read
from fedcd.data.reading.assembly import check_names
from fedcd.data.reading.table import Table
from fedcd.study.errors import InputError
from fedcd.study.text import as_number, label_key, listing, name_key, quoted, suggestion

MAX_SITES = 1_000


def _site_key(label: str) -> str:
    """`St. Mary's` and `St Marys` are one site, but `Ward 1.1` and `Ward 11` are two."""
    key = label_key(label)
    return (
        key
        if as_number(key) is not None
        else re.sub(r"(?<=[^\W\d])[ .,'\u2019_-]+(?=\w)|\.$", "", key)
    )


def split(table: Table, site_column: str, blank_site: str | None) -> dict[str, Table]:
    """Each site's rows, without the site column. Rows with no site go to `blank_site`."""
    others = [c for c in table.columns if name_key(c.name) != name_key(site_column)]
    if len(others) == len(table.columns):
        names = [column.name for column in others]
        hint = suggestion(site_column, names) or f" Its columns are: {listing(names, 20)}."
        raise InputError(f"{table.origin} has no column {site_column!r} to take sites from.{hint}")
    check_names(
        [c.name for c in table.columns if name_key(c.name) == name_key(site_column)], table.origin
    )
    column = next(c for c in table.columns if name_key(c.name) == name_key(site_column))
    # The study's missing codes describe measurements: a site may well be number 99.
    labels = [label or blank_site for label in as_read(column, table).labels()]
    if not all(labels):
        rows = table.lines[np.array([not label for label in labels])[column.index]]
        raise InputError(
            f"{table.origin}, column {column.name!r}, row{'s' * (len(rows) > 1)} {listing(rows)}: "
            "no site is given. Fill the column in, or pass --blank-site NAME (blank_site in "
            "Python) to treat these rows as the site NAME."
        )
    spellings: dict[str, set[str]] = {}
    for label in filter(None, labels):
        spellings.setdefault(_site_key(label), set()).add(label)
    if len(spellings) > MAX_SITES:
        raise InputError(
            f"{table.origin}, column {column.name!r}: {len(spellings):,} different sites, and the "
            f"limit is {MAX_SITES:,}. Name the column that holds the hospital."
        )
    number = {key: place for place, key in enumerate(spellings)}
    site_of = np.array([number[_site_key(label or "")] for label in labels])[column.index]
    groups = np.split(np.argsort(site_of, kind="stable"), np.cumsum(np.bincount(site_of))[:-1])
    sites, rest = {}, replace(table, columns=tuple(others))
    for (key, written), rows in zip(spellings.items(), groups, strict=True):
        site = rest.take(rows)
        if len(written) > 1:
            site = site.with_notice(
                "site-spellings-merged",
                f"the site spellings {quoted(sorted(written))} were merged.",
            )
        sites[min(written) if as_number(key) is None else key] = site
    return sites
