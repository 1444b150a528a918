"""`python -m simulations.lim`: the experiments and the examples of docs/lim.md."""

import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedcd.cli.running import make_app, run
from fedcd.study.settings import choose
from simulations.experiment import save
from simulations.lim import real, trials
from simulations.lim.figures import figure
from simulations.lim.methods import METHODS

Out = Annotated[Path, Option(help="The folder for tables, figures and results.")]
Methods = Annotated[list[str] | None, Option(help=f"Repeatable: {', '.join(METHODS)}.")]

_FIGURES = {"sizes": "rows", "discrete": "binary"}

command = make_app()


def _checked(methods: list[str]) -> list[str]:
    return list(dict.fromkeys(choose("method", name, METHODS) for name in methods))


@command.command()
def experiment(
    name: Annotated[str, Argument(help=", ".join(trials.EXPERIMENTS))],
    out: Out = Path("results/lim"),
    method: Methods = None,
    graphs: Annotated[int | None, Option(min=1, help="Random graphs for each setting.")] = None,
) -> None:
    """Run a synthetic experiment, or resume it from its table."""
    name = choose("experiment", name, trials.EXPERIMENTS)
    _, methods, count = trials.EXPERIMENTS[name]
    runs = trials.run(name, _checked(method or list(methods)), graphs or count, out)
    print(trials.summary(runs).round(3).to_string())
    if name in _FIGURES:
        save(out, {f"lim-{name}.png": figure(runs, _FIGURES[name])})
    if sys.platform == "linux":
        import resource

        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


@command.command()
def examples(
    data: Annotated[Path, Argument(help="Holds boston.tsv, sachs.tsv, sachs-graph.txt, heart/.")],
    out: Out = Path("results/lim"),
    method: Methods = None,
    heart_study: Path = Path("examples/heart/study.toml"),
) -> None:
    """Run Boston, Sachs and the heart hospitals. --method chooses the methods for Sachs."""
    methods = _checked(method or ["fed-lim", "lim", "pc", "lingam"])
    for line in chain(
        real.boston(data, out), real.sachs(data, methods), real.heart(data, heart_study, out)
    ):
        print(line, flush=True)


if __name__ == "__main__":
    run(command)
