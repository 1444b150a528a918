"""fed-dp: three noisy rounds, of which each is shaped by the ones before.

Margins choose the scores and show whether the rows are enough. Products of the scores give the
graph. Counts of each variable with its parents give the fitted tables.
"""

import math
from collections.abc import Sequence

import numpy as np

from fedcd.discovery.discrete import discrete_rules
from fedcd.discovery.method import Method
from fedcd.discovery.private.moments import CLEARLY_HELD, NoisyCovariances
from fedcd.discovery.private.scores import choose_bound, choose_scores
from fedcd.discovery.private.search import families, release_result, search_release
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Answers, Plan
from fedcd.model.graph import Graph
from fedcd.model.privacy import NoisyTable, Privacy, Release
from fedcd.model.result import Result
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.declared import declared_schema
from fedcd.study.errors import InputError
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.sums.private.noise import epsilon_of, noise_scale, rho_of
from fedcd.sums.private.requests import (
    COUNT_UNIT,
    MOST_NOISY_CELLS,
    SCORE_UNIT,
    NoisyMargins,
    NoisyMoments,
    NoisyTables,
    PrivateRequest,
)

MARGINS, SITE_MEANS, PRODUCTS, TABLES = 0.05, 0.15, 0.65, 0.149999
"""The shares of the run's cost. They leave a little over, for the rounding of floats."""
LEAST_EFFECTIVE_ROWS = 100
"""With fewer, even a correlation of 0.3 is lost among those that noise makes."""


def run_cost(settings: Settings) -> float | None:
    """The rho of a whole run, or None if it is not private."""
    return rho_of(settings.epsilon, settings.delta) if settings.epsilon else None


def check_private(study: Study, settings: Settings) -> None:
    """Refuse what fed-dp cannot do, before any site is asked."""
    if settings.bootstrap or settings.validation:
        raise InputError(
            "fed-dp has no bootstrap, validation or effect estimate, as each would ask the sites "
            "again. Use `fedcd learn` alone: every edge gets a confidence at no cost."
        )
    schema = declared_schema(study)
    if settings.epsilon is None:
        raise InputError("fed-dp needs --epsilon, such as 3. Less gives more privacy and noise.")
    if all(len(variable.levels) == 1 for variable in schema):
        raise InputError("Every variable has a single level. Declare the others in the study.")
    discrete_rules(Agreement(schema, {}, (), {}, ()), study, settings)


def fed_dp(study: Study, settings: Settings, cost: Cost) -> Plan[Result]:
    check_private(study, settings)
    schema, rho = declared_schema(study), run_cost(settings) or 0
    shares, request = yield from _count_margins(study, settings, rho)
    answers = yield request
    release = _release(request, answers, shares)
    covariances = NoisyCovariances(schema, release)
    graph = search_release(covariances, study, settings)
    tables = yield from _count_families(study, families(schema, graph), TABLES * rho)
    privacy = Privacy(
        epsilon=settings.epsilon or 0,
        delta=settings.delta,
        trusted_peers=max(answer.sharers for answer in answers.by_site.values()) - 1,
        pair_rows=_typical(covariances.pairs),
        effective_rows=_typical(covariances.effective_rows),
        release=release.model_copy(update={"tables": tuple(tables)}),
    )
    return release_result(covariances, privacy, graph, study, settings, cost)


def _noise(request: PrivateRequest, answers: Answers, unit: int) -> float:
    """The standard deviation of the noise that all sites together put in one sum."""
    sharers = (answer.sharers for answer in answers.by_site.values())
    return math.hypot(*(noise_scale(request.sensitivity, request.rho, n) for n in sharers)) / unit


