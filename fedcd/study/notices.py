"""Rank a run's notes, so that the few which need a decision are read.

A note is one paragraph of text. It is a warning if the result is likely wrong until the user acts,
and routine if it only records what was done.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal

from pydantic import BaseModel, ConfigDict

from fedcd.study.text import at_sites, counted, listing

WARNING = "Warning: "
"""A site's notes travel as plain text, so a warning is known by this word."""
MOST_PRINTED = 8
_MOST_OF_A_KIND = 3
"""When more sites have their own version of one note, the first version stands for the others."""

_PARTICULARS = re.compile(r"'[^']*'|[\d,]*\d|\band\b|\bmore\b|s\b|\W")
"""What differs between notes of one kind: names, numbers, lists and plurals."""
_FILE_NAME = re.compile(rf"^({WARNING})?.*?(: | is not UTF-8)")
_KEPT = (
    ", often a code for missing. It was kept as a value. If it means missing, list it under "
    "`missing` in the study file."
)
_LIKELY_MISSING = re.compile(f"(.+) holds (.+){re.escape(_KEPT)}", re.DOTALL)


class Notice(BaseModel):
    """One paragraph for the user. Code goes by its other fields, and never by its words."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    code: str
    """Names the kind of notice, such as "repeated-patients"."""
    severity: Literal["warning", "note", "routine"]
    text: str
    variables: tuple[str, ...] = ()
    """The variables or columns that it is about."""

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.severity == "warning" else self.text


def warning(code: str, text: str, *variables: str) -> Notice:
    """The result is likely wrong until the user acts."""
    return Notice(code=code, severity="warning", text=text, variables=variables)


def note(code: str, text: str, *variables: str) -> Notice:
    """The user may want to decide something."""
    return Notice(code=code, severity="note", text=text, variables=variables)


def routine(code: str, text: str, *variables: str) -> Notice:
    """It only records what was done."""
    return Notice(code=code, severity="routine", text=text, variables=variables)


class Routine(str):
    """A note that needs no decision."""


def _typed(given: Notice | str) -> Notice:
    if isinstance(given, Notice):
        return given
    make = warning if given.startswith(WARNING) else routine if type(given) is Routine else note
    return make("untyped", str.__str__(given).removeprefix(WARNING))


def ranked(notices: Iterable[Notice | str]) -> tuple[Notice, ...]:
    """Warnings first and routine notices last. Otherwise the order stays."""
    order = ("warning", "note", "routine")
    return tuple(sorted(map(_typed, notices), key=lambda notice: order.index(notice.severity)))


def printed(notices: Sequence[Notice | str]) -> Iterator[str]:
    """The lines for a terminal, from ranked notices. No warning is left out."""
    shown = max(MOST_PRINTED, sum(_typed(notice).severity == "warning" for notice in notices))
    yield from map(labelled, map(_typed, notices[:shown]))
    if rest := notices[shown:]:
        yield f"The report, and `notices` in the result, have {counted(len(rest), 'more note')}."


def labelled(notice: Notice) -> str:
    return str(notice) if notice.severity == "warning" else f"Note: {notice}"


def likely_missing_note(variable: str, codes: Iterable[str]) -> str:
    return f"{variable!r} holds {listing(map(repr, codes))}{_KEPT}"


def merged_likely_missing(notes: Iterable[str]) -> Iterator[str]:
    """The notes, with all those on likely codes for missing made into one."""
    codes: dict[str, dict[str, None]] = {}
    for note in notes:
        if found := _LIKELY_MISSING.fullmatch(note):
            codes.setdefault(found[1], {}).update(dict.fromkeys(found[2].split(", ")))
        else:
            yield note
    if codes:
        held = ", and ".join(f"{name} holds {', '.join(own)}" for name, own in codes.items())
        yield held + _KEPT


def from_sites(by_site: Mapping[str, Sequence[str]], left_out: Iterable[str]) -> Iterator[str]:
    """The sites' notes, with one for each kind. `left_out` names the unused columns."""
    unused = {repr(name).casefold() for name in left_out}
    on_codes: dict[str, list[str]] = {}
    kinds: dict[str, dict[str, list[str]]] = {}
    for site, notes in by_site.items():
        for note in notes:
            if not (found := _LIKELY_MISSING.fullmatch(note)):
                kind = _PARTICULARS.sub("", _FILE_NAME.sub("", note))
                kinds.setdefault(kind, {}).setdefault(note, []).append(site)
            elif found[1].casefold() not in unused:
                on_codes.setdefault(site, []).append(note)
    for note in merged_likely_missing(chain(*on_codes.values())):
        yield _at(list(on_codes), note)
    for versions in kinds.values():
        notes = [_at(sites, note) for note, sites in versions.items()]
        if len(notes) > _MOST_OF_A_KIND:
            others = [site for sites in list(versions.values())[1:] for site in sites]
            notes = [f"{notes[0]} {at_sites(others)}: likewise, as `fedcd check` there shows."]
        yield from notes


def _at(sites: Sequence[str], note: str) -> str:
    return f"{WARNING * note.startswith(WARNING)}{at_sites(sites)}: {note.removeprefix(WARNING)}"
