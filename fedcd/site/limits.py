"""Refuse what no analysis of the approved study would ask."""

import math
from collections import Counter
from collections.abc import Sequence

from fedcd.study.errors import InputError
from fedcd.study.limits import DEFAULT_BINS
from fedcd.study.schema import Variable
from fedcd.study.study_file import VariableSpec
from fedcd.study.text import label_key, name_key
from fedcd.sums.estimation.arm_tables import ByGroup
from fedcd.sums.estimation.group_summary import GroupSummary
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.quantiles import Quantiles
from fedcd.sums.request import Request
from fedcd.sums.sample import Sample

MOST_ROUNDS = 2_000
"""On one sample of the rows, in one run. The longest plans need a few hundred."""
_GRID_DIGITS = 9
"""The search for quantiles begins with one significant digit, and gains two in each of 4 rounds."""


class Limits:
    """For one run."""

    def __init__(self) -> None:
        self._rounds: Counter[Sample] = Counter()

    def check(self, request: Request) -> None:
        samples = {part.sample for part in request.parts()}
        self._rounds.update(samples)
        if max(self._rounds[sample] for sample in samples) > MOST_ROUNDS:
            raise _unneeded(f"more than {MOST_ROUNDS:,} rounds")
        variables = {sample.group.variable for sample in samples if sample.group}
        names = {name_key(name): name for name in request.study.variables}

        def declared(variable: Variable) -> VariableSpec:
            return request.study.spec(names.get(name_key(variable.name), ""))

        for variable in variables:
            _check_group(variable, variable.cuts or (), declared(variable))
        for part in request.parts():
            schema = getattr(part, "variables", ())
            variables.update(schema)
            for group in _groups_of(part):
                ends = [end for end in (group.above, group.up_to) if end is not None]
                grouping = schema[group.variable]
                _check_group(grouping, [*ends, *(grouping.cuts or ())], declared(grouping))
            if isinstance(part, Quantiles):
                for place, cuts in part.cuts.items():
                    _check_grid(part.variables[place].name, cuts)
        for variable in variables:
            _check_variable(variable, declared(variable))


def _groups_of(request: Request) -> Sequence[Condition]:
    if isinstance(request, GroupSummary):
        return [request.group] if request.group else []
    return request.groups if isinstance(request, ByGroup) else []


def _check_group(variable: Variable, ends: Sequence[float], spec: VariableSpec) -> None:
    """Exact sums within a range of the coordinator's choosing could be those of one patient."""
    declared = spec.bins if isinstance(spec.bins, tuple) else ()
    if any(end not in declared and math.nextafter(end, math.inf) not in declared for end in ends):
        raise _unneeded(f"a group by other ranges of {variable.name!r} than the study declares")


def _check_variable(variable: Variable, spec: VariableSpec) -> None:
    if spec.levels and variable.levels and variable.cuts is None:
        if not set(map(label_key, variable.levels)) <= set(map(label_key, spec.levels)):
            raise _unneeded(f"other levels of {variable.name!r}")
    elif variable.cuts and isinstance(spec.bins, tuple):
        if (variable.cuts, variable.closed) != (spec.bins, spec.closed):
            raise _unneeded(f"other cut points for {variable.name!r}")
    elif variable.cuts and not isinstance(spec.bins, tuple):
        if len(variable.levels) > (spec.bins or DEFAULT_BINS):
            raise _unneeded(f"so many bins of {variable.name!r}")
        _check_grid(variable.name, variable.cuts)


def _check_grid(name: str, cuts: tuple[float, ...]) -> None:
    """A bin that is closed on the left is counted up to the float just below its end."""
    for cut in cuts:
        nearest = float(f"{cut:.{_GRID_DIGITS}g}")
        if nearest != cut and math.nextafter(cut, math.inf) not in (nearest, 0):
            raise _unneeded(f"a cut point of {name!r} with over {_GRID_DIGITS} digits")


def _unneeded(what: str) -> InputError:
    return InputError(f"No analysis of the approved study needs {what}, so the site refuses.")