def _count_margins(
    study: Study, settings: Settings, rho: float
) -> Plan[tuple[list[Floats], NoisyMoments]]:
    """Each variable's shares, and the main request. It stops a run that would find nothing."""
    request = NoisyMargins(study=study, rho=MARGINS * rho)
    answers = yield request
    noise, sizes = _noise(request, answers, COUNT_UNIT), [len(v.levels) for v in request.variables]
    margins = answers["margins"]
    rows = max(float(np.mean([margin.sum() for margin in margins])), 1)
    observed = np.clip([rows - margin[-1] for margin in margins], 1, rows)
    counts = [np.maximum(margin[:-1], max(noise / 2, 1)) for margin in margins]
    shares = [count / count.sum() for count in counts]

    scores = choose_scores(request.variables, shares)
    per_bound = noise / math.sqrt(len(sizes)) * math.sqrt(MARGINS / PRODUCTS)
    bound = choose_bound(scores, shares, observed, rows, per_bound)
    pair_rows, variance = (
        _typical(np.outer(observed, observed) / rows) or 1,
        (bound * per_bound) ** 2,
    )
    effective = pair_rows / (1 + variance / pair_rows)
    stopped = (
        f"The run stopped after its first count, which spent {MARGINS:.0%} of its budget "
        f"(epsilon {epsilon_of(request.rho, settings.delta):.2g})."
    )
    clear = CLEARLY_HELD * noise
    if rows > 2 * clear and np.median(observed) < clear:
        raise InputError(
            f"Of about {rows:,.0f} rows, hardly any have a value for most of the variables. "
            f"{stopped} `fedcd check` at each site shows whether its file fits the declared names "
            "and levels."
        )
    if rows < clear or effective < min(LEAST_EFFECTIVE_ROWS, pair_rows / 2):
        raise InputError(
            f"The rows are too few for epsilon {settings.epsilon:g}. The sites hold {rows:,.0f}, "
            f"give or take {noise:,.0f}, and a graph needs rows that are worth "
            f"{LEAST_EFFECTIVE_ROWS} with the noise. {stopped} Raise --epsilon, declare fewer "
            "variables, add sites, or let the sites share the noise with `trusted_peers`."
        )
    return shares, NoisyMoments(
        study=study,
        rho=PRODUCTS * rho,
        site_rho=SITE_MEANS * rho,
        scores=tuple(tuple(map(tuple, score.tolist())) for score in scores),
        bound=bound,
    )


def _release(request: NoisyMoments, answers: Answers, shares: Sequence[Floats]) -> Release:
    size = len(request.variables)
    return Release(
        sites={name: answer.rows or 1 for name, answer in answers.by_site.items()},
        shares=[share.tolist() for share in shares],
        scores=[list(map(list, scores)) for scores in request.scores],
        within=answers["within"].round(3).tolist(),
        noise=_noise(request, answers, SCORE_UNIT**2),
        between=answers["between"].round(3).tolist(),
        pairs=answers["pairs"].round(1).tolist(),
        count_noise=math.sqrt(len(answers.by_site) * size / (2 * request.site_rho)),
    )


def _count_families(
    study: Study, wanted: Sequence[tuple[int, ...]], rho: float
) -> Plan[list[NoisyTable]]:
    """The largest tables are not asked for if they pass the limit. Noise would swamp them."""
    schema = declared_schema(study)
    by_size = sorted(
        (math.prod(len(schema[v].levels) for v in family), family) for family in wanted
    )
    fitting = np.cumsum([cells for cells, _ in by_size]) <= MOST_NOISY_CELLS
    asked = [family for (_, family), fits in zip(by_size, fitting, strict=True) if fits]
    if not asked:
        return []
    request = NoisyTables(study=study, rho=rho, families=tuple(asked))
    answers = yield request
    return [
        NoisyTable(
            variables=[schema[v].name for v in family],
            counts=counts.round(2).tolist(),
            noise=_noise(request, answers, COUNT_UNIT),
        )
        for family, counts in zip(asked, answers["tables"], strict=True)
    ]


def _typical(pairs: Floats2) -> int:
    observed = pairs[np.triu(pairs, 1) > 0]
    return round(float(np.median(observed) if len(observed) else pairs.max()))


def _graph_alone(agreement: Agreement, study: Study, settings: Settings) -> Plan[Graph]:
    return Graph(
        (yield from fed_dp(study, settings, Cost())).edges, assessed=True, model="additive"
    )


FED_DP = Method(
    name="fed-dp",
    description="a search over an additive model of sums that the sites released with "
    "differential privacy",
    search=_graph_alone,
    scores=("bayes",),
    settings=("site_effects", "epsilon", "delta"),
    site_effects=True,
)
