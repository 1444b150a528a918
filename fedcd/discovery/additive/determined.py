"""Variables that others almost determine: a total and its items, BMI and weight, or a copy.

Little of such a variable is left once its causes are known, and much of that little is the model's
own misfit. Any variable that shares the misfit would pass for a further cause, with certainty.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fedcd.discovery.additive.model import AdditiveModel
from fedcd.discovery.additive.scores import MOST_COLUMNS, MOST_PARENTS
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.graph import as_set, leads_to, members
from fedcd.study.knowledge import Rules
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Schema
from fedcd.study.text import listing
from fedcd.sums.terms import is_measurement

CLOSE, COMPUTED, COPY = 0.1, 0.02, 0.002
"""The share of a variable's variance within sites that the others leave unexplained, below which
a measurement follows them closely, any variable is computed from them, and it is a copy of one."""
MISFIT, MOST_MISFIT = 0.01, 0.3
"""The model is taken to miss the first share of what it explains of a variable. That is never
taken to be more than the second share of what is left."""
_NEARLY_AS_WELL = 0.01
"""A variable's determinants leave at most this much more of it than all variables do."""
_MOST_DETERMINANT_COLUMNS = 60


@dataclass(frozen=True)
class Determined:
    computed: dict[int, set[int]] = field(default_factory=dict)
    """Each variable that the search takes to be computed from others, and those others."""
    copies: set[int] = field(default_factory=set)
    """Those of them that say the same as the one that they come from."""
    close: dict[int, set[int]] = field(default_factory=dict)
    """Each of the remaining measurements that follows others closely, and those others."""
    misfit_factors: Floats2 | float = 0.0
    """As `AdditiveModel` has them."""

    @classmethod
    def of(
        cls, model: AdditiveModel, schema: Schema, rules: Rules, limit: float = COMPUTED
    ) -> Self:
        """A variable is taken to be computed if the others leave less than `limit` of it."""
        computed: dict[int, set[int]] = {}
        whole, copies, required = model, set(), list(rules.required)
        while True:
            shares = _unexplained_shares(model)
            if not (chosen := _next_computed(model, shares, limit, rules, required)):
                break
            variable, sources = chosen
            computed[variable] = sources
            required[variable] |= as_set(sources)
            if len(sources) == 1 and _say_the_same(model, variable, *sources):
                copies.add(variable)
            model = _unrelated(model, variable)
        close = {
            variable: _determinants(model, variable, share)
            for variable, share in enumerate(shares)
            if share < CLOSE and is_measurement(schema[variable])
        }
        groups = [sorted({v, *sources}) for v, sources in computed.items() if v not in copies]
        return cls(computed, copies, close, _misfit_factors(whole, shares, list(close), groups))

    def original(self, variable: int) -> int:
        """The variable that stands for this one in the search."""
        return self.original(*self.computed[variable]) if variable in self.copies else variable

    def restricted(self, rules: Rules, model: AdditiveModel) -> Rules:
        """The rules of the search: a computed variable has no cause but its sources, recorded or
        hidden, and a copy has no effect."""
        allowed, required = rules.allowed.copy(), list(rules.required)
        for variable, sources in self.computed.items():
            allowed[:, variable] = False
            allowed[variable, range(len(allowed)) if variable in self.copies else list(sources)] = 0
            for source in sorted(sources):  # Of a long list, as many as the sampler can take.
                family = members(required[variable] | as_set([source, variable]))
                if len(family) <= MOST_PARENTS + 1 and model.widths[family].sum() <= MOST_COLUMNS:
                    required[variable] |= 1 << source
        uncaused = rules.uncaused | as_set(self.computed)
        return replace(rules, allowed=allowed, required=tuple(required), uncaused=uncaused)

    def notices(self, schema: Schema) -> Iterator[Notice]:
        for variable, sources in self.computed.items():
            name, names = schema[variable].name, [schema[v].name for v in sorted(sources)]
            if variable in self.copies:
                text = (
                    f"{name!r} says the same as {names[0]!r}, which stands for both in their links "
                    "to other variables. You can exclude one in the study file."
                )
            else:
                text = (
                    f"{name!r} follows almost exactly from {listing(names)}, so it was given no "
                    "other cause, and the data direct none of its links. If another of these is "
                    "the computed one, exclude that or put it in a later tier."
                )
            yield note("computed-variable", text, name, *names)
        for group in merged({variable, *others} for variable, others in self.close.items()):
            names = [schema[variable].name for variable in sorted(group)]
            text = (
                f"These variables almost determine each other: {listing(names, len(names))}. Only "
                "strong links among them are shown, as a small misfit of the model can fake weak "
                "ones."
            )
            yield note("determined-variables", text, *names)


