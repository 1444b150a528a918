"""The round that ends every run: the tables, the missing values, and the sites' case mix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedcd.discovery.parameters import (
    MAX_NETWORK_CELLS,
    Counts,
    correction,
    families_of,
    name_rules,
    stored_tables,
)
from fedcd.discovery.registry import method
from fedcd.discovery.shifts import shift, shift_notice
from fedcd.discovery.table_repair import repair_tables
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Answers, Plan
from fedcd.model.graph import Graph
from fedcd.model.sections import ConditionalTable, Missingness, Shift
from fedcd.study.errors import ProtocolError
from fedcd.study.limits import MAX_TABLE_CELLS
from fedcd.study.notices import Notice, note, routine
from fedcd.study.schema import cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import at_sites, name_key, quoted
from fedcd.sums.summary import VariableSummary
from fedcd.sums.tables.batch import Family
from fedcd.sums.tables.overview import Overview, SiteFacts


@dataclass(frozen=True)
class Description:
    """Three sections of result.json, and what the sites said of themselves."""

    tables: dict[str, ConditionalTable] | None
    missingness: Missingness
    shifts: tuple[Shift, ...] | None
    facts: Mapping[str, SiteFacts]
    notices: tuple[Notice, ...]


def overview(
    agreement: Agreement, study: Study, settings: Settings, graph: Graph
) -> Plan[Description]:
    schema, discrete = agreement.schema, method(settings.strategy).discrete
    families = families_of(schema, graph.edges) if discrete else None
    # A request cannot be empty, and the summary holds a variable's own table anyway.
    request = Overview.of_families(
        schema, families or [(0,)], study=study, correction=correction(settings)
    )
    answers = yield request
    facts: Mapping[str, SiteFacts] = answers.by_site
    _check(agreement, facts)
    counts = Counts.of(request, answers.sums)
    summaries = request.variable_summary.read(answers.fields)

    if families and counts.holds(families):
        margins = [summary.level_counts * (not summary.declined) for summary in summaries]
        yield from repair_tables(counts, request, answers.noise, margins, agreement.patients)

    notices: list[Notice] = []
    tables = _tables(agreement, families, counts, notices) if discrete else None
    missingness = _missingness(agreement, summaries, facts, notices)
    shifts = _shifts(agreement, study, graph, answers, summaries, notices)
    notices += _abstention_notices(facts)
    return Description(tables, missingness, shifts, facts, tuple(notices))


def _tables(
    agreement: Agreement, families: Sequence[Family] | None, counts: Counts, notices: list[Notice]
) -> dict[str, ConditionalTable] | None:
    if families and counts.holds(families):
        tables = stored_tables(agreement.names, families, counts)
        if empty := [name for name, table in tables.items() if not table.rows]:
            text = (
                f"No site has enough rows that hold {quoted(empty)} with all parents, "
                "so the table gives every level the same probability."
            )
            notices.append(note("empty-table", text, *empty))
        return tables
    if families:
        declined = [agreement.names[f[-1]] for f in families if f not in counts.tables]
        reason = (
            f"a site's policy ({name_rules(counts.rules)}) does not allow that of "
            f"{quoted(declined)}. Queries, predictions and the BIF, NET and XDSL files need them."
        )
        if len(declined) < len(families) and "release" in counts.rules:
            reason += (
                " With so many holes, one site alone may have the patients who hold such a "
                "variable with all its parents. Exclude the emptiest of those in the study file."
            )
    else:
        reason = (
            f"they pass the limit of {MAX_TABLE_CELLS:,} cells each or {MAX_NETWORK_CELLS:,} in "
            "all. Set max-parents, or merge levels."
        )
    notices.append(note("no-tables", f"The conditional tables were left out: {reason}"))
    return None


def _abstention_notices(facts: Mapping[str, SiteFacts]) -> list[Notice]:
    """A masked sum does not show who added to it, so only the possibility can be told."""
    guarded = [
        name
        for name, site in facts.items()
        if site.min_rows > 1 or site.min_count > 1 or "tables" not in site.release
    ]
    if not guarded:
        return []
    text = (
        f"{at_sites(guarded)}: the policy may have kept the site out of parts of the search, "
        "chiefly where very few of its rows hold the variables together. An edge is easier to "
        "miss there."
    )
    return [routine("may-have-abstained", text)]


def _check(agreement: Agreement, facts: Mapping[str, SiteFacts]) -> None:
    size, levels = len(agreement.schema), cardinalities(agreement.schema).tolist()
    for name, site in facts.items():
        named = [v for child, causes in (site.causes or {}).items() for v in (child, *causes)]
        if (
            not size == len(site.missing) == len(site.counts)
            or any(len(c) not in (0, n) for c, n in zip(site.counts, levels, strict=True))
            or max(named, default=0) >= size
        ):
            raise ProtocolError(f"The answer of site {name} does not fit the request.")


def _missingness(
    agreement: Agreement,
    summaries: Sequence[VariableSummary],
    facts: Mapping[str, SiteFacts],
    notices: list[Notice],
) -> Missingness:
    """The `missingness` of result.json. None stands for what a policy withholds."""
    names, rows = agreement.names, agreement.patients
    shown = {name: site for name, site in facts.items() if "tables" in site.release}
    if closed := [name for name in facts if name not in shown]:
        text = (
            f"{at_sites(closed)}: the policy (release) keeps the site's own numbers of missing "
            "values, and their causes, out of the report."
        )
        notices.append(note("missingness-withheld", text))
    if small := [name for name, site in shown.items() if None in site.missing]:
        text = (
            f"{at_sites(small)}: the policy (min_count) keeps some numbers of missing values out "
            "of the report."
        )
        notices.append(note("missingness-withheld", text))
    return Missingness(
        overall={
            name: None if summary.declined else rows - summary.observed
            for name, summary in zip(names, summaries, strict=True)
        },
        sites={name: dict(zip(names, site.missing, strict=True)) for name, site in shown.items()},
        causes={
            name: {
                names[v]: [names[cause] for cause in site.causes[v]] for v in sorted(site.causes)
            }
            for name, site in shown.items()
            if site.causes is not None
        },
    )


def _shifts(
    agreement: Agreement,
    study: Study,
    graph: Graph,
    answers: Answers,
    summaries: Sequence[VariableSummary],
    notices: list[Notice],
) -> tuple[Shift, ...] | None:
    """The variables that differ sharply, strongest first. None if none could be compared."""
    if len(answers.by_site) < 2:
        return ()
    shifts, compared, declined = [], 0, []
    for place, (variable, summary) in enumerate(zip(agreement.schema, summaries, strict=True)):
        if name_key(variable.name) == name_key(study.site_variable or ""):
            continue
        if summary.declined:
            declined.append(variable.name)
            continue
        compared += 1
        by_site = {name: np.array(site.counts[place]) for name, site in answers.by_site.items()}
        log_likelihood = answers["log_likelihood"][place]
        if entry := shift(variable, summary, log_likelihood, by_site, len(summaries)):
            shifts.append(entry)
    shifts.sort(key=lambda entry: -entry.effect)
    if shifts:
        notices.append(shift_notice(shifts, study.site_variable, graph.site_effects))
    if declined:
        names = quoted(declined) if compared else "any variable"
        text = (
            f"The sites were not compared on {names}: a site's policy "
            f"({name_rules(answers['rules'] - {'max_family'})}) does not allow it."
        )
        notices.append(note("sites-not-compared", text, *declined))
    return tuple(shifts) if compared else None
