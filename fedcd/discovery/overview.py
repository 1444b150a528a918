"""The round that ends every run: the tables, the missing values, and the sites' case mix."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedcd.discovery.censoring import censoring_notices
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
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan
from fedcd.model.outcome import Graph
from fedcd.model.sections import ConditionalTable, Missingness, Shift
from fedcd.study.arrays import Ints
from fedcd.study.errors import ProtocolError
from fedcd.study.limits import MAX_TABLE_CELLS
from fedcd.study.schema import Schema, cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import at_sites, listing, name_key
from fedcd.sums.exact_moments import DIGITS, mean_and_deviation
from fedcd.sums.tables.analysis import MOMENTS, SPREAD, Overview, SiteFacts

Spread = list[dict[str, float]]
"""For each variable, the sums over sites that compare them, by the names in SPREAD and MOMENTS."""


@dataclass(frozen=True)
class Findings:
    tables: dict[str, ConditionalTable] | None
    missingness: Missingness
    shifts: tuple[Shift, ...] | None
    facts: Mapping[str, SiteFacts]
    notices: tuple[str, ...]


def overview(
    agreement: Agreement, study: Study, settings: Settings, graph: Graph
) -> Plan[Findings]:
    schema, discrete = agreement.schema, method(settings.strategy).discrete
    families = families_of(schema, graph.edges) if discrete else None
    alone = [(v,) for v in range(len(schema))]
    request = Overview(
        study=study,
        variables=schema,
        correction=correction(settings),
        families=tuple(dict.fromkeys([*alone, *(families or ())])),
    )
    answers = yield request
    facts: Mapping[str, SiteFacts] = answers.by_site
    _check(agreement, facts)
    counts = Counts.of(request, answers.sums)
    spread = _spread(schema, answers.sums[request.counts_size() :])

    tables, notices = None, censoring_notices(schema)
    if families and counts.holds(families):
        tables = stored_tables(agreement.names, families, counts)
        if empty := [repr(name) for name, table in tables.items() if not table.rows]:
            notices.append(
                f"No site has enough rows that hold {listing(empty)} with all parents, so the "
                "table gives every level the same probability."
            )
    elif families:
        notices.append(
            f"The conditional tables were left out: a site's policy ({name_rules(counts.rules)}) "
            "does not allow them. Queries, predictions and the BIF, NET and XDSL files need them."
        )
    elif discrete:
        notices.append(
            f"The conditional tables were left out: they pass the limit of {MAX_TABLE_CELLS:,} "
            f"cells each or {MAX_NETWORK_CELLS:,} in all. Set max-parents, or merge levels."
        )
    missingness = _missingness(agreement, spread, facts, notices)
    shifts = _shifts(agreement, study, graph, counts, spread, facts, notices)
    return Findings(tables, missingness, shifts, facts, tuple(notices))


def _spread(schema: Schema, sums: Ints) -> Spread:
    whole, digits = np.split(sums, [len(SPREAD) * len(schema)])
    spread: Spread = [
        dict(zip(SPREAD, row, strict=True)) for row in whole.reshape(len(schema), -1).tolist()
    ]
    totals = (mean_and_deviation(own, 1)[0] for own in digits.reshape(-1, DIGITS))
    for variable, own in zip(schema, spread, strict=True):
        if variable.continuous:
            own.update(zip(MOMENTS, totals, strict=False))
    return spread


def _check(agreement: Agreement, facts: Mapping[str, SiteFacts]) -> None:
    size, levels = len(agreement.schema), cardinalities(agreement.schema).tolist()
    for site, own in facts.items():
        named = [v for child, causes in (own.causes or {}).items() for v in (child, *causes)]
        if (
            not size == len(own.missing) == len(own.counts)
            or any(len(c) not in (0, n) for c, n in zip(own.counts, levels, strict=True))
            or max(named, default=0) >= size
        ):
            raise ProtocolError(f"The answer of site {site} does not fit the request.")


def _missingness(
    agreement: Agreement, spread: Spread, facts: Mapping[str, SiteFacts], notices: list[str]
) -> Missingness:
    """The `missingness` of result.json. None stands for what a policy withholds."""
    names, rows = agreement.names, sum(agreement.sites.values())
    closed = [site for site, own in facts.items() if "tables" not in own.release]
    shown = {site: own for site, own in facts.items() if site not in closed}
    if closed:
        notices.append(
            f"{at_sites(closed)}: the policy (release) keeps the site's own numbers of missing "
            "values, and their causes, out of the report."
        )
    if small := [site for site, own in shown.items() if None in own.missing]:
        notices.append(
            f"{at_sites(small)}: the policy (min_count) keeps some numbers of missing values out "
            "of the report."
        )
    return Missingness(
        overall={
            name: None if own["declined"] else rows - round(own["observed"])
            for name, own in zip(names, spread, strict=True)
        },
        sites={site: dict(zip(names, own.missing, strict=True)) for site, own in shown.items()},
        causes={
            site: {names[v]: [names[c] for c in found] for v, found in sorted(own.causes.items())}
            for site, own in shown.items()
            if own.causes is not None
        },
    )


def _shifts(
    agreement: Agreement,
    study: Study,
    graph: Graph,
    counts: Counts,
    spread: Spread,
    facts: Mapping[str, SiteFacts],
    notices: list[str],
) -> tuple[Shift, ...] | None:
    """The variables that differ sharply, strongest first. None if none could be compared."""
    if len(facts) < 2:
        return ()
    schema = agreement.schema
    found, compared, declined = [], 0, []
    for v, variable in enumerate(schema):
        if name_key(variable.name) == name_key(study.site_variable or ""):
            continue
        if spread[v]["declined"]:
            declined.append(repr(variable.name))
            continue
        compared += 1
        by_site = {site: np.array(own.counts[v]) for site, own in facts.items()}
        if entry := shift(variable, counts.tables[v,], spread[v], by_site, len(schema)):
            found.append(entry)
    found.sort(key=lambda entry: -entry.effect)
    if found:
        notices.append(shift_notice(found, study.site_variable, graph.site_effects))
    if declined:
        notices.append(
            f"The sites were not compared on {listing(declined) if compared else 'any variable'}: "
            f"a site's policy ({name_rules(counts.rules - {'max_family'})}) does not allow it."
        )
    return tuple(found) if compared else None
