"""Agree on the columns of the linear mixed model, and ask the sites about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fedcd.discovery.lim.fits import Regression, Steps, flatten
from fedcd.discovery.lim.surrogate import Surrogate
from fedcd.federation.agreement.variables import Agreement
from fedcd.federation.plan import Plan, T, relay
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.study.errors import InputError
from fedcd.study.graph import members
from fedcd.study.knowledge import Rules
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study
from fedcd.study.text import listing
from fedcd.sums.exact_moments import DIGITS, mean_and_deviation
from fedcd.sums.lim.requests import (
    MAX_DESIGN_COLUMNS,
    Derivatives,
    Margins,
    Products,
    Residuals,
    Rows,
    layout_of,
)
from fedcd.sums.regression.linear import MAX_PARAMETERS, Layout
from fedcd.sums.terms import Term
from fedcd.sums.wire import from_fixed, to_fixed

_BORROWING_ROUNDS = 3
_LEAST_EIGENVALUE = 0.01
_CLEAR_DIFFERENCE = 4.0
"""Sites differ if their chi-squared statistic lies this many deviations above its mean."""
_HEAPED_SITES = 0.1
"""A measurement heaps if it does so at sites with this share of its rows."""
_ROUNDING = 1e-15
"""A column that varies by less than this share of its mean is constant."""


@dataclass
class Design:
    agreement: Agreement
    study: Study
    settings: Settings
    terms: tuple[Term, ...]
    references: Mapping[int, int]
    """For each categorical variable, the level that has no dummy."""
    pairs: Ints2
    """The rows that hold each pair of variables."""
    entropies: Mapping[int, float]
    """Of the categorical variables."""
    heaped: int = 0
    """The set of measurements whose values pile up, so that their shape is the recording's."""
    shared: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rounds: int = 1
    least_squares: bool = False
    """Whether a continuous child is fitted by least squares, and scored by its noise's shape."""
    shifted: list[int] = field(default_factory=list)
    """The variables that have their own intercept at each site."""

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.agreement.schema, self.terms)

    def rules(self, max_parents: int | None) -> Rules:
        """The knowledge, which also allows only edges that some rows can speak for."""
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

    def _fields(self, rows: Rows) -> dict[str, Any]:
        return {
            "study": self.study,
            "variables": self.agreement.schema,
            "terms": self.terms,
            "rows": rows,
            "seed": self.settings.seed,
            "shared": self.shared if rows == "filled" else self.shared[:0],
        }

    def _products(self, rows: Rows, of_means: bool) -> Plan[tuple[Ints2, Floats2, Floats2]]:
        """The rows behind each pair of columns, their moments, and those of the sites' means."""
        self.rounds += 1
        sums = (yield Products(**self._fields(rows), of_means=of_means)).sums
        counts, *squares = sums.reshape(2 + of_means, self.layout.starts[-1], -1)
        moments = [from_fixed(square) / np.maximum(counts, 1) for square in squares]
        return counts, moments[0], moments[-1]

    def surrogate(self, rows: Rows, site_effects: bool = False) -> Plan[Surrogate]:
        """The columns' second moments. Where sites must borrow, they are improved as in EM.

        With `site_effects`, the variables that differ by site become `shifted`.
        """
        site_effects &= len(self.agreement.sites) > 1
        counts, moments, of_means = yield from self._products(rows, site_effects)
        if counts.min() < counts.max():
            # Each pair had its own rows, so these need not be the moments of any table.
            values, vectors = np.linalg.eigh(moments)
            moments = (vectors * np.maximum(values, _LEAST_EIGENVALUE)) @ vectors.T
            for _ in range(_BORROWING_ROUNDS):
                self.shared = to_fixed(moments.ravel())
                counts, moments, of_means = yield from self._products(rows, site_effects)
        if site_effects:
            between = of_means - np.outer(moments[0], moments[0])
            self.shifted = self._differing(moments, between, int(counts.max()))
            moments = moments - between * bool(self.shifted)
        return Surrogate(moments, self.layout, int(counts.max()), self.least_squares)

    def _differing(self, moments: Floats2, between: Floats2, rows: int) -> list[int]:
        """The variables whose means differ by site, be it only through their causes."""
        shares = between.diagonal() / np.maximum(moments.diagonal() - moments[0] ** 2, 1e-9)
        found = []
        for variable, own in enumerate(self.layout.own):
            freedom = (len(self.agreement.sites) - 1) * len(own)
            statistic = min(rows, self.pairs[variable, variable]) * shares[own].sum()
            if statistic > freedom + _CLEAR_DIFFERENCE * (2 * freedom) ** 0.5:
                found.append(variable)
        return found

    def _equations(self, queries: list[tuple[Regression, Floats]], rows: Rows) -> dict[str, Any]:
        families, variables, parameters = flatten(queries)
        self.rounds += 1
        return self._fields(rows) | {
            "families": families,
            "members": variables,
            "parameters": to_fixed(parameters),
            "alpha": self.settings.alpha,
            "max_conditioning": self.settings.max_conditioning,
            "least_squares": self.least_squares,
            "shifted": tuple(self.shifted),
        }

    def residuals(self, queries: list[tuple[Regression, Floats]]) -> Residuals:
        return Residuals(**self._equations(queries, "observed"))

    def ask(self, steps: Steps[T], rows: Rows) -> Plan[T]:
        """Carry a search's queries to the sites."""

        def derivatives(queries: list[tuple[Regression, Floats]]) -> Plan[Ints]:
            return (yield Derivatives(**self._equations(queries, rows))).sums

        return relay(steps, derivatives)


def agree_design(
    agreement: Agreement, study: Study, settings: Settings, complete_rows: bool, heaps: bool = False
) -> Plan[Design]:
    schema = agreement.schema
    request = Margins(study=study, variables=schema, complete_rows=complete_rows, heaps=heaps)
    sums = (yield request).sums
    start = len(schema) ** 2
    pairs, terms = sums[:start].reshape(len(schema), -1), []
    references, entropies, heaped = {}, {}, 0
    for place, variable in enumerate(schema):
        count = int(pairs[place, place])
        own = sums[start : start + (DIGITS if variable.continuous else len(variable.levels))]
        start += len(own)
        if variable.continuous:
            if heaps:
                heaped |= bool(sums[start] > _HEAPED_SITES * count) << place
                start += 1
            mean, deviation = mean_and_deviation(own, count)
            varies = deviation > _ROUNDING * abs(mean)
            terms.append(
                Term(basis="standardised", mean=mean, deviation=deviation) if varies else Term()
            )
        else:
            references[place], *others = np.flatnonzero(own).tolist() or [0]
            terms.append(Term(levels=tuple(others)))
            shares = own[own > 0] / count
            entropies[place] = float(-shares @ np.log(shares))
    design = Design(agreement, study, settings, tuple(terms), references, pairs, entropies, heaped)
    if (columns := design.layout.starts[-1]) > MAX_DESIGN_COLUMNS:
        raise InputError(
            f"The variables and their levels make {columns:,} columns, and the limit of "
            f"{settings.strategy} is {MAX_DESIGN_COLUMNS:,}. Exclude variables, or merge levels."
        )
    return design
