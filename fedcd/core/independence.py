"""The G² test of each edge into a variable, given the variable's other parents."""

import numpy as np

from fedcd.core.likelihood import likelihood_gains
from fedcd.core.native import Floats, Floats2


def edge_statistics(table: Floats) -> Floats2:
    """A row for each parent: G² and its degrees of freedom. The child is the table's last axis."""
    parents = range(table.ndim - 1)
    if not parents:
        return np.zeros((0, 2))
    flat = np.concatenate([np.moveaxis(table, parent, 0).ravel() for parent in parents])
    own, child = np.array(table.shape[:-1]), table.shape[-1]
    shapes = np.column_stack((own, own.prod() // own, np.full(len(own), child))).astype(np.int64)
    gains, freedom = likelihood_gains(flat, shapes)
    return np.column_stack((np.maximum(2 * gains, 0), freedom))
