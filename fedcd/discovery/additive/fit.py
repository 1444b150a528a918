"""What the additive model says of a graph: each edge's confidence, sign and size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fedcd.discovery.additive.determined import CLOSE, COPY, Determined
from fedcd.discovery.additive.interactions import interaction_gain, link_and_site_gains
from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.moments import SecondMoments, Unavailable, gather_moments
from fedcd.discovery.additive.posterior import Posterior, Sampler, sample_posterior
from fedcd.discovery.additive.scales import on_the_better_scale
from fedcd.discovery.additive.sparsity import chance_of_sparsity
from fedcd.federation.agreement.quantiles import Distribution
from fedcd.federation.agreement.terms import agree_terms
from fedcd.federation.plan import Plan
from fedcd.model.edge import ARROW_CONFIDENCE, Edge, Sign
from fedcd.model.graph import Graph
from fedcd.model.sections import HiddenCause
from fedcd.study.arrays import Floats2
from fedcd.study.graph import from_arcs, members
from fedcd.study.knowledge import Rules
from fedcd.study.levels import names_fixed_trait
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Schema, Variable
from fedcd.study.study_file import Study
from fedcd.study.text import are_numbers
from fedcd.sums.terms import is_measurement

MAX_COLUMNS = 2_000

DENSE_DIRECTION, DENSE_HIDDEN = 0.2, 0.2
"""Where the graph is not sparse, only this share of the data's lead for a direction is believed,
and this share of the links is put down to hidden causes."""
_SIGNS_OF_A_HIDDEN_CAUSE = 0.5
_FEW_INTERACTIONS = 0.02
"""As a share of the likelihood that the edges gain."""
_CLEARLY_FEWER_EDGES = 3
_MONOTONE = 0.6
"""An edge has a sign if a straight trend gives at least this share of its squared size."""

_PAIRWISE = note(
    "too-many-holes-for-em",
    "The rows have too many holes for EM, so each pair of variables was judged on the rows that "
    "hold both. Holes that depend on other values can then give a false edge a high confidence. "
    "Fewer variables would allow EM.",
)


@dataclass
class AdditiveFit:
    schema: Schema
    rules: Rules
    """With no cap on parents, as a cap would hide the graphs that fit nearly as well."""
    model: AdditiveModel
    notices: tuple[Notice, ...] = ()
    listed: frozenset[int] = frozenset()
    """The variables whose levels the study lists. A sign goes by that order."""
    determined: Determined = field(default_factory=Determined)
    arc_log_odds: Floats2 | None = None
    """Log-odds for each arc, from evidence that the moments do not hold."""
    interactions: float | None = None
    """The likelihood that tables gain over the model, once `look_for_interactions` has asked."""

    @cached_property
    def posterior(self) -> Posterior:
        rules = self.determined.restricted(self.rules, self.model)
        return sample_posterior(self.model, rules, self.arc_log_odds)

    @property
    def edges(self) -> int:
        """The number in the best graph."""
        return sum(map(int.bit_count, self.posterior.best))

    @cached_property
    def sparsity(self) -> float:
        """The chance that the graph is sparse, or 0 if the data give age or sex a cause."""
        for trait, variable in enumerate(self.schema):
            causes = np.flatnonzero(self.posterior.arcs[:, trait] >= ARROW_CONFIDENCE).tolist()
            is_control = names_fixed_trait(variable.name) and trait not in self.determined.computed
            if is_control and not all(self.rules.fixes(cause, trait) for cause in causes):
                return 0.0
        return chance_of_sparsity(self.model, self.posterior)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.model, self.rules)

    def look_for_interactions(self, study: Study) -> Plan[float]:
        if self.interactions is None:
            plan = interaction_gain(self.model, self.posterior, self.schema, study)
            self.interactions = yield from plan
        return self.interactions

    @property
    def confounded(self) -> list[list[int]]:
        """The pairs with signs of a hidden cause. Interactions leave the same signs."""
        links, _ = link_and_site_gains(self.model, self.posterior)
        if (self.interactions or 0) > _FEW_INTERACTIONS * links:
            return []
        return list(
            np.argwhere(np.triu(self.posterior.hidden >= _SIGNS_OF_A_HIDDEN_CAUSE)).tolist()
        )

    def link(self, one: int, other: int) -> float | None:
        """The probability of an edge either way, or a hidden cause. None as for `confidence`."""
        required = self.rules.required[other] >> one & 1
        if not required and not self.model.pairs[one, other]:
            return None
        ends = self.determined.original(one), self.determined.original(other)
        link = max(self.posterior.links[one, other], self.posterior.links[ends])
        return round(min(float(link), 1.0), 3)

    def confidence(self, parent: int, child: int) -> float | None:
        """The probability of a direct cause. None where no rows hold both variables."""
        if self.rules.required[child] >> parent & 1:
            return 1.0
        if not self.model.pairs[parent, child]:
            return None
        forward, backward = self.posterior.arcs[[parent, child], [child, parent]]
        either = forward + backward
        # The search was told which way a computed variable's links point. The data did not say.
        if self.determined.computed.keys() & {parent, child} and not self.rules.fixes(
            parent, child
        ):
            forward = backward = either / 2
        dense = either / 2 + DENSE_DIRECTION * (forward - backward) / 2
        dense = either if self.rules.fixes(parent, child) else dense
        dense *= 1 if self.rules.uncaused >> parent & 1 else 1 - DENSE_HIDDEN
        return round(float(self.sparsity * forward + (1 - self.sparsity) * dense), 3)

    def sign_and_size(
        self, parent: int, child: int, others: list[int], pooled: bool = False
    ) -> tuple[Sign | None, float]:
        """As `Edge` defines them, given the other parents, and unless `pooled` the site."""
        model, split = self.model, self.model.widths[parent]
        if not split or not model.widths[child]:
            return None, 0.0
        left = model.residual(model.columns([parent, child]), others, pooled)
        before, cross, after = left[:split, :split], left[:split, split:], left[split:, split:]
        shared = np.linalg.solve(before, cross) @ np.linalg.solve(after, cross.T)
        square = float(np.clip(np.linalg.eigvals(shared).real.max(), 0, 1))
        one, other = model.trends[parent], model.trends[child]
        trend = one @ cross @ other
        trend /= math.sqrt((one @ before @ one) * (other @ after @ other)) or 1
        # The best of many mixes of the columns correlates by this much more than one mix does.
        by_chance = (math.sqrt(len(before)) + math.sqrt(len(after))) ** 2 - 4
        square -= by_chance / max(float(model.pairs[parent, child]), 1)
        square = max(square, float(trend) ** 2)
        straight = trend**2 > _MONOTONE * square
        signed = straight and all(
            v in self.listed or _ordered(self.schema[v]) for v in (parent, child)
        )
        if signed:
            return "+" if trend > 0 else "-", round(abs(float(trend)), 3)
        return None, round(math.sqrt(square), 3)

    def assessed(self, graph: Graph) -> Graph:
        """The graph, with all that the model can say of it."""
        names = [variable.name for variable in self.schema]
        place = {name: number for number, name in enumerate(names)}
        pairs = [(place[edge.source], place[edge.target]) for edge in graph.edges]
        dag, edges = from_arcs(len(names), pairs), []
        for edge, (a, b) in zip(graph.edges, pairs, strict=True):
            edge = _rated(edge, self.link(a, b), self.confidence(a, b), self.rules.fixes(a, b))
            if self.model.pairs[a, b]:
                others = members(dag[b] & ~(1 << a))
                sign, size = self.sign_and_size(a, b, others)
                _, pooled = self.sign_and_size(a, b, others, pooled=True)
                edge = replace(edge, sign=sign, size=size, pooled_size=pooled)
            edges.append(edge)
        hidden = self.posterior.hidden
        causes = [
            HiddenCause(between=(names[a], names[b]), probability=round(hidden[a, b], 3))
            for a, b in self.confounded
        ]
        notices = [*graph.notices, *self.notices]
        doubted = [
            not e.oriented and self.posterior.arcs[p] >= ARROW_CONFIDENCE
            for e, p in zip(edges, pairs, strict=True)
        ]
        if any(doubted) and self.sparsity < ARROW_CONFIDENCE:
            text = (
                "The data do not show that the pairs without an edge are truly independent (the "
                f"probability is {self.sparsity:.0%}). There are too few such pairs to tell, or "
                "causes that were not recorded link them all a little. Directions read from such "
                "data often run backward in time, so the data alone give few arrows here, or none."
            )
            notices.append(note("not-sparse", text))
        return replace(
            graph,
            edges=tuple(edges),
            notices=tuple(notices),
            hidden_causes=tuple(causes),
            sparsity=round(self.sparsity, 3),
            assessed=True,
        )


def _rated(edge: Edge, link: float | None, confidence: float | None, by_knowledge: bool) -> Edge:
    edge = replace(edge, link=link, confidence=confidence, by_knowledge=by_knowledge)
    has_direction = by_knowledge or (confidence or 0) >= ARROW_CONFIDENCE
    return replace(edge, arrow=has_direction and not edge.doubtful)


def _ordered(variable: Variable) -> bool:
    numbers = are_numbers(variable.levels)
    return is_measurement(variable) or numbers or len(variable.levels) == 2


def fit_additive(
    schema: Schema, study: Study, distributions: Mapping[str, Distribution | None] | None = None
) -> Plan[AdditiveFit | Unavailable]:
    """Ask the sites for the moments. If they cannot be had, the reason is returned.

    `distributions` are the agreement's. With them, no quantile is searched for a second time.
    """
    rules = study.rules([variable.name for variable in schema], None)
    terms = yield from agree_terms(schema, study, distributions)
    if not (width := sum(term.width for term in terms)):
        return Unavailable("no variable varies, or a site's policy does not allow their ranks")
    if width > MAX_COLUMNS:
        return Unavailable(
            f"the variables make {width:,} columns, and the limit is {MAX_COLUMNS:,}"
        )

    def fitted(moments: SecondMoments) -> AdditiveFit:
        if study.site_variable:  # The site is a variable like any other then.
            moments = replace(moments, within=moments.total, between=0 * moments.between, sites=1)
        model = AdditiveModel.of(moments)
        Sampler.check(model, rules)
        listed = frozenset(v for v, one in enumerate(schema) if study.spec(one.name).levels)
        if moments.pairwise:  # Entries that do not fit together would pass for exact laws.
            return AdditiveFit(schema, rules, model, (_PAIRWISE,), listed)

        def given(determined: Determined) -> AdditiveFit:
            guarded = replace(model, misfit_factors=determined.misfit_factors)
            notices = tuple(determined.notices(schema))
            return AdditiveFit(schema, rules, guarded, notices, listed, determined)

        fit = given(Determined.of(model, schema, rules))
        if moments.noisy and fit.determined.close:  # The noise keeps a total from fitting exactly.
            fit = min(fit, given(Determined.of(model, schema, rules, CLOSE)), key=lambda f: f.edges)
        if not fit.determined.computed:
            return fit
        # A variable's effects can determine it almost as well as a formula does. To take it for
        # computed then links all of them falsely, which shows in the number of edges.
        strict = given(Determined.of(model, schema, rules, COPY))
        if strict.determined.computed == fit.determined.computed:
            return fit
        return strict if strict.edges + _CLEARLY_FEWER_EDGES <= fit.edges else fit

    try:
        moments = yield from gather_moments(schema, terms, study)
        if close := (fit := fitted(moments)).determined.close:
            fit = fitted((yield from on_the_better_scale(moments, close, schema, study)))
    except Unavailable as reason:
        return reason
    return fit


def assess(
    graph: Graph,
    schema: Schema,
    study: Study,
    distributions: Mapping[str, Distribution | None] | None = None,
) -> Plan[Graph]:
    """Give a confidence to each edge of a graph that was found without the additive model."""
    fit = yield from fit_additive(schema, study, distributions)
    if isinstance(fit, AdditiveFit) and fit.confounded:
        yield from fit.look_for_interactions(study)
    return assessed(graph, fit, schema, study)


def assessed(graph: Graph, fit: AdditiveFit | Unavailable, schema: Schema, study: Study) -> Graph:
    """The graph with a confidence for each edge, or with a notice of why there is none."""
    if isinstance(fit, AdditiveFit):
        return fit.assessed(graph)
    names = [variable.name for variable in schema]
    rules, place = study.rules(names, None), {name: v for v, name in enumerate(names)}
    edges = [
        _rated(e, None, None, rules.fixes(place[e.source], place[e.target])) for e in graph.edges
    ]
    notice = f"The edges have no confidence, because {fit}. Only knowledge makes one an arrow."
    notices = (*graph.notices, note("no-confidence", notice)) if edges else graph.notices
    return replace(graph, edges=tuple(edges), notices=notices, assessed=True)
