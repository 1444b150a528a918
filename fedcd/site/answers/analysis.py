"""Answers after a search. Each holds what the policy allows, and zeros for the rest."""

import numpy as np

from fedcd.core.native import Floats
from fedcd.protocol.analysis import (
    SPREAD,
    FamilyCounts,
    Overview,
    SiteFacts,
    to_wide,
)
from fedcd.protocol.base import Answer
from fedcd.protocol.wire import to_fixed
from fedcd.site.cells import Cells
from fedcd.site.fitting import released_tables
from fedcd.site.view import View


def family_counts(view: View, request: FamilyCounts) -> Answer:
    return view.answer(*released_tables(view, request).sums())


def overview(view: View, request: Overview) -> SiteFacts:
    schema, guard, policy = request.variables, view.guard, view.guard.policy
    released = released_tables(view, request)
    counter = view.counter(schema, request.correction)
    rows, observed = counter.codes.shape[1], counter.observed_rows.copy()
    spread = np.zeros((len(schema), len(SPREAD)))
    for place, variable in enumerate(schema):
        counts = released.tables[place]
        own = [_own_fit(counts), 0.0, 0.0]
        if variable.continuous and (cells := view.data.cells(variable.name)):
            observed[place], own = cells.observed, _moments(cells)
        both = np.array([observed[place], rows - observed[place]])
        if released.rules[place] is None and guard.hides_cells(both.copy):
            released.rules[place], counts[:] = "min_count", 0
        if released.rules[place] is None:
            spread[place] = 0, observed[place] > 0, observed[place], *own
        else:
            spread[place, 0] = 1

    in_clear = "tables" in policy.release
    small = [(each > 0) & (each < policy.min_count) for each in (observed, rows - observed)]
    shares = to_fixed(np.concatenate(released.tables[: len(schema)]))
    learned = in_clear and request.correction.weighting != "pairwise"
    causes = view.causes(schema, request.correction) if learned else None
    return SiteFacts(
        site=view.data.name,
        sums=np.concatenate([*released.sums(), to_wide(spread.ravel())]),
        release=policy.release,
        min_count=policy.min_count,
        masked=guard.masked,
        missing=np.where(in_clear & ~small[0] & ~small[1], rows - observed, -1),
        # Beside a masked sum, one site's shares would help to tell those of the others.
        shares=shares * (not guard.masked),
        causes=None if causes is None else {v: tuple(own) for v, own in causes.items()},
    )


def _own_fit(counts: Floats) -> float:
    """Whole nats, as a finer figure would tell the counts behind it."""
    seen = counts[counts > 0]
    return float(np.rint(seen @ np.log(seen / counts.sum())))


def _moments(cells: Cells) -> list[float]:
    held = ~np.isnan(cells.numbers())
    values, counts = np.arcsinh(cells.numbers()[held]), cells.counts[held]
    total = float(counts @ values)
    return [counts @ (values - total / counts.sum()) ** 2, total, counts @ values**2]


ANSWERS = {FamilyCounts: family_counts, Overview: overview}
