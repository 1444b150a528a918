"""Find the quantiles of all sites from counts alone, by narrowing in on round numbers.

They give the bins of a measurement and its normal scores, and both are found in the same rounds.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from fedcd.federation.plan import Plan
from fedcd.study.schema import Schema, Variable
from fedcd.study.study_file import Study
from fedcd.study.text import number_text
from fedcd.sums.quantiles import MAX_CUTS, Quantiles

NORMAL_SCORE_BINS = 20
"""A normal score is a broken line with about this many pieces."""

Distribution = Mapping[float, float]
"""For some rising cuts, the share of a measurement's values that lie up to each."""

_MOST_ROUNDS = 5
_FINE_ROUNDS = 3
"""Later rounds refine only a gap that still holds nearly all rows. The rest are likely ties."""
_NEARLY_ALL = 0.9
_SLACKS_IN_A_BIN = 20
"""For the sake of being round, a cut may miss its quantile by a twentieth of a bin's rows."""
_WIDEST_GAP_IN_SLACKS = 3
"""A gap between two cuts that holds a quantile, and more rows than this, is cut finer."""

_NEARBY = range(-30, 31)
_LONG_CODE = 1e8
"""A site refuses a cut point with more digits than the numbers below this have."""
_ONE_TWO_FIVE = [float(f"{digit}e{power}") for power in range(-9, 16) for digit in (1, 2, 5)]
_FIRST_CUTS = (*(-cut for cut in reversed(_ONE_TWO_FIVE)), 0.0, *_ONE_TWO_FIVE)


class QuantileSearch:
    """The sites count their values up to each of `questions`, and `learn` takes the totals.

    That gives finer questions around each quantile. The search ends when none is left.
    """

    def __init__(self, bins: int, closed: str = "right") -> None:
        self._bins, self._closed = bins, closed
        self._observed = 0
        self._counts: dict[float, int] = {}
        self._rounds = 0
        self.questions: tuple[float, ...] = _FIRST_CUTS

    @property
    def thresholds(self) -> Sequence[float]:
        """The largest value that counts for each question. A left-closed bin lacks its top."""
        if self._closed == "right":
            return self.questions
        return [math.nextafter(cut, -math.inf) for cut in self.questions]

    @property
    def _targets(self) -> list[float]:
        return [self._observed * step / self._bins for step in range(1, self._bins)]

    @property
    def _slack(self) -> float:
        return self._observed / self._bins / _SLACKS_IN_A_BIN

    @property
    def _widest_gap(self) -> float:
        return max(_WIDEST_GAP_IN_SLACKS * self._slack, 1)

    def learn(self, counts: list[int]) -> None:
        self._counts = dict(
            sorted({**self._counts, **dict(zip(self.questions, counts, strict=True))}.items())
        )
        self._rounds += 1
        self._observed = max(self._counts.values())
        widest = self._widest_gap
        if self._rounds >= _FINE_ROUNDS:
            widest = _NEARLY_ALL * self._observed
        cuts, running = list(self._counts), list(self._counts.values())
        finer: set[float] = set()
        for above in {bisect_left(running, target) for target in self._targets}:
            if 0 < above < len(cuts) and running[above] - running[above - 1] > widest:
                finer.update(_round_numbers(cuts[above - 1], cuts[above]))
        self.questions = tuple(sorted(finer - set(cuts))) if self._rounds < _MOST_ROUNDS else ()

    def cuts(self) -> tuple[float, ...]:
        """The roundest cut near each quantile. Cuts that would leave a bin empty are left out."""
        inner = {cut: count for cut, count in self._counts.items() if 0 < count < self._observed}
        chosen: dict[int, float] = {}
        for target in self._targets if inner else ():
            reach = max(min(abs(count - target) for count in inner.values()), self._slack)
            near = [c for c, count in inner.items() if abs(count - target) <= reach]
            cut = min(near, key=lambda c: (_digits(c), abs(inner[c] - target), abs(c)))
            chosen.setdefault(inner[cut], cut)
        return tuple(sorted(chosen.values()))

    def distribution(self) -> Distribution:
        return {cut: self._counts[cut] / self._observed for cut in self.cuts()}


class QuartileSearch(QuantileSearch):
    """For a table, the quartiles themselves to about four digits, and not round numbers near
    them."""

    def __init__(self) -> None:
        super().__init__(bins=4)

    @property
    def _widest_gap(self) -> float:
        return 0

    def quartiles(self) -> list[float]:
        cuts, running = list(self._counts), list(self._counts.values())
        return [cuts[bisect_left(running, target)] for target in self._targets]


def search_quantiles(
    study: Study,
    variables: Schema,
    searches: Mapping[int, Sequence[QuantileSearch]],
    request: type[Quantiles] = Quantiles,
) -> Plan[set[int]]:
    """Run some searches for each variable, which is given by its place, in at most five rounds.

    Returns:
        The variables whose counts a site declined. Their searches are left unfinished.
    """
    declined: set[int] = set()
    while cuts := {
        place: tuple(sorted({cut for search in running for cut in search.thresholds}))
        for place in searches
        if place not in declined and (running := [s for s in searches[place] if s.questions])
    }:
        answers = yield request(study=study, variables=variables, cuts=cuts)
        for place, asked in cuts.items():
            if answers[f"declined {place}"] and request.optional:
                declined.add(place)
                continue
            counts = dict(zip(asked, answers[f"counts {place}"].tolist(), strict=True))
            for search in searches[place]:
                if search.questions:
                    search.learn([counts[cut] for cut in search.thresholds])
    return declined


def count_whole_numbers(
    study: Study, known: Mapping[str, Sequence[float]]
) -> Plan[dict[str, dict[int, int]]]:
    """For each column, the patients at each whole number that occurs near its `known` values."""
    variables, numbers, cuts = [], {}, {}
    known = {
        name: values for name, values in known.items() if max(map(abs, [0, *values])) < _LONG_CODE
    }
    for place, (name, values) in enumerate(known.items()):
        variables.append(Variable.binned(name, (), "right"))
        near = {round(value) + step for value in values or [0] for step in _NEARBY}
        numbers[name] = sorted(near)[: MAX_CUTS // 2]
        cuts[place] = tuple(cut for k in numbers[name] for cut in (math.nextafter(k, -math.inf), k))
    if not cuts:
        return {}
    answers = yield Quantiles(study=study, variables=tuple(variables), cuts=cuts)
    return {
        name: {
            number: int(up_to - below)
            for number, (below, up_to) in zip(
                numbers[name], answers[f"counts {place}"].reshape(-1, 2), strict=True
            )
            if up_to > below
        }
        for place, name in enumerate(known)
        if not answers[f"declined {place}"]
    }


def _digits(number: float) -> int:
    return len(number_text(abs(number)).partition("e")[0].replace(".", "").strip("0"))


def _round_numbers(low: float, high: float) -> list[float]:
    """The multiples of a power of ten between two numbers: 10 to 100 of them."""
    power = math.ceil(math.log10(high - low) - 2 - 1e-9)
    steps = range(math.ceil(low / 10.0**power), math.floor(high / 10.0**power) + 1)
    return [float(f"{step}e{power}") for step in steps]
