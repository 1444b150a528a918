"""The site itself as a variable, as Hospital is in Zanga et al. (2025)."""

from collections.abc import Iterable

from fedcd.discovery.hc.mixtures import MIXTURES
from fedcd.discovery.registry import method
from fedcd.study.notices import Notice, note
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key


def declare_site_variable(study: Study) -> Study:
    """The study with its site variable categorical, even where the sites are named by numbers."""
    name = study.site_variable
    if not name:
        return study
    name = next(
        (written for written in study.variables if name_key(written) == name_key(name)), name
    )
    spec = study.spec(name)
    if spec.levels is not None or spec.type or spec.continuous:
        return study
    declared = spec.model_copy(update={"type": "categorical"})
    return study.model_copy(update={"variables": {**study.variables, name: declared}})


def without_site_column(study: Study, site_column: str | None) -> Study:
    """No site has this column once a table is split by it, though a drafted study declares it."""
    if site_column is None or (key := name_key(site_column)) == name_key(study.site_variable or ""):
        return study
    variables = {name: spec for name, spec in study.variables.items() if name_key(name) != key}
    exclude = tuple(name for name in study.exclude if name_key(name) != key)
    return study.model_copy(update={"variables": variables, "exclude": exclude})


def site_variable_notices(study: Study, cells: Iterable[Settings]) -> list[Notice]:
    mixtures = dict.fromkeys(cell.mixture for cell in cells if method(cell.strategy).mixes)
    scored = [name for name in mixtures if not MIXTURES[name].needs_tables]
    if not study.site_variable or not scored:
        return []
    text = (
        f"With {listing(scored)}, each site scores its own rows, in which {study.site_variable!r} "
        "is constant, so the data give it no edge. The mixture LS can link it."
    )
    return [note("site-variable-unlinked", text, study.site_variable)]
