"""What a study would use at a site, in words for the operator who is to approve it."""

from collections.abc import Iterator
from typing import Any

from fedcd.site.data import SiteData
from fedcd.study.study_file import Study
from fedcd.study.text import counted, name_key, number_text

_PHRASES = {
    "type": "is",
    "levels": "has the levels",
    "recode": "is recoded as",
    "bins": "is cut into bins by",
    "closed": "has bins that are closed on the",
    "missing": "counts as missing",
    "aliases": "is also read from the columns",
    "range": "is missing outside the range",
    "days_between": "is the number of days between the dates",
    "time": "is derived from the time",
    "event": "is derived from the event",
    "horizon": "is whether the event happened by",
    "factor": "is multiplied by",
    "label": "is called",
}
"""For the keys of a variable. Any other key is shown as the study file spells it."""
_SECTIONS = {
    "missing": "In every column, these count as missing",
    "exclude": "These columns are left out",
    "only_declared": "Columns that it does not declare are left out",
    "site_variable": "Each row's site becomes the variable",
    "eligibility": "Only some patients take part, by",
    "knowledge": "What it assumes of the graph, under",
    "file": "Files are read with",
}


def explanation(data: SiteData) -> list[str]:
    """The columns that the study uses, and all that it says about them."""
    used = sorted(profile.name for profile in data.profiles.values() if not profile.withheld)
    return [
        f"It uses {counted(data.table.rows, 'row')}, and the variables: {', '.join(used)}.",
        *_statements(data.study, data.name),
    ]


def differences(earlier: Study, study: Study, site: str) -> list[str]:
    before, after = list(_statements(earlier, site)), list(_statements(study, site))
    return [
        *(f"No longer: {line}" for line in before if line not in after),
        *(f"New: {line}" for line in after if line not in before),
    ]


def _statements(study: Study, site: str) -> Iterator[str]:
    """A line for every key that the study sets, so that no difference can go unshown."""
    said = study.model_dump(exclude_defaults=True)
    sites = said.pop("sites", {})
    yield from _about(said, "")
    for name, options in sites.items():
        # What other sites are told to do matters too, as it could set this one's rows apart.
        place = "At this site" if name_key(name) == name_key(site) else f"At {name}"
        variables = options.pop("variables", {})
        yield from _about({"file": options, "variables": variables}, f"{place}: ")


def _about(said: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, spec in said.pop("variables", {}).items():
        if not spec:
            yield f"{prefix}{name!r} is a variable."
        for key, value in spec.items():
            yield f"{prefix}{name!r} {_PHRASES.get(key, f'has {key}')}: {_text(value)}."
    for section, content in said.items():
        title = _SECTIONS.get(section, section)
        for key, value in content.items() if isinstance(content, dict) else [("", content)]:
            yield f"{prefix}{f'{title} {key}'.strip()}: {_text(value)}."


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} = {_text(item)}" for key, item in value.items())
    if isinstance(value, tuple | list):
        nested = any(isinstance(item, tuple | list) for item in value)
        return ("; " if nested else ", ").join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number_text(value) if isinstance(value, float) else str(value)
