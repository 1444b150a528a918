"""Answer questions from the equations of a linear strategy, by simulating patients.

Each simulated patient is weighted by how likely the findings are for them (likelihood weighting).
The noise of a measurement is Laplace, as it was when the equations were fitted.
"""

from collections.abc import Mapping
from graphlib import TopologicalSorter

import numpy as np

from fedcd.model.directions import descendants
from fedcd.model.result import Result
from fedcd.model.sections import Line, LinearEquation, NoEquation
from fedcd.model.vocabulary import Vocabulary
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.graph import reachable
from fedcd.study.notices import Notice, warning
from fedcd.study.text import listing

PATIENTS = 200_000
"""Without findings, this many give a probability to about 0.001."""
QUANTILES = {"lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75}
"""How a measurement is described. The equations are fitted to medians, so there is no mean."""
_ENOUGH, _TOO_FEW = 1_000, 30
"""Below the first effective number of simulated patients there is a warning, then a refusal."""
_FAR_QUARTILE_RANGES = 8
"""A value this many interquartile ranges from the median is probably a slip."""

Values = Mapping[int, float]


class Simulation:
    def __init__(self, result: Result, words: Vocabulary, wanted: set[int]) -> None:
        """Prepare to simulate the variables in `wanted`, and all their causes."""
        self._words, self._edges = words, result.edges
        self._equations = [(result.equations or {})[name] for name in words.names]
        parents: list[list[int]] = [[] for _ in words.names]
        for edge in result.edges:
            parents[words.place(edge.target)].append(words.place(edge.source))
        needed = {child: parents[child] for child in reachable(wanted, parents.__getitem__)}
        self._order = list(TopologicalSorter(needed).static_order())
        self.notices: list[Notice] = []

    def answer(
        self, target: int, seen: Values, held: Values, counterfactual: bool
    ) -> dict[str, float]:
        """In a counterfactual, the findings are from before the intervention."""
        self._check_plausible([*seen.items(), *held.items()])
        values, weights = self._simulate(seen, {} if counterfactual else held)
        if counterfactual:
            values = self._replay(target, values, held)
        if (effective := weights.sum() ** 2 / (weights**2).sum()) < _TOO_FEW:
            raise InputError(
                "Hardly any patient of the model is like these findings, so it cannot answer. "
                "Check the values, or leave some out."
            )
        if effective < _ENOUGH:
            self.notices.append(
                warning(
                    "few-patients",
                    f"Few patients of the model are like these findings. The answer rests on about "
                    f"{effective:.0f} simulated ones, so it is rough.",
                )
            )
        variable = self._words.schema[target]
        if variable.continuous:
            quartiles = np.quantile(
                values[target], list(QUANTILES.values()), weights=weights, method="inverted_cdf"
            )
            return dict(zip(QUANTILES, quartiles.tolist(), strict=True))
        totals = np.bincount(values[target].astype(int), weights, len(variable.levels))
        return dict(zip(variable.levels, (totals / totals.sum()).tolist(), strict=True))

    def _simulate(self, seen: Values, held: Values) -> tuple[dict[int, Floats], Floats]:
        values: dict[int, Floats] = {}
        log_weights = np.zeros(PATIENTS)
        for place in self._order:
            # Each variable has its own draws, so that two queries differ only by their question.
            rng, equation = np.random.default_rng(place), self._equations[place]
            if place in held or place in seen:
                values[place] = np.full(PATIENTS, float({**seen, **held}[place]))
            if place in held:
                continue
            if isinstance(equation, LinearEquation):
                centre = self._line(equation, values)
                if place in seen:
                    log_weights -= np.abs(seen[place] - centre) / max(equation.scale, 1e-300)
                else:
                    values[place] = centre + rng.laplace(0, equation.scale, PATIENTS)
                continue
            logits = self._logits(place, values)
            if place in seen:
                log_weights += logits[int(seen[place])] - np.logaddexp.reduce(logits)
            else:
                values[place] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0) * 1.0
        if not np.isfinite(log_weights.max()):
            raise InputError("The model gives these findings a probability of 0. Leave one out.")
        return values, np.exp(log_weights - log_weights.max())

    def _replay(self, target: int, real: dict[int, Floats], held: Values) -> dict[int, Floats]:
        """The same patients under the intervention. Each keeps their own noise."""
        names = self._words.names
        edges = [edge for edge in self._edges if names.index(edge.target) not in held]
        after = descendants(edges, [names[v] for v in held])
        other = real | {place: np.full(PATIENTS, float(value)) for place, value in held.items()}
        for place in self._order:
            equation, name = self._equations[place], names[place]
            if (
                place in held
                or name not in after
                or names[target] not in descendants(edges, [name])
            ):
                continue
            if not isinstance(equation, LinearEquation):
                raise InputError(
                    f"The equations do not say how one patient's {name!r} would have changed, as "
                    "it is categorical. A result with tables bounds such an answer: learn with "
                    "fed-em or a hill climb."
                )
            other[place] = real[place] + self._line(equation, other) - self._line(equation, real)
        return other

    def _line(self, line: Line, values: Mapping[int, Floats]) -> Floats:
        total = np.full(PATIENTS, line.intercept)
        for name, slope in line.coefficients.items():
            place = self._words.place(name)
            if isinstance(slope, dict):
                shifts = np.array([slope.get(k, 0.0) for k in self._words.schema[place].levels])
                total += shifts[values[place].astype(int)]
            else:
                total += slope * values[place]
        return total

    def _logits(self, place: int, values: Mapping[int, Floats]) -> Floats:
        variable, equation = self._words.schema[place], self._equations[place]
        if isinstance(equation, NoEquation | LinearEquation):
            raise InputError(
                f"The result has no equation for {variable.name!r}, which was constant or had too "
                "few rows. Ask about other variables."
            )
        logits = np.full((len(variable.levels), PATIENTS), -np.inf)
        logits[variable.levels.index(equation.reference)] = 0
        for level, line in equation.logits.items():
            logits[variable.levels.index(level)] = self._line(line, values)
        return logits

    def _check_plausible(self, findings: list[tuple[int, float]]) -> None:
        numbers = [(v, value) for v, value in findings if self._words.schema[v].continuous]
        usual, far = self._simulate({}, {})[0] if numbers else {}, []
        for place, value in numbers:
            low, median, high = np.quantile(usual[place], list(QUANTILES.values()))
            if abs(value - median) > _FAR_QUARTILE_RANGES * (high - low):
                far.append(f"{self._words.term(place, value)} (the median is {median:.3g})")
        if far:
            self.notices.append(
                warning(
                    "far-value",
                    f"These values are far from any that the model has seen: {listing(far)}. The "
                    "answer extends a straight line to them. Check the numbers and their units.",
                )
            )
