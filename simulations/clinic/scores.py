"""How a learned graph compares with a clinic's true one, and how well it knows that."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np

from simulations.clinic.learners import Learned
from simulations.clinic.protocol import Clinic
from simulations.experiment import as_markdown
from simulations.studies.plotting import as_png, tidy_axes

BANDS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.97, 1.0)
"""The ends of the bands of confidence in the calibration curve."""


class Key(NamedTuple):
    variant: str
    learner: str
    seed: int


class Run(NamedTuple):
    link_f1: float
    directed_f1: float
    """Against the true DAG. A true link that is left unsettled earns half."""
    arrows: int
    right_arrows: int
    true_arrows: int
    marks: int
    """The pairs that were marked as sharing a hidden cause."""
    right_marks: int
    rounds: int
    seconds: float
    confidences: str
    """Each edge's confidence, after a plus if the edge is true and a minus if it is not."""
    links: str
    """The same for its link, which is true also if it is reversed or comes from a hidden cause."""


def score(learned: Learned, clinic: Clinic) -> Run:
    true, links = clinic.edges, set(map(frozenset, clinic.edges))
    right = {edge: (edge.source, edge.target) in true for edge in learned.edges}
    linked = {edge: frozenset((edge.source, edge.target)) in links for edge in learned.edges}
    credit = sum(right[edge] if edge.settled else linked[edge] / 2 for edge in learned.edges)
    arrows, both = [edge for edge in learned.edges if edge.directed], len(right) + len(true)
    rated = [edge for edge in learned.edges if edge.confidence is not None]
    related = {e: linked[e] or frozenset((e.source, e.target)) in clinic.confounded for e in rated}
    return Run(
        link_f1=2 * sum(linked.values()) / both,
        directed_f1=2 * credit / both,
        arrows=len(arrows),
        right_arrows=sum(right[edge] for edge in arrows),
        true_arrows=len(true),
        marks=len(learned.confounded),
        right_marks=len(clinic.confounded.intersection(learned.confounded)),
        rounds=learned.rounds,
        seconds=learned.seconds,
        confidences=" ".join(f"{'+' if right[e] else '-'}{e.confidence}" for e in rated) or "none",
        links=" ".join(f"{'+' if related[e] else '-'}{e.link}" for e in rated) or "none",
    )


def table(runs: Mapping[Key, Run]) -> str:
    header = "Variant,Learner,Link F1,Directed F1,Arrows right,True arrows drawn,Marks right"
    rows = [[*header.split(","), "Rounds", "Seconds"]]
    for (variant, learner), keys in groupby(runs, lambda key: key[:2]):
        own = [runs[key] for key in keys]
        right, arrows = sum(r.right_arrows for r in own), sum(r.arrows for r in own)
        rows.append(
            [
                variant,
                learner,
                f"{fmean(run.link_f1 for run in own):.3f}",
                f"{fmean(run.directed_f1 for run in own):.3f}",
                f"{right / max(arrows, 1):.1%} of {arrows}",
                f"{right / sum(run.true_arrows for run in own):.0%}",
                f"{sum(run.right_marks for run in own)} of {sum(run.marks for run in own)}",
                str(max(run.rounds for run in own) or ""),
                f"{fmean(run.seconds for run in own):.1f}",
            ]
        )
    return as_markdown(rows)


def calibration(runs: Iterable[Run], figure: str = "confidences") -> list[tuple[float, float, int]]:
    """For each band: the mean `figure` of its edges, the share that are true, and how many."""
    words = [word for run in runs for word in getattr(run, figure).split() if word != "none"]
    stated = np.array([float(word[1:]) for word in words])
    true, band = np.array([word[0] == "+" for word in words]), np.digitize(stated, BANDS[1:-1])
    bands = (band == each for each in np.unique(band))
    return [(float(stated[own].mean()), float(true[own].mean()), int(own.sum())) for own in bands]


def calibration_figure(runs: Mapping[Key, Run]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for learner in dict.fromkeys(key.learner for key in runs):
        if curve := calibration(run for key, run in runs.items() if key.learner == learner):
            stated, true, counts = np.array(curve).T
            axes.plot(stated, true, label=learner, linewidth=1)
            axes.scatter(stated, true, s=4 * np.sqrt(counts))
    axes.set(xlabel="Stated confidence", ylabel="Share of the edges that are true")
    tidy_axes(axes)
    axes.legend(frameon=False, loc="lower right")
    return as_png(figure)
