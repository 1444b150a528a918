"""The two rounds in which the sites are compared with each other.

First each site adds coarse figures to masked sums. Then it holds its own figures against those
sums, and speaks in clear only where it stands apart. The figures are rounded before either use, so
no choice of sums can draw a finer one out of a site.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from fedcd.data.faults import is_flag, untimed_level, would_sway_a_mean
from fedcd.study.arrays import Floats, Floats2, Ints, Ints2
from fedcd.study.notices import Notice
from fedcd.study.schema import Schema
from fedcd.study.text import are_numbers
from fedcd.sums.blocks import Block, DeclinedItems, Members, Notices, RowsBehind, Statistics
from fedcd.sums.fields import Fields, integers
from fedcd.sums.request import Answer, Request
from fedcd.sums.terms import is_measurement, values_of
from fedcd.sums.view import View
from fedcd.sums.wire import Vector

SIZE_STEP, SIZES = 0.1, 400
"""A median is known by its logarithm, in so many steps of this length, with 1 in the middle."""
SPREAD_STEP = 0.005
_SHARE_STEPS = 20
_CORRELATION_STEPS = 50
_LEAST_VALUES, _LEAST_DIFFERENT_VALUES, _LEAST_PAIRS = 10, 5, 30
_MOST_ROWS, _MOST_PARTNERS = 20_000, 100
_RANGE_OF_QUARTILES = 0.526
"""In a normal distribution, as a share of the range from the first decile to the last."""

_CHANCE_OF_NO_ROW = 1e-4
_EXPECTED_OUTCOMES = 30
"""Case mix can make an outcome several times rarer at one site, but not remove so many."""
_CLEAR_LINK = 4.0
"""In standard errors."""
_MIRRORED_SHARE = 0.25


class Findings(Answer):
    findings: tuple[Notice, ...] = ()
    """Each has a code and a variable. The coordinator words them."""


def _finding(code: str, variable: str, *levels: str) -> Notice:
    return Notice(code=code, severity="note", text="", variables=(variable,), values=(levels,))


class _Comparison(Request):
    answer_type = Findings
    optional = True

    variables: Schema
    outcome: NonNegativeInt | None = None
    time: NonNegativeInt | None = None
    """Places among `variables`."""
    linear: bool = False
    """Whether the continuous variables enter a model by their values, and not by their ranks."""

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        if max(self.outcome or 0, self.time or 0) >= len(self.variables):
            raise ValueError("an unknown variable")
        return self

    @property
    def measured(self) -> list[int]:
        return [v for v, variable in enumerate(self.variables) if is_measurement(variable)]

    @property
    def coded(self) -> list[int]:
        return [
            v
            for v, variable in enumerate(self.variables)
            if variable.levels and variable.cuts is None
        ]

    @property
    def binary(self) -> list[int]:
        return [v for v in self.coded if len(self.variables[v].levels) == 2]

    @property
    def partners(self) -> list[int]:
        """The variables whose values have an order, so that a correlation has a meaning."""
        numbered = [v for v in self.coded if are_numbers(self.variables[v].levels)]
        return sorted({*self.measured, *self.binary, *numbered})[:_MOST_PARTNERS]

    @property
    def level_starts(self) -> Ints:
        return np.cumsum([0, *(len(self.variables[v].levels) for v in self.coded)])

    def summary(self) -> str:
        return "sites compare their units and codes"


class _Figures:
    """One site's rounded figures. One that would rest on few rows is zero."""

    def __init__(self, request: _Comparison, view: View) -> None:
        self._least = max(view.data.policy.min_rows, view.data.policy.min_count)
        self.observed = np.zeros(len(request.variables), np.int64)
        self.sizes: dict[int, tuple[int, int]] = {}
        """A measurement's median and spread, in steps."""
        self.counts: dict[int, Ints] = {}
        ranks, binary, partners = {}, request.binary, request.partners
        for v, variable in enumerate(request.variables):
            values = values_of(view, request.variables, v)
            known = values[~np.isnan(values)]
            self.observed[v] = len(known)
            if is_measurement(variable):
                self._measure(v, np.abs(known[known != 0]))
            elif len(known) >= max(_LEAST_VALUES, self._least):
                self.counts[v] = np.bincount(known.astype(int), minlength=len(variable.levels))
            if binary and (len(variable.levels) == 2 or v in partners):
                ranks[v] = _centred_ranks(values[:: len(values) // _MOST_ROWS + 1])
        self.links = np.zeros((2, len(binary), len(partners)), np.int64)
        """For each binary variable and partner: the rows, and the rank correlation in steps."""
        if binary:
            self._correlate(*(np.array([ranks[v] for v in side]) for side in (binary, partners)))
            self.links *= np.not_equal.outer(binary, partners)

    def _measure(self, v: int, sizes: Floats) -> None:
        # Each decile needs some rows beyond it, or else it would be one patient's value.
        enough = len(sizes) >= max(_LEAST_VALUES, 3 * self._least)
        if enough and len(np.unique(sizes)) >= _LEAST_DIFFERENT_VALUES:
            low, median, high = np.log(np.quantile(sizes, (0.1, 0.5, 0.9)))
            size = np.clip(round(median / SIZE_STEP) + SIZES // 2, 0, SIZES - 1)
            self.sizes[v] = int(size), 1 + round((high - low) * _RANGE_OF_QUARTILES / SPREAD_STEP)

    def _correlate(self, left: Floats2, right: Floats2) -> None:
        has_left, has_right = (1.0 - np.isnan(side) for side in (left, right))
        left, right = np.nan_to_num(left), np.nan_to_num(right)
        rows = has_left @ has_right.T
        sum_left, sum_right = left @ has_right.T, has_left @ right.T
        covariance = rows * (left @ right.T) - sum_left * sum_right
        variances = (rows * (left**2 @ has_right.T) - sum_left**2) * (
            rows * (has_left @ right.T**2) - sum_right**2
        )
        usable = (rows >= max(_LEAST_PAIRS, self._least)) & (variances > 1e-3)
        correlation = covariance / np.sqrt(np.where(usable, variances, 1))
        self.links[:] = np.rint([rows // 10 * 10, correlation * _CORRELATION_STEPS]) * usable

    def shares(self, v: int) -> Ints:
        counts = self.counts[v]
        return np.asarray(np.rint(_SHARE_STEPS * counts / counts.sum()), np.int64)


def _centred_ranks(values: Floats) -> Floats:
    known = np.sort(values[~np.isnan(values)])
    ranks = np.searchsorted(known, values) + np.searchsorted(known, values, "right") - len(known)
    return np.where(np.isnan(values), np.nan, ranks / max(len(known), 1))


def _figures(request: _Comparison, view: View) -> _Figures:
    return view.data.keep("comparison", request.variables, partial(_Figures, request, view))


class PoolFigures(_Comparison):
    """The first round. Its findings are those that a site's own rows show."""

    def fields(self) -> Fields:
        pairs = len(self.binary), len(self.partners)
        return {
            # For each step of size: the sites whose median lies there, and their summed spread.
            "sizes": integers(len(self.measured), 2, SIZES),
            # For each level: the sites that have the variable, those where the level is not rare,
            # and its summed share.
            "levels": integers(int(self.level_starts[-1]), 3),
            # For each pair: the rows, and the correlation times the rows.
            "links": integers(*pairs, 2),
            "declined links": integers(*pairs),
            "declined sizes": integers(len(self.measured)),
            "declined levels": integers(len(self.coded)),
            # The values that fit no level, as a policy lets a site name only its common ones.
            "unlisted": integers(len(self.coded)),
            "listed": integers(len(self.coded)),
            # For the outcome, the time and any linear term: the sites that hold wild values.
            "wild": integers(len(self.numeric_outcomes)),
        }

    @property
    def numeric_outcomes(self) -> list[int]:
        linear = [v for v in self.measured if self.linear and self.variables[v].continuous]
        return [v for v in self.measured if v in (self.outcome, self.time, *linear)]

    def compute(self, view: View) -> Mapping[str, Block]:
        figures = _figures(self, view)
        sizes = np.zeros((len(self.measured), 2, SIZES), np.int64)
        for row, v in enumerate(self.measured):
            if v in figures.sizes:
                size, spread = figures.sizes[v]
                sizes[row, :, size] = 1, spread
        levels = np.zeros((self.level_starts[-1], 3), np.int64)
        for start, v in zip(self.level_starts, self.coded, strict=False):
            if v in figures.counts:
                for level, share in enumerate(figures.shares(v), start):
                    levels[level] = 1, share > 0, share
        rows, correlations = figures.links
        links = np.stack([rows, rows * correlations], axis=-1)
        outcomes = (values_of(view, self.variables, v) for v in self.numeric_outcomes)
        # In clear, the count would be one site's own, and a small one.
        held = (view.data.cells(self.variables[v].name) for v in self.coded)
        unlisted = [
            cells.observed - figures.observed[v] if cells and self.masking else 0
            for v, cells in zip(self.coded, held, strict=True)
        ]
        wild = list(map(would_sway_a_mean, outcomes))

        def of_each(places: list[int], values: Ints, lengths: Ints | int) -> Statistics:
            members = partial(Members.of, self.variables, [[v] for v in places])
            basis = RowsBehind(figures.observed[places], 1, members=members)
            return Statistics(basis, values.ravel(), lengths)

        pairs = list(product(self.binary, self.partners))
        basis = RowsBehind(rows.ravel(), 2, members=partial(Members.of, self.variables, pairs))
        summed = {
            "sizes": of_each(self.measured, sizes, 2 * SIZES),
            "levels": of_each(self.coded, levels, 3 * np.diff(self.level_starts)),
            "links": Statistics(basis, links.ravel(), 2),
        }
        return {
            **summed,
            **{f"declined {name}": DeclinedItems(block) for name, block in summed.items()},
            "unlisted": of_each(self.coded, np.array(unlisted, np.int64), 1),
            "listed": of_each(self.coded, figures.observed[self.coded] * bool(self.masking), 1),
            "wild": of_each(self.numeric_outcomes, np.array(wild, np.int64), 1),
            "findings": Notices(lambda least: list(self._own_findings(view, least))),
        }

    def _own_findings(self, view: View, least: int) -> Iterator[Notice]:
        for v in self.coded:
            cells = view.data.cells(self.variables[v].name)
            if cells and is_flag(cells, least):
                yield _finding("flag", self.variables[v].name, min(cells.frequencies))
        if self.outcome is not None and self.time is not None:
            status = view.data.cells(self.variables[self.outcome].name)
            time = view.data.cells(self.variables[self.time].name)
            if status and time and (level := untimed_level(time, status, least)):
                yield _finding("untimed", self.variables[self.time].name, level)


class CompareFigures(_Comparison):
    """The second round. `levels` and `links` are the sums of the first."""

    dividing_sizes: dict[NonNegativeInt, Annotated[int, Field(ge=0, lt=SIZES)]]
    """For a measurement whose medians fall into two groups, the last step of the lower one."""
    levels: Vector
    links: Vector

    @model_validator(mode="after")
    def _check_sums(self) -> Self:
        lengths = 3 * self.level_starts[-1], 2 * len(self.binary) * len(self.partners)
        if (len(self.levels), len(self.links)) != lengths:
            raise ValueError("the sums do not fit the variables")
        return self

    def compute(self, view: View) -> Mapping[str, Block]:
        return {"findings": Notices(lambda least: list(self._compare(_figures(self, view), least)))}

    def _compare(self, figures: _Figures, least: int) -> Iterator[Notice]:
        for v, (size, _) in figures.sizes.items():
            if v in self.dividing_sizes:
                side = "larger" if size > self.dividing_sizes[v] else "smaller"
                yield _finding(side, self.variables[v].name)
        by_variable = np.split(self.levels.reshape(-1, 3), self.level_starts[1:-1])
        for v, pooled in zip(self.coded, by_variable, strict=False):
            if v not in figures.counts:
                continue
            name, levels = self.variables[v].name, np.array(self.variables[v].levels)
            absent, rows = figures.counts[v] < least, figures.observed[v] // 10 * 10
            # A level's share is taken at the sites that use it.
            usual = np.clip(pooled[:, 2] / _SHARE_STEPS / np.maximum(pooled[:, 1], 1), 0, 1)[absent]
            if v == self.outcome and (rows * usual >= _EXPECTED_OUTCOMES).any():
                yield _finding("lacks outcome", name, *levels[absent])
            if ((1 - usual) ** rows < _CHANCE_OF_NO_ROW).any():
                yield _finding("lacks", name, *levels[absent])
            if v in self.binary and not absent.any() and self._is_reversed(v, figures, pooled):
                yield _finding("reversed", name)

    def _is_reversed(self, v: int, figures: _Figures, pooled_levels: Ints2) -> bool:
        """Whether the variable's links all run the other way than at the other sites together.

        One such link could be the fault of either variable, or be real. It counts only if the two
        levels have also changed places in how common they are.
        """
        row = self.binary.index(v)
        rows, here = figures.links[:, row]
        pooled_rows, pooled = self.links.reshape(len(self.binary), -1, 2)[row].T
        other_rows = np.maximum(pooled_rows - rows, 0)
        elsewhere = (pooled - rows * here) / np.maximum(other_rows, 1) / _CORRELATION_STEPS
        clear = np.abs(elsewhere) * np.sqrt(other_rows) >= _CLEAR_LINK * 0.75
        # In standard errors: what each link would be here if the sites agreed, and what it is.
        expected = (elsewhere * np.sqrt(rows))[clear]
        seen = (here / _CORRELATION_STEPS * np.sqrt(rows))[clear]
        strength = max(float(np.linalg.norm(expected)), 1e-9)
        agreement, each_link = expected @ seen / strength, np.sign(expected) * seen

        sites, _, summed = pooled_levels[0]
        share = figures.shares(v)[0] / _SHARE_STEPS
        usual = (summed / _SHARE_STEPS - share) / max(sites - 1, 1)
        mirrored = sites > 1 and abs(share + usual - 1) < abs(share - usual) / 2
        if (
            mirrored
            and v == self.outcome
            and figures.observed[v] >= _LEAST_PAIRS
            and all(min(part, 1 - part) <= _MIRRORED_SHARE for part in (share, usual))
        ):
            return bool(agreement < 2)
        return bool(
            agreement < -max(_CLEAR_LINK, strength / 2)
            and each_link.max() < 3
            and (mirrored or np.count_nonzero(each_link < -2) > 1)
        )
