"""How many patients stand behind an answer from the tables, and how uncertain that leaves it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from fedcd.model.result import Result
from fedcd.study.arrays import Floats, Floats2
from fedcd.study.errors import InputError
from fedcd.study.network import BayesNet, Codes
from fedcd.study.notices import Notice, warning
from fedcd.study.schema import MISSING
from fedcd.study.text import counted

FEW_PATIENTS = 5
"""With fewer patients, a line of a table comes mostly from the model without interactions."""
_MOST_UNSUPPORTED = 0.1
"""An answer is flagged when more than this share of it comes from lines that no patient fills."""
_DRAWS = 1_000
"""The networks that are drawn for an interval. Its ends are then good to a few percent of it."""


def stored_counts(result: Result, network: BayesNet) -> list[Floats]:
    """The weighted counts behind each table.

    Where a table has none, even odds mark a line that no patient fills, and any other cell is
    taken to have enough.
    """
    all_counts = []
    for name, table in zip(network.names, network.tables, strict=True):
        counts = result.tables[name].counts if result.tables else None
        if counts is None:
            even = (np.ptp(table, axis=-1, keepdims=True) == 0) & (table.ndim > 1 < table.shape[-1])
            all_counts.append(np.broadcast_to(np.where(even, 0, np.inf), table.shape))
        elif np.shape(counts) == (table.size // table.shape[-1], table.shape[-1]):
            all_counts.append(np.reshape(counts, table.shape))
        else:
            raise InputError("The counts in the result are damaged. Use it as fedcd wrote it.")
    return all_counts


def _family(network: BayesNet, child: int) -> tuple[int, ...]:
    return (*network.parents[child], child)


def _matching(counts: Floats, levels: Collection[int]) -> float:
    """The patients in a table who have these levels, of which some may be MISSING."""
    return float(counts[tuple(slice(None) if k == MISSING else k for k in levels)].sum())


def tables_used(network: BayesNet, target: int, known: Collection[int]) -> list[int]:
    """The variables whose tables the answer depends on: those tied to the target by unknowns."""
    waiting, used, reached = network.ancestors([target, *known]), [], {target}
    while joined := sorted(v for v in waiting if reached.intersection(_family(network, v))):
        used += joined
        waiting.difference_update(joined)
        reached.update(v for child in joined for v in _family(network, child) if v not in known)
    return used


def support_notices(
    network: BayesNet, counts: list[Floats], target: int, codes: Codes
) -> Iterator[Notice]:
    """Warnings for the one row of `codes`. `network` already has any intervention made."""
    known = {v: int(level) for v, level in enumerate(codes[:, 0]) if level != MISSING}
    for child in tables_used(network, target, known):
        family = _family(network, child)
        if not (named := [v for v in family if v in known]):
            continue
        terms = ", ".join(f"{network.names[v]}={network.levels[v][known[v]]}" for v in named)
        patients = _matching(counts[child], [known.get(v, MISSING) for v in family])
        if patients < FEW_PATIENTS - 0.5:
            who = f"Only {counted(round(patients), 'patient')}" if round(patients) else "No patient"
            yield warning(
                "few-patients",
                f"{who} in the table of {network.names[child]!r} had {terms}. The answer "
                "borrows from patients who differ in that, so it may be far off.",
                network.names[child],
            )
        elif named != [child] and (
            (share := _unsupported(network, counts[child], child, codes)) > _MOST_UNSUPPORTED
        ):
            yield warning(
                "extrapolated",
                f"{share:.0%} of this answer rests on lines of the table of "
                f"{network.names[child]!r} that no patient with {terms} fills. There it is "
                "extrapolated by a model without interactions.",
                network.names[child],
            )


def _unsupported(network: BayesNet, counts: Floats, child: int, codes: Codes) -> float:
    """The probability, given the findings, that the child's parents fall on an empty line."""
    empty = counts.sum(axis=-1) == 0
    if not empty.any():
        return 0.0
    with_marker = BayesNet(
        (*network.names, ""),
        (*network.levels, ("filled", "empty")),
        (*network.parents, network.parents[child]),
        (*network.tables, np.stack([~empty, empty], axis=-1).astype(float)),
    )
    unknown = np.full((1, 1), MISSING, np.uint8)
    return float(with_marker.posterior(len(codes), np.vstack([codes, unknown]))[0, 1])


def least_support(network: BayesNet, counts: list[Floats], target: int, codes: Codes) -> Floats:
    """For each row, the fewest patients like it in the target's table or in that of a child."""
    least = np.full(codes.shape[1], np.inf)
    for child, table in enumerate(counts):
        if target in (family := _family(network, child)):
            keys = np.ascontiguousarray(codes[list(family)].T)
            _, first, rows = np.unique(keys.view(f"V{len(family)}").ravel(), True, True)
            patients = np.array([_matching(table, keys[row].tolist()) for row in first])
            least = np.minimum(least, patients[rows])
    return least


def posterior_interval(
    network: BayesNet, counts: Mapping[int, Floats], answer: Callable[[BayesNet], Floats]
) -> Floats2:
    """The low and high ends of 95% intervals, from tables drawn around those in `counts`.

    Each draw reweights the patients at random, and fits the simpler model again on those weights.
    So the interval also counts the error of what a sparse line borrows.
    """
    from fedcd.sums.tables.smoothing import prior_counts, shares  # Other queries are spared SciPy.

    if any(np.isinf(table).any() for table in counts.values()):
        raise InputError(
            "This result lacks the counts that an interval needs, as where a policy's noise fills "
            "a large table. Leave out --interval, or learn it again with a lower max-parents."
        )
    rng, tables, answers = np.random.default_rng(0), list(network.tables), []
    for _ in range(_DRAWS):
        for child, table in counts.items():
            drawn = rng.gamma(table)
            tables[child] = shares(drawn + rng.gamma(prior_counts(drawn)) + np.finfo(float).tiny)
        answers.append(answer(replace(network, tables=tuple(tables))))
    return np.asarray(np.nanquantile(answers, [0.025, 0.975], axis=0))
