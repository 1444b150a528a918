"""Hill climbing over fed-em's pool, which the ablation puts in place of the search over orders."""

from collections.abc import Iterator

import numpy as np

from fedcd.discovery.orders import BestOrder
from fedcd.study.arrays import Floats, Ints, Ints2
from fedcd.study.graph import as_set, leads_to

Move = tuple[float, dict[int, int]]
"""A gain, and the new parents of the variables that change."""


class Greedy:
    """Takes the best addition, removal or reversal, from where the last round's climb stopped."""

    def __init__(self) -> None:
        self._dag: list[int] = []

    def __call__(
        self, families: Ints2, scores: Floats, order: Ints, rng: np.random.Generator, slack: float
    ) -> BestOrder:
        size = len(order)
        places: list[dict[int, int]] = [{} for _ in range(size)]
        for place, (child, *parents) in enumerate(families.tolist()):
            places[child][as_set(parents) & ~(1 << size)] = place
        values = scores.tolist()
        known = [
            {parents: values[place] for parents, place in by_parents.items()}
            for by_parents in places
        ]
        dag = self._dag = self._dag or [0] * size
        while change := _best_change(dag, known):
            for child, changed in change.items():
                dag[child] = changed
        chosen = np.array(
            [by_parents[parents] for by_parents, parents in zip(places, dag, strict=True)]
        )
        return BestOrder(order, chosen, np.abs(scores[chosen[families[:, 0]]] - scores))


def _moves(dag: list[int], known: list[dict[int, float]]) -> Iterator[Move]:
    for child, (parents, by_parents) in enumerate(zip(dag, known, strict=True)):
        for other in range(len(dag)):
            if (toggled := parents ^ 1 << other) not in by_parents:
                continue
            gain, turned = by_parents[toggled] - by_parents[parents], dag[other] | 1 << child
            yield gain, {child: toggled}
            if toggled < parents and turned in known[other]:
                gain += known[other][turned] - known[other][dag[other]]
                yield gain, {child: toggled, other: turned}


def _best_change(dag: list[int], known: list[dict[int, float]]) -> dict[int, int]:
    gainful = (move for move in _moves(dag, known) if move[0] > 1e-6)
    for _, change in sorted(gainful, key=lambda move: -move[0]):
        changed = [change.get(child, parents) for child, parents in enumerate(dag)]
        if not any(leads_to(changed, child, parents) for child, parents in change.items()):
            return change
    return {}
