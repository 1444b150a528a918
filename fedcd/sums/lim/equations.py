"""What the requests about many equations share: their rows, their weights and their intercepts."""

from functools import cache, cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.limits import MAX_BATCH_CELLS
from fedcd.study.schema import MISSING, Schema, cardinalities
from fedcd.sums.blocks import Members, RowsBehind, smallest_counts
from fedcd.sums.estimation.imputer import GaussianDraw, ImputationModel, Imputer
from fedcd.sums.fields import square, triangle
from fedcd.sums.gaussian.moments import MAX_COLUMNS
from fedcd.sums.regression.kernel import LINEAR, LOGISTIC, MEDIAN
from fedcd.sums.regression.layout import LARGEST_PARAMETER, ROWS, Families
from fedcd.sums.regression.linear import Layout
from fedcd.sums.regression.sums import WeightedRows, family_sums
from fedcd.sums.request import Request
from fedcd.sums.tables.weighting import weight_factor
from fedcd.sums.terms import LARGEST_STANDARD_SCORE, Term, design_matrix, values
from fedcd.sums.view import Key, View
from fedcd.sums.wire import Vector, from_fixed

Rows = Literal["complete", "imputed", "observed"]
"""The rows that miss nothing; all rows, with values drawn for their holes; or for each equation the
rows that hold its variables, with inverse probability weights."""

_OFFSET_PRECISION = 0.25
"""A weak prior on a site's offset, with a deviation of 2 logits or scales of the noise. It keeps
the offset of a small site finite, and makes the shared intercept the average over the sites."""
_BINS = 8
"""As a cause of missingness, a measurement is cut at the site's own quantiles into this many."""
_LARGEST_FACTOR = 20
"""No row counts for more than this, for any one of its variables."""
_RIDGE, _TINY = 1e-3, 1e-7
"""Each variance grows by the first as a share and by the second, so that collinear columns can be
inverted."""


def layout_of(variables: Schema, terms: tuple[Term, ...]) -> Layout:
    return Layout([term.width for term in terms], [v.continuous for v in variables])


class SiteFits(NamedTuple):
    rows: WeightedRows
    derivatives: Ints
    parameters: Floats
    """The request's, with this site's own intercepts in them."""
    basis: RowsBehind
    """With an item for each equation."""


