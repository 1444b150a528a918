"""What a run tells its user beside the result, ranked so that what needs a decision is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal

from pydantic import BaseModel, ConfigDict

from fedcd.study.text import at_sites, counted, name_key, quoted

MOST_PRINTED = 8
_MOST_OF_A_KIND = 3
"""When more sites have their own version of one note, the first version stands for the others."""

_LIKELY_MISSING = "likely-missing-code"


class Notice(BaseModel):
    """One paragraph for the user. Code goes by its other fields, and never by its words."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    code: str
    """Names the kind of notice, such as "repeated-patients"."""
    severity: Literal["warning", "note", "routine"]
    text: str
    variables: tuple[str, ...] = ()
    """The variables or columns that it is about."""
    values: tuple[tuple[str, ...], ...] = ()
    """For each of those, any codes that it quotes."""

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.severity == "warning" else self.text


def warning(code: str, text: str, *variables: str) -> Notice:
    """The result cannot show what the user may take it to. What makes it wrong stops the run."""
    return Notice(code=code, severity="warning", text=text, variables=variables)


def note(code: str, text: str, *variables: str) -> Notice:
    """The user may want to decide something."""
    return Notice(code=code, severity="note", text=text, variables=variables)


def routine(code: str, text: str, *variables: str) -> Notice:
    """It only records what was done."""
    return Notice(code=code, severity="routine", text=text, variables=variables)


def ranked(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Warnings first and routine notices last. Otherwise the order stays."""
    order = ("warning", "note", "routine")
    return tuple(sorted(notices, key=lambda notice: order.index(notice.severity)))


def printed(notices: Sequence[Notice]) -> Iterator[str]:
    """The lines for a terminal, from ranked notices. No warning is left out."""
    shown = max(MOST_PRINTED, sum(notice.severity == "warning" for notice in notices))
    yield from map(labelled, notices[:shown])
    if rest := notices[shown:]:
        yield f"The report, and `notices` in the result, have {counted(len(rest), 'more note')}."


def labelled(notice: Notice) -> str:
    return str(notice) if notice.severity == "warning" else f"Note: {notice}"


def likely_missing(codes: Mapping[str, Iterable[str]]) -> Notice:
    """Point out, for each of some variables, the values that look like codes for missing."""
    held = ", and ".join(f"{name!r} holds {quoted(values)}" for name, values in codes.items())
    return Notice(
        code=_LIKELY_MISSING,
        severity="note",
        text=f"{held}, often a code for missing. It was kept as a value. If it means missing, list "
        "it under `missing` in the study file.",
        variables=tuple(codes),
        values=tuple(map(tuple, codes.values())),
    )


def merged_likely_missing(notices: Iterable[Notice]) -> Iterator[Notice]:
    """The notices, with all those on likely codes for missing made into one."""
    codes: dict[str, dict[str, None]] = {}
    for notice in notices:
        if notice.code != _LIKELY_MISSING:
            yield notice
            continue
        for name, values in zip(notice.variables, notice.values, strict=False):
            codes.setdefault(name, {}).update(dict.fromkeys(values))
    if codes:
        yield likely_missing(codes)


def from_sites(
    by_site: Mapping[str, Sequence[Notice]], left_out: Iterable[str]
) -> Iterator[Notice]:
    """The sites' notices, with few of each kind. `left_out` names the unused columns."""
    unused = set(map(name_key, left_out))
    on_codes: dict[str, list[Notice]] = {}
    sites_by_kind: dict[str, dict[Notice, list[str]]] = {}
    for site, notices in by_site.items():
        for notice in notices:
            if notice.code != _LIKELY_MISSING:
                sites_by_kind.setdefault(notice.code, {}).setdefault(notice, []).append(site)
            elif unused.isdisjoint(map(name_key, notice.variables)):
                on_codes.setdefault(site, []).append(notice)
    for notice in merged_likely_missing(chain(*on_codes.values())):
        yield _said_by(list(on_codes), notice)
    for versions in sites_by_kind.values():
        (first, first_sites), *others = versions.items()
        if len(versions) <= _MOST_OF_A_KIND:
            yield from (_said_by(sites, notice) for notice, sites in versions.items())
        else:
            rest = at_sites([site for _, sites in others for site in sites])
            yield _said_by(first_sites, first, f" {rest}: likewise, as `fedcd check` there shows.")


def _said_by(sites: Sequence[str], notice: Notice, ending: str = "") -> Notice:
    return notice.model_copy(update={"text": f"{at_sites(sites)}: {notice.text}{ending}"})
