"""Decide, from the sites' descriptions alone, which columns become variables and of what kind."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_VARIABLES
from fedcd.study.notices import Notice, from_sites, note, routine
from fedcd.study.profile import ColumnProfile
from fedcd.study.study_file import Study
from fedcd.study.text import (
    at_sites,
    commonest,
    counted,
    listing,
    name_key,
    nearly_equal,
    quoted,
    suggestion,
    toml_string,
)
from fedcd.sums.description import Profile

_ROWS_TO_TELL_A_MEASUREMENT = 8
_MOST_REPEATS_OF_A_MEASUREMENT = 1 / 5
"""Even in a few rows codes repeat often, and measurements seldom."""
_ROWS_TO_TELL_AN_IDENTIFIER = 15
"""So many words without one repeat are not the levels of a category."""


@dataclass
class SharedColumn:
    """One column, as the sites that have it describe it."""

    name: str
    by_site: Mapping[str, ColumnProfile]

    @property
    def observed(self) -> int:
        return sum(profile.observed for profile in self.by_site.values())

    def _repeats(self) -> tuple[int, int]:
        """How many values repeat an earlier one at their site, and how many could have."""
        seen = [profile for profile in self.by_site.values() if profile.observed]
        return sum(p.observed - p.numbers - p.words for p in seen), self.observed - len(seen)

    def looks_measured(self) -> bool:
        if any(profile.measured for profile in self.by_site.values()):
            return True
        repeats, chances = self._repeats()
        numeric = not any(profile.words for profile in self.by_site.values())
        return (
            numeric
            and chances >= _ROWS_TO_TELL_A_MEASUREMENT
            and repeats <= chances * _MOST_REPEATS_OF_A_MEASUREMENT
        )

    def looks_private(self) -> str | None:
        """What the column seems to hold, where every site has too few rows to be sure."""
        seen = [profile for profile in self.by_site.values() if profile.observed]
        repeats, chances = self._repeats()
        if seen and not repeats and 2 * sum(bool(p.suspected) for p in seen) >= len(seen):
            return min(profile.suspected for profile in seen if profile.suspected)
        numeric = any(profile.numbers for profile in seen)
        return (
            "identifiers"
            if chances >= _ROWS_TO_TELL_AN_IDENTIFIER and not repeats and not numeric
            else None
        )


@dataclass
class Columns:
    usable: list[SharedColumn] = field(default_factory=list)
    """Sorted by name."""
    left_out: dict[str, str] = field(default_factory=dict)
    """What each withheld column holds."""
    notices: list[Notice] = field(default_factory=list)


def match_columns(profiles: Mapping[str, Profile], study: Study) -> Columns:
    by_key: dict[str, dict[str, ColumnProfile]] = {}
    for site, profile in profiles.items():
        for described in profile.columns:
            by_key.setdefault(name_key(described.name), {})[site] = described
    columns = Columns()
    for _, at in sorted(by_key.items()):
        column = SharedColumn(commonest(Counter(p.name for p in at.values())), at)
        spec = study.spec(column.name)
        kind: str | None = min((p.withheld for p in at.values() if p.withheld), default=None)
        if not (kind or spec.type or spec.levels or spec.bins):
            kind = column.looks_private()
        if kind:
            columns.left_out[column.name] = kind
        else:
            columns.usable.append(column)
    columns.notices += [
        *study.notices,
        *from_sites(_site_notices(profiles, study), columns.left_out),
        *_left_out(columns.left_out),
        *_across_sites(columns.usable, list(profiles)),
    ]
    _check(columns, profiles, study)
    return columns


def _site_notices(profiles: Mapping[str, Profile], study: Study) -> dict[str, list[Notice]]:
    excluded, notices = set(map(name_key, study.exclude)), {}
    for site, profile in profiles.items():
        undeclared = [name for name in profile.unused if name_key(name) not in excluded]
        notices[site] = list(profile.notices)
        if undeclared:
            text = f"left out as not declared: {quoted(undeclared, 50)}."
            notices[site].append(note("not-declared", text, *undeclared))
    return notices


def _left_out(kinds: Mapping[str, str]) -> Iterator[Notice]:
    if kinds:
        held = "; ".join(f"{name!r} seems to hold {kind}" for name, kind in kinds.items())
        units = " Export numbers without their units." * ("numbers with units" in kinds.values())
        yield note(
            "columns-withheld",
            f"{counted(len(kinds), 'column')} left out: {held}. To use one, declare its levels or "
            "bins in the study file. A deployed site must also list it under `unscreened` in its "
            f"policy.{units}",
            *kinds,
        )


def _across_sites(usable: list[SharedColumn], sites: list[str]) -> Iterator[Notice]:
    """Notices on the columns that the sites spell differently, or that some of them lack."""
    partial = {c.name: set(c.by_site) for c in usable if len(c.by_site) < len(sites)}
    alike = [f"{a!r} and {b!r}" for a, b in nearly_equal(partial) if not partial[a] & partial[b]]
    if alike:
        yield note(
            "columns-alike",
            f"The columns {listing(alike)} look alike, and were kept apart. If they are one "
            "variable, list one name under the other's `aliases` in the study file.",
        )
    if merged := [
        f"{quoted(spellings)} were merged as {column.name!r}"
        for column in usable
        if len(spellings := sorted({profile.name for profile in column.by_site.values()})) > 1
    ]:
        yield routine("columns-merged", f"The columns {'; '.join(merged)}.")
    consequence = "A site gives no evidence on a variable that it lacks."
    yield from lacking_notice(usable, sites, routine, consequence)


def lacking_notice(
    columns: list[SharedColumn], sites: list[str], make: Callable[..., Notice], consequence: str
) -> Iterator[Notice]:
    """One notice on all the columns of which some site has no value, if there are any."""
    lacking = defaultdict(list)
    for column in columns:
        holders = {site for site, profile in column.by_site.items() if profile.observed}
        if without := tuple(site for site in sites if site not in holders):
            lacking[without].append(column.name)
    if gaps := [
        f"{at_sites(without)}: no usable value of {quoted(names, 20)}."
        for without, names in lacking.items()
    ]:
        yield make("site-lacks-variable", " ".join([*gaps, consequence]), *chain(*lacking.values()))


def held_back(name: str, profiles: Mapping[str, Profile]) -> str:
    """What to say of a column that no site offers, if a policy may be why. No site names those."""
    barring = [
        s for s, p in profiles.items() if any(n.code == "policy-variables" for n in p.notices)
    ]
    text = f"No site offers {name!r}. {at_sites(barring)}: the policy (variables) holds back some "
    return f"{text}columns. Ask for {name!r} to be allowed, or correct the name." * bool(barring)


def _sites_without_options(profiles: Mapping[str, Profile], study: Study) -> list[str]:
    return [site for site in profiles if name_key(site) not in map(name_key, study.sites)]


def _check(columns: Columns, profiles: Mapping[str, Profile], study: Study) -> None:
    """Refuse a study that names what no site has, and a federation with too few or many columns."""
    usable = [column.name for column in columns.usable]
    keys = set(map(name_key, usable))
    left_out = {name_key(name): kind for name, kind in columns.left_out.items()}
    faults = []
    for name in dict.fromkeys([*study.variables, *study.knowledge.names()]):
        if left_out.get(name_key(name)) == "dates":
            faults.append(
                f"{name!r} holds dates, which stay at the sites. For the days since another date, "
                f"declare a variable in the study file, and use that:\n    [variables.days]\n"
                f'    days_between = ["START", {toml_string(name)}]\nIf it holds no dates, declare '
                "its levels or bins. A deployed site must then list it under `unscreened`."
            )
        elif name_key(name) in left_out:
            faults.append(
                f"The study names {name!r}, which seems to hold {left_out[name_key(name)]}. "
                "Declare its levels or bins, or remove it from the study. A deployed site must "
                "also list it under `unscreened` in its policy."
            )
        elif name_key(name) not in keys:
            others = [*usable, *(n for profile in profiles.values() for n in profile.unused)]
            hint = suggestion(name, others) or " Correct the name, or remove it."
            absent = f"The study names the variable {name!r}, which no site has.{hint}"
            faults.append(held_back(name, profiles) or absent)
    unused = {name_key(name) for profile in profiles.values() for name in profile.unused}
    # Dates and criteria are read with a site's codes too, though they need not be variables.
    derived = (spec.days_between or (spec.time, spec.event) for spec in study.variables.values())
    sources = {name_key(name or "") for names in (*derived, study.eligibility) for name in names}
    for site, options in study.sites.items():
        faults += [
            f"The study recodes {name!r} at the site {site!r}, but no site has that variable."
            + (suggestion(name, usable) or " Correct the name, or remove it.")
            for name in options.variables
            if name_key(name) not in keys | sources
        ]
    for name in study.exclude:
        if name_key(name) not in unused:
            text = f"The study excludes {name!r}, which no site has.{suggestion(name, usable)}"
            columns.notices.append(note("unknown-exclusion", text, name))
    for name in study.sites:
        if name_key(name) not in map(name_key, profiles):
            text = f"The study has options for the site {name!r}, which is not in this run."
            text += suggestion(name, profiles)
            if study.sites[name].variables and (others := _sites_without_options(profiles, study)):
                faults.append(
                    f"{text} Its codes and units may be meant for {quoted(others)}. Correct the "
                    "name, or give every site a [sites.NAME] table, if only an empty one."
                )
            columns.notices.append(note("unknown-site", text))
    if not usable:
        faults += [*map(str, columns.notices), "No column is left to learn from. Check the files."]
    if len(usable) > MAX_VARIABLES:
        faults.append(
            f"There are {len(usable):,} variables, and the limit is {MAX_VARIABLES:,}: it is "
            f"passed at {usable[MAX_VARIABLES]!r}. Use `exclude` or `only_declared` in the study."
        )
    if faults:
        raise InputError("\n".join(faults))
