"""Agree on the columns of the linear mixed model, and ask the sites about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from fedcd.discovery.additive.moments import SecondMoments, gather_moments
from fedcd.discovery.lim.fits import Queries, Steps, flatten
from fedcd.discovery.lim.surrogate import Surrogate
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Answers, Plan, T, relay
from fedcd.study.arrays import Floats2
from fedcd.study.errors import InputError
from fedcd.study.graph import as_set, members
from fedcd.study.knowledge import Rules
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing
from fedcd.sums.fields import lower_half
from fedcd.sums.gaussian.moments import MAX_COLUMNS, RequiredMoments
from fedcd.sums.lim.derivatives import Derivatives
from fedcd.sums.lim.equations import EquationsRequest, Rows, layout_of
from fedcd.sums.lim.heaping import HeapingSummary
from fedcd.sums.lim.residuals import Residuals
from fedcd.sums.regression.linear import MAX_PARAMETERS, Layout
from fedcd.sums.request import Request
from fedcd.sums.terms import Term, column_owners
from fedcd.sums.wire import to_fixed

_EM_STEPS = 3
"""The moments only guide the search, so rounds are better spent on the equations."""
_DECIMALS = 8
"""The moments are rounded, so that the division of rows among sites does not steer the search."""
_CLEAR_DIFFERENCE = 4.0
"""Sites differ if their chi-squared statistic lies this many deviations above its mean."""
_HEAPED_SITES = 0.1
"""A measurement heaps if it does so at sites with this share of its rows."""
_ROUNDING = 1e-15
"""A column that varies by less than this share of its mean is constant."""

R = TypeVar("R", bound=EquationsRequest)


@dataclass
class Design:
    """The agreed columns of a run, with what the sites have told of them so far."""

    agreement: Agreement
    study: Study
    settings: Settings
    moments: SecondMoments
    references: Mapping[int, int]
    """For each categorical variable, the level that has no dummy."""
    entropies: Mapping[int, float]
    """The entropy of each categorical variable."""
    heaped: int
    """The set of measurements that heap. The shape of their noise comes from the recording."""
    rounds: int
    """The number of rounds used so far."""
    least_squares: bool = False
    """Whether a continuous child is fitted by least squares, and scored by its noise's shape."""
    shifted: list[int] = field(default_factory=list)
    """The variables that have their own intercept at each site."""

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.moments.terms

    @property
    def pairs(self) -> Floats2:
        return self.moments.pairs

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.agreement.schema, self.terms)

    def rules(self, max_parents: int | None) -> Rules:
        """The study's rules, less the edges of constants and of pairs that no row holds."""
        names, varied = self.agreement.names, np.array(self.layout.widths) > 0
        rules = self.study.rules(names, max_parents)
        for child, parents in enumerate(map(members, rules.required)):
            if (size := self.layout.parameters(child, parents)) > MAX_PARAMETERS:
                raise InputError(
                    f"The required parents of {names[child]!r} "
                    f"({listing(names[v] for v in parents)}) give its equation {size:,} "
                    f"parameters, and the limit is {MAX_PARAMETERS}. Require fewer edges, or merge "
                    "levels."
                )
        allowed = rules.allowed & np.outer(varied, varied) & (self.pairs > 0)
        return replace(rules, allowed=allowed)

    def _mean_products(self, covariance: Floats2) -> Floats2:
        """The mean product of each pair of columns, with the constant as the first."""
        means = np.append(1, self.moments.means)
        return np.asarray((np.pad(covariance, (1, 0)) + np.outer(means, means)).round(_DECIMALS))

    def surrogate(self) -> Surrogate:
        covariance = self.moments.within if self.shifted else self.moments.total
        rows = round(self.moments.rows)
        return Surrogate(self._mean_products(covariance), self.layout, rows, self.least_squares)

    def differing_by_site(self) -> list[int]:
        """The variables whose means differ by site, be it only through their causes."""
        moments, widths = self.moments, np.array(self.layout.widths)
        shares = moments.between.diagonal() / np.maximum(moments.total.diagonal(), 1e-9)
        by_variable = np.bincount(column_owners(self.terms), shares, len(widths))
        chi_squared = self.pairs.diagonal() * by_variable
        freedom = (len(self.agreement.sites) - 1) * widths
        clear = chi_squared > freedom + _CLEAR_DIFFERENCE * np.sqrt(2 * freedom)
        return list(np.flatnonzero(clear & (freedom > 0)).tolist())

    def _request(self, kind: type[R], queries: Queries, rows: Rows) -> R:
        families, variables, parameters = flatten(queries)
        moments = lower_half(self._mean_products(self.moments.total))
        self.rounds += 1
        return kind(
            study=self.study,
            variables=self.agreement.schema,
            terms=self.terms,
            rows=rows,
            families=families,
            members=variables,
            parameters=to_fixed(parameters),
            least_squares=self.least_squares,
            shifted=tuple(self.shifted),
            moments=to_fixed(moments if rows == "imputed" else moments[:0]),
            seed=self.settings.seed,
            alpha=self.settings.alpha,
            max_conditioning=self.settings.max_conditioning,
        )

    def residuals(self, queries: Queries) -> Residuals:
        return self._request(Residuals, queries, "observed")

    def ask(self, steps: Steps[T], rows: Rows) -> Plan[T]:
        """Carry a search's queries to the sites."""

        def derivatives(queries: Queries) -> Plan[Answers]:
            return (yield self._request(Derivatives, queries, rows))

        return relay(steps, derivatives)


def agree_design(
    agreement: Agreement, study: Study, settings: Settings, complete_rows: bool
) -> Plan[Design]:
    """One round for the columns, one for their moments, and a few more of EM if there are holes."""
    schema = agreement.schema
    request = HeapingSummary(study=study, variables=schema, complete_rows=complete_rows)
    answers = yield request
    terms, references, entropies = [], {}, {}
    for place, summary in enumerate(request.read(answers.fields)):
        if summary.variation:
            mean, deviation, *_ = summary.variation
            varies = deviation > _ROUNDING * abs(mean)
            terms.append(
                Term(basis="standardised", mean=mean, deviation=deviation) if varies else Term()
            )
        else:
            references[place], *others = np.flatnonzero(summary.level_counts).tolist() or [0]
            terms.append(Term(levels=tuple(others)))
            shares = summary.level_counts[summary.level_counts > 0] / summary.observed
            entropies[place] = float(-shares @ np.log(shares))
    if (width := sum(term.width for term in terms)) > MAX_COLUMNS:
        raise InputError(
            f"The variables and their levels make {width:,} columns, and the limit of "
            f"{settings.strategy} is {MAX_COLUMNS:,}. Exclude variables, or merge levels."
        )
    observed, rounds = answers["observed"], 1

    def counted(request: Request) -> Plan[Answers]:
        nonlocal rounds
        rounds += 1
        return (yield request)

    if width:
        plan = gather_moments(
            schema, tuple(terms), study, _EM_STEPS, RequiredMoments, complete_rows
        )
        moments = yield from relay(plan, counted)
    else:
        nothing, pairs = np.zeros((0, 0)), np.diag(observed).astype(float)
        moments = SecondMoments(tuple(terms), np.zeros(0), nothing, nothing, pairs, pairs.max(), 1)
    heaped = as_set(np.flatnonzero(answers["heaped"] > _HEAPED_SITES * observed).tolist())
    return Design(agreement, study, settings, moments, references, entropies, heaped, rounds)