def _misfit_factors(
    model: AdditiveModel, shares: Floats, close: list[int], groups: list[list[int]]
) -> Floats2:
    """Two variables share their misfit as far as they correlate, and so do their residuals."""
    misfit = np.minimum(MISFIT * (1 - shares) / shares, MOST_MISFIT)
    faked = np.zeros_like(model.pairs)  # The squared correlation that misfit alone can give.
    faked[close] = np.outer(misfit[close], misfit) * model.squared_correlations[close]
    for group in groups:  # Given the others, all that is left of any member is misfit.
        outside = MOST_MISFIT * misfit * model.squared_correlations[group].max(axis=0)
        outside[group] = 0
        faked[group] = np.maximum(faked[group], outside)
    np.fill_diagonal(faked, 0)
    return np.asarray(model.rows / 2 * np.maximum(faked, faked.T) / model.link_penalty)


def _unexplained_shares(model: AdditiveModel) -> Floats:
    """Of each variable's first column, given all other variables. It is 1 where rows are few."""
    within, shares = model.within, np.ones(len(model.widths))
    precision = np.linalg.inv(within + 1e-6 * np.eye(len(within)))
    for variable, rows in enumerate(model.pairs.diagonal()):
        block = slice(*model.starts[variable : variable + 2])
        # So many columns fit this share of any variable by chance.
        by_chance = (len(within) + model.sites) / max(rows, 1)
        if model.widths[variable] and by_chance < 0.5 and within[block, block][0, 0] > COMPUTED:
            left = np.linalg.inv(precision[block, block])[0, 0] / within[block, block][0, 0]
            shares[variable] = np.clip(left / (1 - by_chance), 1e-9, 1)
    return shares


def _next_computed(
    model: AdditiveModel, shares: Floats, limit: float, rules: Rules, required: list[int]
) -> tuple[int, set[int]] | None:
    """The best determined variable that knowledge lets follow from its determinants.

    Without it the others are the least dependent, as the items of a total are. Of two copies, the
    one that fewer rows hold is taken.
    """
    candidates = np.flatnonzero(shares < limit).tolist()
    sources = {
        variable: _determinants(model, variable, shares[variable]) for variable in candidates
    }

    def rank(variable: int) -> tuple[float, float, int]:
        rows = model.pairs[variable, variable] if len(sources[variable]) == 1 else 0
        return rows, float(f"{shares[variable]:.2g}"), -variable

    for variable in sorted(candidates, key=rank):
        parents = sorted(sources[variable])
        cyclic = leads_to(required, variable, as_set(parents))
        if parents and rules.allowed[parents, variable].all() and not cyclic:
            return variable, sources[variable]
    return None


def _unrelated(model: AdditiveModel, variable: int) -> AdditiveModel:
    within, columns = model.within.copy(), model.columns([variable])
    within[columns] = within[:, columns] = 0
    within[columns, columns] = 1
    return replace(model, within=within)


def _share_left(model: AdditiveModel, columns: list[int], given: set[int]) -> float:
    variances = np.maximum(model.within[columns, columns], 1e-9)
    return float(np.max(model.residual(columns, sorted(given)).diagonal() / variances))


def _say_the_same(model: AdditiveModel, one: int, other: int) -> bool:
    def gives(source: int, target: int) -> bool:
        # A measurement's bends differ a little with its unit, as its quantiles do.
        straight = np.abs(model.trends[target]) > 1e-6
        columns = np.array(model.columns([target]))[straight].tolist()
        return _share_left(model, columns, {source}) < COPY

    return gives(one, other) and gives(other, one)


def _determinants(model: AdditiveModel, variable: int, share: float) -> set[int]:
    """Few variables that leave nearly as little as `share`, by forward and backward selection."""
    first, owners = model.starts[variable], np.repeat(np.arange(len(model.widths)), model.widths)
    enough = min(share + _NEARLY_AS_WELL, 2 * share + COPY)
    factor, chosen = np.zeros((0, len(owners))), set()  # Cholesky's, of the chosen columns.
    for _ in range(_MOST_DETERMINANT_COLUMNS):
        variances = np.maximum(model.within.diagonal() - (factor**2).sum(axis=0), 1e-6)
        if variances[first] <= enough * model.within[first, first]:
            break
        gains = (model.within[first] - factor[:, first] @ factor) ** 2 / variances
        best = int(np.argmax(np.where(owners == variable, -1, np.round(gains, 9))))
        row = (model.within[best] - factor[:, best] @ factor) / np.sqrt(variances[best])
        factor = np.vstack((factor, row))
        chosen.add(int(owners[best]))
    enough = max(enough, _share_left(model, [first], chosen) + COPY)
    for other in sorted(chosen):
        if _share_left(model, [first], chosen - {other}) <= enough:
            chosen.remove(other)
    return chosen


def merged(groups: Iterable[set[int]]) -> list[set[int]]:
    """The unions of the groups that overlap."""
    unions: list[set[int]] = []
    for group in groups:
        joined = group.union(*(other for other in unions if other & group))
        unions = [*(other for other in unions if not other & group), joined]
    return sorted(unions, key=min)
