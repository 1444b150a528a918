"""The benchmark's figure: each learner's F1 in each setting."""

from collections.abc import Sequence
from statistics import fmean

from matplotlib.figure import Figure

from simulations.em.table import Key, Runs, finished
from simulations.studies.plotting import as_png, tidy_axes

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#000000")


def draw(runs: Runs, keys: Sequence[Key]) -> bytes:
    """Bars for the means and dots for the seeds, for keys of one mechanism."""
    settings = list(dict.fromkeys((key.network, key.ratio) for key in keys))
    learners = list(dict.fromkeys(key.learner for key in keys))
    figure = Figure(figsize=(max(6, 1.25 * len(settings)), 4), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(learners)
    for number, learner in enumerate(learners):
        scores = [
            [run.f1 for run in finished(runs, learner, setting, keys)] for setting in settings
        ]
        places = [place - 0.4 + (number + 0.5) * width for place in range(len(settings))]
        means = [fmean(f1s or [0]) for f1s in scores]
        axes.bar(places, means, width, label=learner, color=_COLOURS[number % len(_COLOURS)])
        for place, f1s in zip(places, scores, strict=True):
            axes.plot([place] * len(f1s), f1s, ".", color="0.15", markersize=3, alpha=0.6)
    axes.set_xticks(range(len(settings)), [f"{name}\nratio {ratio:g}" for name, ratio in settings])
    axes.set(ylim=(0, 1.02), ylabel=f"CPDAG F1 under {keys[0].missingness}")
    tidy_axes(axes)
    figure.legend(loc="outside upper center", ncols=min(len(learners), 5), frameon=False)
    return as_png(figure)
