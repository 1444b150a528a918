"""Count the tables of whole families, and decide which of them may leave the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedcd.core.native import Floats, Ints
from fedcd.core.schema import cardinalities
from fedcd.protocol.analysis import RULES, Corrected, EdgeTests, Rule
from fedcd.protocol.batch import Batch, Group
from fedcd.protocol.families import Weighting
from fedcd.site.counting import Counter
from fedcd.site.policy import Guard
from fedcd.site.view import View

_ROWS_A_CELL = 10
"""With fewer complete rows than this for each cell, IPW gives way to aIPW, which deletes less."""


def rule_against(guard: Guard, variables: int, counts: bool = True) -> Rule | None:
    """The rule that keeps a statistic over this many variables, or its counts, out of the sums."""
    release = guard.policy.release
    if counts and "tables" not in release and not (guard.masked and "masked" in release):
        return "release"
    if variables > guard.policy.max_family:
        return "max_family"
    guard.check_family(variables)  # It cannot refuse now, and notes the size for the audit log.
    return None


def rule_counters(applied: Sequence[Rule | None]) -> Ints:
    return np.array([rule in applied for rule in RULES], np.int64)


def other_folds(view: View) -> View:
    """The training rows of a held-out fold, or the reverse."""
    kind = "train" if view.sample.kind == "test" else "test"
    return View(view.data, view.sample.model_copy(update={"kind": kind}), view.guard)


@dataclass(frozen=True)
class Counted:
    tables: list[Floats]
    """Flat, and all zeros where the site declines or abstains."""
    rules: list[Rule | None]
    """The rule under which each family is declined."""

    def declined(self) -> Ints:
        """How an answer starts."""
        each = [rule is not None for rule in self.rules]
        return np.append(rule_counters(self.rules), each).astype(np.int64)


def count_families(view: View, request: Corrected) -> Counted:
    """The weighted tables. Those of `EdgeTests` stay at the site, so their cells may be small."""
    guard, families = view.guard, request.families
    leaving = not isinstance(request, EdgeTests)
    rules = [rule_against(guard, len(family), leaving) for family in families]
    tables = [np.zeros(cells) for cells in request.cells]
    pending = [place for place, rule in enumerate(rules) if rule is None]
    if not pending:
        return Counted(tables, rules)
    counter, weighting = _counter(view, request), request.correction.weighting
    in_clear = leaving and not guard.masked and guard.policy.min_count > 1
    while pending:
        asked = [families[place] for place in pending]
        weighted, rows = _count(counter, asked, weighting)
        plain = _count(counter, asked, weighting, weigh=False)[0] if in_clear else weighted
        scarce = []
        for place, table, counts, kept in zip(pending, weighted, plain, rows, strict=True):
            # The rows that were deleted are a count too, as the site's size is known.
            deleted = counter.codes.shape[1] - kept
            if weighting == "ipw" and kept < _ROWS_A_CELL * len(table):
                scarce.append(place)
            elif kept < guard.policy.min_rows and guard.too_few(np.array([kept])).any():
                continue
            elif in_clear and guard.hides_cells(partial(np.append, counts, deleted)):
                rules[place] = "min_count"
            else:
                tables[place] = table
        pending, weighting = scarce, "aipw"
    return Counted(tables, rules)


def _counter(view: View, request: Corrected) -> Counter:
    schema, correction = request.variables, request.correction
    if correction.weighting == "ipw":
        # One counter serves both weightings, and the default search leaves this one behind.
        correction = correction.model_copy(update={"weighting": "aipw"})
    if view.sample.kind != "test":
        return view.counter(schema, correction)
    causes = other_folds(view).causes(schema, correction)
    return Counter(view.codes(schema), cardinalities(schema), causes)


def _count(
    counter: Counter, families: Sequence[Sequence[int]], weighting: Weighting, weigh: bool = True
) -> tuple[list[Floats], list[int]]:
    """Each family's table, with the child varying fastest, and the rows that it rests on."""
    # The first parent is the query's candidate. A variable alone is counted against itself.
    groups = [Group(family[-1], family[-2:0:-1], family[:1]) for family in families]
    tables: list[Floats] = []
    rows: list[int] = []
    for batch in Batch.of(counter.levels, groups).pieces():
        flat, kept = counter.count(batch, weighting, weigh)
        tables += np.split(flat, np.cumsum(batch.cells)[:-1])
        rows += kept.tolist()
    return [
        table if len(family) > 1 else table[:: counter.levels[family[0]] + 1]
        for family, table in zip(families, tables, strict=True)
    ], rows
