"""Draw a site's missing values from a Gaussian model that all sites share.

A patient's columns are the mean of their arm, plus a shift of their site, plus noise with the
covariance of their arm. The site's shift has a normal prior, so a small site borrows from the
others, and so does one that lacks a variable. The shift and the drawn values stay at the site.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt

from fedcd.study.arrays import Floats, Floats2, Ints
from fedcd.study.limits import MAX_VARIABLES
from fedcd.sums.estimation.level_kernel import draw_levels
from fedcd.sums.fields import lower_half, square, triangle
from fedcd.sums.gaussian.holes import RowsWithHoles
from fedcd.sums.regression.logistic import expit
from fedcd.sums.terms import Term, column_starts, design_matrix
from fedcd.sums.wire import Record

_CALIBRATION_ROWS = 4_000
_SHARE_STEPS = 5


class ImputationModel(Record):
    terms: tuple[Term, ...] = Field(max_length=MAX_VARIABLES)
    """The columns of each variable. The variable that gives the arm has none."""
    references: tuple[NonNegativeInt, ...]
    """For each categorical variable, the level that has no dummy."""
    arm: NonNegativeInt | None = None
    arm_levels: tuple[NonNegativeInt, NonNegativeInt] = (0, 1)
    left_missing: tuple[NonNegativeInt, ...] = ()
    """The variables that help to predict the others, but whose own holes stay."""
    seed: int = Field(ge=0, lt=2**63)
    step: NonNegativeInt = 0

    @cached_property
    def starts(self) -> Ints:
        return column_starts(self.terms)

    @property
    def width(self) -> int:
        return int(self.starts[-1])

    @property
    def arms(self) -> int:
        return 1 if self.arm is None else 2

    @property
    def size(self) -> int:
        """The length of `GaussianDraw.packed`."""
        return self.width + self.arms * (self.width + triangle(self.width))


class GaussianDraw(NamedTuple):
    """One draw of the shared parameters. The means and the precisions run over the arms first."""

    shift_variances: Floats
    means: Floats2
    precisions: Floats

    def packed(self) -> Floats:
        return np.concatenate(
            [self.shift_variances, *self.means, *map(lower_half, self.precisions)]
        )

    @classmethod
    def unpacked(cls, numbers: Floats, model: ImputationModel) -> "GaussianDraw":
        width, arms = model.width, model.arms
        variances, means, halves = np.split(numbers, [width, width * (1 + arms)])
        precisions = np.ascontiguousarray(halves.reshape(arms, -1)[:, square(width)])
        return cls(variances, means.reshape(arms, width), precisions)


class Completed(NamedTuple):
    columns: Floats2
    """A line for each patient."""
    arms: Ints
    shift: Floats


class Imputer:
    def __init__(self, model: ImputationModel, values: Floats2) -> None:
        """The patients of `values` should be sorted by their holes."""
        self._model, self._values = model, values
        columns = design_matrix(model.terms, values).T
        self._arms = np.zeros(len(columns), np.int64)
        if model.arm is not None:
            codes = values[model.arm]
            self._arms = np.where(np.isnan(codes), -1, codes == model.arm_levels[1])
        self._by_arm = [RowsWithHoles(columns[self._arms == arm]) for arm in range(model.arms)]
        self._arm_unknown = RowsWithHoles(columns[self._arms < 0])

    def draw(self, shared: GaussianDraw, rng: np.random.Generator) -> Completed:
        shift = self._draw_shift(shared, rng)
        arms, unknown = self._arms.copy(), self._arms < 0
        if unknown.any():
            arms[unknown] = self._draw_arms(shared, shift, rng)
        columns = np.empty((len(arms), self._model.width))
        for arm, known in enumerate(self._by_arm):
            means, precision = shared.means[arm] + shift, shared.precisions[arm]
            places, parts = [np.flatnonzero(self._arms == arm)], [known]
            if unknown.any():
                places.append(np.flatnonzero(unknown & (arms == arm)))
                parts.append(RowsWithHoles(self._arm_unknown.rows[arms[unknown] == arm]))
            deviations = np.vstack([part.drawn(means, precision, rng) for part in parts])
            missing = np.vstack([part.missing for part in parts])
            self._draw_categories(deviations, missing, means, precision, rng)
            columns[np.concatenate(places)] = deviations + means
        return Completed(columns, arms, shift)

    def _draw_shift(self, shared: GaussianDraw, rng: np.random.Generator) -> Floats:
        """From its posterior given the observed values, with the holes integrated out."""
        information, score = np.diag(1 / shared.shift_variances), np.zeros(self._model.width)
        for rows, means, precision in zip(self._by_arm, *shared[1:], strict=True):
            deviations, covariance = rows.expected(means, precision)
            information += len(deviations) * precision - precision @ covariance @ precision
            score += precision @ deviations.sum(axis=0)
        noise = np.linalg.cholesky(information) @ rng.standard_normal(len(score))
        return np.asarray(np.linalg.solve(information, score + noise), float)

    def _draw_arms(self, shared: GaussianDraw, shift: Floats, rng: np.random.Generator) -> Ints:
        """By linear discriminant analysis, with the site's own share of each arm."""
        precision = np.linalg.inv(np.linalg.inv(shared.precisions).mean(axis=0)).astype(float)
        deviations, _ = self._arm_unknown.expected(shared.means.mean(axis=0) + shift, precision)
        evidence = deviations @ precision @ (shared.means[1] - shared.means[0])
        chances, treated = np.full(len(evidence), 0.5), len(self._by_arm[1].rows)
        for _ in range(_SHARE_STEPS):
            share = (treated + chances.sum() + 0.5) / (len(self._arms) + 1)
            chances = expit(evidence + np.log(share / (1 - share)))
        return np.asarray(rng.random(len(chances)) < chances, np.int64)

    def _draw_categories(
        self,
        deviations: Floats2,
        missing: np.typing.NDArray[np.bool_],
        means: Floats,
        precision: Floats2,
        rng: np.random.Generator,
    ) -> None:
        """Replace the Gaussian draws of each variable's dummies by a level, given all the rest."""
        starts = self._model.starts
        for variable, term in enumerate(self._model.terms):
            dummies = slice(starts[variable], starts[variable + 1])
            if not term.levels or not len(rows := np.flatnonzero(missing[:, dummies.start])):
                continue
            slopes = -np.linalg.solve(precision[dummies, dummies], precision[dummies])
            slopes[:, dummies] = 0
            # The reference level comes first. Its linear probability is what the others leave.
            slopes = np.vstack([-slopes.sum(axis=0), slopes])
            shares = np.append(1 - means[dummies].sum(), means[dummies])
            sampled = deviations[:: 1 + len(deviations) // _CALIBRATION_ROWS]
            levels, scratch = np.zeros(len(rows), np.int64), np.zeros((len(shares), 2))
            in_sample, in_holes = (shares + part @ slopes.T for part in (sampled, deviations[rows]))
            draw_levels(in_sample, in_holes, rng.random(len(rows)), scratch, levels)
            deviations[rows, dummies] = np.eye(len(shares))[levels, 1:] - means[dummies]

    def values(self, completed: Completed) -> Floats2:
        """The site's values, with the drawn columns turned back into numbers and levels."""
        model, values = self._model, self._values.copy()
        for variable in np.flatnonzero(np.isnan(values).any(axis=1)).tolist():
            term, holes = model.terms[variable], np.isnan(values[variable])
            drawn = completed.columns[holes, model.starts[variable] : model.starts[variable + 1]]
            if variable in model.left_missing:
                continue
            if variable == model.arm:
                values[variable, holes] = np.array(model.arm_levels)[completed.arms[holes]]
            elif term.basis == "normal scores":
                values[variable, holes] = np.interp(drawn[:, 0], term.scores, term.knots)
            elif term.basis == "standardised":
                values[variable, holes] = term.mean + term.deviation * drawn[:, 0]
            else:
                marks = np.column_stack([1 - drawn.sum(axis=1), drawn])
                levels = np.array([model.references[variable], *term.levels])
                values[variable, holes] = levels[marks.argmax(axis=1)]
        return values
