"""Rank a run's notes, so that the few which need a decision are read.

A note is one paragraph of text. It is a warning if the result is likely wrong until the user acts,
and routine if it only records what was done.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from fedcd.core.text import at_sites, counted, listing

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


class Routine(str):
    """A note that needs no decision."""


def ranked(notes: Iterable[str]) -> tuple[str, ...]:
    """Warnings first and routine notes last. Otherwise the order stays."""
    order = sorted(notes, key=lambda note: (not note.startswith(WARNING), type(note) is Routine))
    return tuple(map(str.__str__, order))


def printed(notes: Sequence[str]) -> Iterator[str]:
    """The lines for a terminal, from ranked notes. No warning is left out."""
    shown = max(MOST_PRINTED, sum(note.startswith(WARNING) for note in notes))
    yield from map(labelled, notes[:shown])
    if rest := notes[shown:]:
        yield f"The report, and `notices` in the result, have {counted(len(rest), 'more note')}."


def labelled(note: str) -> str:
    return note if note.startswith(WARNING) else f"Note: {note}"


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
