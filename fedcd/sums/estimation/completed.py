"""What the requests about imputed rows have in common, and the step that fits the imputation."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.schema import MISSING, Schema
from fedcd.sums.blocks import Block, Members, RegressionSums, RowsBehind, smallest_counts
from fedcd.sums.estimation.imputer import Completed, GaussianDraw, ImputationModel, Imputer
from fedcd.sums.fields import Fields, SumField, integers, lower_half, reals, square, triangle
from fedcd.sums.request import Request
from fedcd.sums.terms import values
from fedcd.sums.view import View
from fedcd.sums.wire import Vector, from_fixed, to_fixed

MOST_IMPUTATIONS = 100
MOST_IMPUTED_COLUMNS = 600


def as_bits(numbers: Floats | Sequence[Floats]) -> Ints:
    """Floats as they travel to a site, without rounding."""
    return np.ascontiguousarray(numbers, np.float64).ravel().view(np.int64)


def symmetric_each(count: int, side: int) -> SumField:
    """Several symmetric matrices, of which the site sends the lower halves."""
    return SumField(
        count * triangle(side), lambda sums: from_fixed(sums).reshape(count, -1)[:, square(side)]
    )


class OnImputedRows(Request):
    """A request about several data sets, each of them a site's rows with other draws in the holes.

    The draws follow from the request and the rows alone, whatever the order of the rows.
    """

    variables: Schema
    imputation: ImputationModel | None = None
    """Without one, there is a single data set."""
    draws: Vector
    """A packed `GaussianDraw` for each data set."""
    complete_in: tuple[NonNegativeInt, ...] = ()
    """If any, only the rows that hold all these variables count."""

    @model_validator(mode="after")
    def _check_imputation(self) -> Self:
        if self.sample.kind != "all" or not np.isfinite(self.draws.view(np.float64)).all():
            raise ValueError("the rows are a sample, or a parameter is not finite")
        if model := self.imputation:
            if {len(model.terms), len(model.references)} != {len(self.variables)}:
                raise ValueError("the imputation does not fit the variables")
            if not 0 < model.width <= MOST_IMPUTED_COLUMNS or len(self.draws) % model.size:
                raise ValueError("wrong number of columns or of parameters")
        if not 0 < self.datasets <= MOST_IMPUTATIONS:
            raise ValueError("wrong number of data sets")
        return self

    @property
    def optional(self) -> bool:  # type: ignore[override]
        """A run can do without the analysis of the complete cases."""
        return bool(self.complete_in)

    @cached_property
    def datasets(self) -> int:
        return len(self.draws) // self.imputation.size if self.imputation else 1

    def observed(self, view: View) -> Floats2:
        """The site's values, sorted by their holes and then by the values themselves."""

        def sort() -> Floats2:
            unsorted = values(view, self.variables)
            patterns = np.packbits(np.isnan(unsorted), axis=0)
            return np.ascontiguousarray(unsorted[:, np.lexsort([*unsorted, *patterns])])

        return view.data.keep("sorted values", (view.sample, self.variables), sort)

    def completions(self, view: View) -> Iterator[tuple[Imputer, Completed]]:
        model = self.imputation
        assert model
        key = view.sample, self.variables, model.model_copy(update={"step": 0}).model_dump()
        imputer = view.data.keep(
            "gaussian imputer", key, lambda: Imputer(model, self.observed(view))
        )
        for chain, packed in enumerate(self.draws.view(np.float64).reshape(self.datasets, -1)):
            rng = view.rng("imputation", model.seed, model.step, chain)
            yield imputer, imputer.draw(GaussianDraw.unpacked(packed, model), rng)

    def each_dataset(self, view: View) -> Iterator[Floats2]:
        observed = self.observed(view)
        if self.imputation is None:
            yield observed[:, ~np.isnan(observed[list(self.complete_in)]).any(axis=0)]
            return
        holes = np.isnan(observed)

        def draw() -> list[Floats]:
            return [imputer.values(drawn)[holes] for imputer, drawn in self.completions(view)]

        key = view.sample, self.variables, self.imputation.model_dump(), self.draws.tobytes()
        for drawn in view.data.keep("imputed values", key, draw):
            completed = observed.copy()
            completed[holes] = drawn
            yield completed

    def basis(
        self, view: View, parameters: int, shown: Sequence[float] | Floats = ()
    ) -> RowsBehind:
        """What a regression's sums rest on. They let `shown` counts of patients be worked out."""
        observed = self.observed(view)
        kept = ~np.isnan(observed[list(self.complete_in)]).any(axis=0)

        def smallest() -> Ints:
            """The sums show each level's count in each arm, and beside others the holes."""
            first = observed[0, kept] * (not self.variables[0].continuous)
            counts = [np.asarray(shown, float).ravel(), np.array([kept.sum(), (~kept).sum()])]
            for variable, codes in zip(self.variables, observed[:, kept], strict=True):
                if not variable.continuous:
                    cells = codes + MISSING * first
                    counts.append(np.unique(cells[~np.isnan(cells)], return_counts=True)[1] * 1.0)
            return smallest_counts(np.concatenate(counts))

        members = partial(Members.of, self.variables, [self.complete_in])
        rows = np.array([np.count_nonzero(kept)])
        return RowsBehind(rows, len(self.variables), 0, smallest, members, parameters)


def regression_sums(basis: RowsBehind, numbers: Floats | Sequence[Floats]) -> RegressionSums:
    """A block that is a single item, which a site sends whole or not at all."""
    fixed = to_fixed(np.ravel(numbers))
    return RegressionSums(basis, fixed, len(fixed))


class ImputedMoments(OnImputedRows):
    """A step of data augmentation: the sums from which each chain's next draw is made."""

    imputation: ImputationModel

    def fields(self) -> Fields:
        model = self.imputation
        return {
            "sites": integers(),
            # By chain and arm: of a constant and the columns, less the site's shift.
            "products": symmetric_each(self.datasets * model.arms, 1 + model.width),
            "squared_shifts": reals(self.datasets, model.width),
        }

    def compute(self, view: View) -> Mapping[str, Block]:
        products, shifts = [], []
        for _, (columns, arms, shift) in self.completions(view):
            for arm in range(self.imputation.arms):
                rows = columns[arms == arm] - shift
                totals = rows.sum(axis=0)[None]
                matrix = np.block([[np.array([[len(rows)]]), totals], [totals.T, rows.T @ rows]])
                products.append(lower_half(matrix))
            shifts.append(shift**2)
        basis = self.basis(view, self.imputation.width)
        return {
            "sites": RegressionSums(basis, np.sign(basis.rows)),
            "products": regression_sums(basis, products),
            "squared_shifts": regression_sums(basis, shifts),
        }

    def summary(self) -> str:
        return f"sites draw their missing values {self.datasets} times, and sum the products"
