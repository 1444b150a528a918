"""How close a learned graph is to the true one."""

from collections.abc import Iterable
from dataclasses import dataclass

from fedcd.study.graph import from_arcs, settled_arcs

Pairs = Iterable[tuple[str, str]]
Marks = dict[frozenset[str], str | None]
"""For each pair of neighbours, the one that the arrow points at, or None for no arrow."""


@dataclass(frozen=True)
class Accuracy:
    precision: float
    recall: float
    f1: float
    shd: int
    """The pairs of variables whose edge is missing, extra or marked differently."""

    def __str__(self) -> str:
        return (
            f"precision {self.precision:.3f}  recall {self.recall:.3f}  F1 {self.f1:.3f}  "
            f"SHD {self.shd}"
        )


def cpdag(edges: Pairs) -> Marks:
    edges = list(edges)
    place = {name: index for index, name in enumerate({name for edge in edges for name in edge})}
    settled = settled_arcs(from_arcs(len(place), ((place[a], place[b]) for a, b in edges)))
    return {frozenset((a, b)): b if (place[a], place[b]) in settled else None for a, b in edges}


def compare_marks(learned: Marks, true: Marks) -> Accuracy:
    right = len(learned.items() & true.items())
    return Accuracy(
        precision=right / len(learned) if learned else float(not true),
        recall=right / len(true) if true else 1.0,
        f1=2 * right / (len(learned) + len(true)) if learned or true else 1.0,
        shd=len(learned.keys() | true.keys()) - right,
    )


def compare(learned: Pairs, true: Pairs) -> Accuracy:
    """Compare two DAGs as CPDAGs: an edge counts only with the right mark."""
    return compare_marks(cpdag(learned), cpdag(true))
