"""Answers to the queries of structural EM. The completed rows never leave this module."""

from typing import Any

import numpy as np

from fedcd.core.schema import cardinalities
from fedcd.protocol.base import Answer
from fedcd.protocol.batch import Batch
from fedcd.protocol.em import CompletedTables
from fedcd.protocol.wire import from_fixed
from fedcd.site.counting import Counter
from fedcd.site.imputation import Imputer
from fedcd.site.view import View


def completed_tables(view: View, request: CompletedTables) -> Answer:
    """Each row counts once, and the policy is applied to the rows that really hold a family.

    The coordinator chooses the network, and so could steer the filled cells out of the way.
    """
    batch, guard = request.batch, view.guard
    guard.check_family(int(batch.groups[:, 0].max()) + 1 + bool((batch.shapes[:, 0] > 1).any()))
    guard.check_family(int(request.parent_counts.max()) + 1)
    counter = _counter(view, request)
    tables, rows = counter.count(batch)
    if guard.policy.min_rows > 1 or guard.policy.min_count > 1:
        observed, held = counter.count(_as_observed(batch))
        few = guard.too_few(held)
        left_out = np.repeat(few, batch.cells)
        tables[left_out] -= observed[left_out]
        observed[left_out] = 0
        tables[np.repeat(guard.too_few(rows - few * held), batch.cells)] = 0
        guard.check_cells(
            lambda: np.concatenate((observed, tables)),
            "choose fed-hc-aipw with the mixture GS, GW or LW",
        )
    return Answer(site=view.data.name, sums=tables.astype(np.int64))


def _as_observed(batch: Batch) -> Batch:
    size, columns = len(batch.levels) // 2, batch.variables
    return Batch(batch.levels, batch.groups, np.where(columns < size, columns + size, columns))


def _counter(view: View, request: CompletedTables) -> Counter:
    """A counter over the columns that `column_levels` describes."""
    imputer = _imputer(view, request)
    seed = int(view.rng("imputation", request.seed).integers(2**63))
    completed = imputer.draw(request.families, from_fixed(request.weights), seed)
    constant = np.zeros((1, completed.shape[1]), np.uint8)
    return Counter(np.concatenate((completed, imputer.codes, constant)), request.batch.levels)


def _imputer(view: View, request: CompletedTables) -> Imputer:
    schema, key = request.variables, (view.sample, request.variables, request.correction)
    kept: Any = view.data.objects.get("imputer")
    if kept is None or kept[0] != key:
        causes = view.causes(schema, request.correction)
        kept = key, Imputer(view.codes(schema), cardinalities(schema), causes)
        view.data.objects["imputer"] = kept
    imputer: Imputer = kept[1]
    return imputer


ANSWERS = {CompletedTables: completed_tables}