class EquationsRequest(Request):
    """Asks about many equations of the linear mixed model, each at its own parameters."""

    variables: Schema
    terms: tuple[Term, ...]
    rows: Rows
    families: Vector
    members: Vector
    """This and `families` are the `members` and `shapes` of a batch of `Families`."""
    parameters: Vector
    least_squares: bool = False
    """Whether a continuous child has the Gaussian loss, and not Laplace's."""
    shifted: tuple[int, ...] = ()
    """The children that have their own intercept at each site. It stays there."""
    moments: Vector
    """For imputed rows, the lower half of the Gaussian model's mean products, in fixed point."""
    seed: int = Field(ge=0, lt=2**63)
    alpha: float = Field(gt=0, lt=1)
    max_conditioning: int = Field(ge=0)
    """This and `alpha` steer the search for the causes of missingness, for observed rows."""

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.variables, self.terms)

    @cached_property
    def batch(self) -> Families:
        return Families(self.layout, self.families.reshape(-1, 2), self.members)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for variable, term in zip(self.variables, self.terms, strict=True):
            if term.bent or (term.width and term.numeric != variable.continuous):
                raise ValueError("a term does not fit its variable")
            if any(level >= len(variable.levels) for level in term.levels):
                raise ValueError("unknown level")
        width = int(self.layout.starts[-1])
        if width > MAX_COLUMNS + 1:
            raise ValueError("too many columns")
        if len(self.moments) != triangle(width) * (self.rows == "imputed"):
            raise ValueError("wrong number of moments")
        self.batch.check()
        if self.batch.sizes.sum() != len(self.parameters):
            raise ValueError("wrong number of parameters")
        if np.abs(from_fixed(self.parameters)).max() > LARGEST_PARAMETER:
            raise ValueError("a parameter is too large")
        if self.sums_size() > MAX_BATCH_CELLS:
            raise ValueError("batch too large")
        return self

    def fit_at_site(self, view: View) -> SiteFits:
        batch, columns = self.batch, self._columns(view)
        continuous = LINEAR if self.least_squares else MEDIAN
        models = np.where(self.layout.continuous, continuous, LOGISTIC)
        rows = WeightedRows(columns, models, *self._weights(view, columns), rescale=True)
        shifted = np.isin(batch.children, self.shifted)
        precisions = np.where(shifted, _OFFSET_PRECISION, 0.0) if shifted.any() else None
        sums, parameters = family_sums(rows, batch, from_fixed(self.parameters), precisions)
        parents, filters = batch.shapes.T
        basis = RowsBehind(
            rows=sums[np.cumsum(batch.lengths) - batch.lengths + ROWS],
            variables=parents + 1,
            filters=filters,
            smallest=partial(self._smallest_cells, columns),
            members=cache(self._members),
            parameters=batch.sizes,
        )
        return SiteFits(rows, sums, parameters, basis)

    def _columns(self, view: View) -> Floats2:
        """The constant and the terms' columns on the chosen rows, with NaN in any holes."""
        numbers = values(view, self.variables)
        if self.rows == "complete":
            numbers = numbers[:, ~np.isnan(numbers).any(axis=0)]
        columns = design_matrix(self.terms, numbers)
        if self.rows == "imputed" and np.isnan(columns).any():
            # In a fixed order of rows, the draws do not depend on the order in the file.
            order = np.lexsort((*numbers, *np.isnan(numbers)))
            columns = self._imputed(numbers[:, order], view.rng("impute", self.seed))
        return np.ascontiguousarray(np.vstack((np.ones(numbers.shape[1]), columns)))

    def _imputed(self, numbers: Floats2, rng: np.random.Generator) -> Floats2:
        """The terms' columns, with a draw from the Gaussian model of all sites in each hole."""
        model = ImputationModel(terms=self.terms, references=(), seed=self.seed)
        moments = from_fixed(self.moments)[square(model.width + 1)]
        means = moments[0, 1:]
        covariance = moments[1:, 1:] - np.outer(means, means)
        precision = np.linalg.inv(covariance + np.diag(_RIDGE * covariance.diagonal() + _TINY))
        # The covariance includes the differences between sites, so no site is shifted further.
        shared = GaussianDraw(np.full(model.width, _TINY), means[None], np.array([precision]))
        drawn = Imputer(model, numbers).draw(shared, rng).columns
        return np.clip(drawn.T, -LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)

    def _weights(self, view: View, columns: Floats2) -> tuple[Ints, Floats2]:
        """The variables with holes, and each one's factor in a row's weight: 0 in a hole."""
        layout = self.layout
        incomplete = [v for v, at in enumerate(layout.columns) if np.isnan(columns[at[:1]]).any()]
        if not incomplete:
            return np.zeros(0, np.int64), columns[:0]
        tests = self.alpha, self.max_conditioning
        key: Key = [*self.variables, *self.terms, *tests]
        (factors,) = view.recall("weights", key, lambda: [self._factors(view, incomplete)])
        return np.array(incomplete, np.int64), factors

    def _factors(self, view: View, incomplete: list[int]) -> Floats2:
        """The hill climb's inverse probability weights, with each measurement cut into bins."""
        # Imported here, so that only the round that learns the weights pays for SciPy.
        from fedcd.sums.tables.missingness import learn_causes

        codes, levels = view.codes(self.variables).copy(), cardinalities(self.variables)
        for place, numbers in enumerate(values(view, self.variables)):
            if self.variables[place].continuous and (observed := ~np.isnan(numbers)).any():
                cuts = np.quantile(numbers[observed], np.arange(1, _BINS) / _BINS, method="lower")
                codes[place, observed] = np.searchsorted(cuts, numbers[observed])
                levels[place] = _BINS
        causes = learn_causes(codes, levels, self.alpha, self.max_conditioning)
        factors = np.array([weight_factor(codes, v, causes.get(v, ())) for v in incomplete])
        return np.asarray(np.minimum(factors, _LARGEST_FACTOR) * (codes[incomplete] != MISSING))

    def _members(self) -> Members:
        """The variables that a site's rows must hold to count in each equation."""
        if self.rows == "observed":
            return Members.of(self.variables, [family + also for family, also in self.batch])
        needed = range(len(self.variables) if self.rows == "complete" else 0)
        return Members.of(self.variables, [needed] * len(self.batch.shapes))

    def _smallest_cells(self, columns: Floats2) -> Ints:
        """For each equation, the fewest rows that share the levels of its categorical variables."""
        layout, smallest = self.layout, []
        for family, also in self.batch:
            kept = ~np.isnan(columns[layout.inputs(family + also)]).any(axis=0)
            dummies = columns[layout.inputs(v for v in family if not layout.continuous[v])]
            _, counts = np.unique(dummies[:, kept], axis=1, return_counts=True)
            smallest.append(smallest_counts(counts))
        return np.concatenate(smallest)
