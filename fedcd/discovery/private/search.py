"""Make a graph and its result from a release. No site is asked, so it costs no privacy."""

from collections.abc import Iterator

import numpy as np

from fedcd.discovery.additive.best_graph import best_graph
from fedcd.discovery.additive.fit import AdditiveFit
from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.moments import Unavailable
from fedcd.discovery.additive.posterior import Sampler
from fedcd.discovery.discrete import discrete_rules
from fedcd.discovery.private.moments import CLEARLY_HELD, NoisyCovariances
from fedcd.discovery.private.tables import fitted_table
from fedcd.discovery.results import graph_result
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.cost import Cost
from fedcd.model.graph import Graph
from fedcd.model.privacy import Privacy
from fedcd.model.result import Result
from fedcd.model.sections import Missingness
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note, routine, warning
from fedcd.study.schema import Schema
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key
from fedcd.study.time_order import time_order_notices

_FEW_ROWS = 1_000
"""With fewer effective rows than this, many links of a usual strength are missed."""


def search_release(covariances: NoisyCovariances, study: Study, settings: Settings) -> Graph:
    agreement = Agreement(covariances.schema, covariances.release.sites, (), {}, ())
    most_parents = discrete_rules(agreement, study, settings).max_parents
    model = AdditiveModel.of(covariances.second_moments(settings.site_effects != "off"))
    fit = AdditiveFit(covariances.schema, study.rules(agreement.names, None), model)
    try:
        Sampler.check(model, fit.rules)
    except Unavailable as reason:
        raise InputError(f"fed-dp cannot search, because {reason}. Require fewer edges.") from None
    return fit.assessed(best_graph(fit, most_parents))


def families(schema: Schema, graph: Graph) -> list[tuple[int, ...]]:
    place = {variable.name: number for number, variable in enumerate(schema)}
    return [
        (*sorted(place[edge.source] for edge in graph.edges if edge.target == name), child)
        for name, child in place.items()
    ]


def release_result(
    covariances: NoisyCovariances,
    privacy: Privacy,
    graph: Graph,
    study: Study,
    settings: Settings,
    cost: Cost,
) -> Result:
    release, names = privacy.release, [variable.name for variable in covariances.schema]
    counted = {tuple(table.variables): table for table in release.tables}
    tables, predicted = {}, []
    for name, family in zip(names, families(covariances.schema, graph), strict=True):
        noisy = counted.get(tuple(names[v] for v in family))
        tables[name] = fitted_table(covariances, family, noisy)
        predicted += [repr(name)] * (noisy is None)

    arcs = [(edge.source, edge.target) for edge in graph.edges]
    notices = [
        *time_order_notices(names, arcs, study),
        *_notices(covariances, privacy),
        *graph.notices,
    ]
    if predicted:
        notices.append(
            note(
                "rough-table",
                f"The release has no table of {listing(predicted)} with these parents. Their "
                "probabilities come from its correlations, and are rough.",
            )
        )
    holes = sum(release.sites.values()) - np.maximum(np.diagonal(release.pairs), 0)
    least = CLEARLY_HELD * release.count_noise
    if graph.site_effects:
        notices.append(
            routine(
                "noisy-site-effects",
                "Noise, and holes that differ by site, can pass for a site effect. The graph "
                "allows for them either way, but the list of site effects is likely too long.",
            )
        )
    spelling = {name_key(name): name for name in names}
    cost.end_learning()
    return graph_result(
        graph,
        covariances.schema,
        study,
        settings,
        cost,
        site_effects=settings.site_effects != "off",
        tiers=tuple(tuple(spelling[name_key(n)] for n in tier) for tier in study.knowledge.tiers),
        sites=release.sites,
        notices=notices,
        tables=tables,
        missingness=Missingness(
            overall={n: round(h) if h > least else None for n, h in zip(names, holes, strict=True)},
            sites={},
            causes={},
        ),
        privacy=privacy,
    )


def _notices(covariances: NoisyCovariances, privacy: Privacy) -> Iterator[Notice]:
    cost = (
        f"With the noise, the {privacy.pair_rows:,} rows behind a typical pair of variables tell "
        f"as much as {privacy.effective_rows:,} would without."
    )
    if privacy.effective_rows < _FEW_ROWS:
        yield warning(
            "few-effective-rows", f"{cost} Weak links cannot show, so a missing link means little."
        )
    else:
        yield note("effective-rows", cost)
    held = zip(covariances.schema, covariances.pairs.diagonal(), strict=True)
    if empty := [repr(variable.name) for variable, rows in held if not rows]:
        yield warning(
            "too-few-values",
            f"{listing(empty)}: too few values to tell from the noise, so the data give "
            "no edge. If there should be more, `fedcd check` at each site shows whether its "
            "file fits the declared names and levels.",
        )
    yield routine(
        "no-file-report",
        "Under fed-dp no site reports on its file. A value that fits no declared level counts as "
        "missing, and a patient with several rows counts by the first unless `one_row` says "
        "otherwise. `fedcd check` at a site shows both.",
    )
