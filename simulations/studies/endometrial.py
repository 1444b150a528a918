"""`python -m simulations.studies.endometrial`: the paper's four analyses on a synthetic cohort."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fedcd
from fedcd.cli.running import make_app, run
from fedcd.report.folder import check_folder
from simulations.experiment import save
from simulations.studies.cohort import STUDY, TARGET, TRUE_EDGES, clinic_files
from simulations.studies.figures import figures, single_sources

LABEL = "SYNTHETIC COHORT: made-up patients, and no evidence about endometrial cancer"

command = make_app()


@command.command()
def endometrial(
    out: Annotated[Path, Option(help="The folder to write.")] = Path("results/synthetic-cohort"),
    seed: Annotated[int, Option(min=0, help="Seeds the cohort and the folds.")] = 0,
    score: Annotated[list[str] | None, Option(help="One or more. [default: all]")] = None,
    folds: Annotated[int, Option(help="The folds of the cross-validation.")] = 10,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
) -> None:
    """Make up 19 clinics, validate over the paper's grid, and draw Figures 4 to 6."""
    check_folder(out, overwrite)
    clinics, data = clinic_files(seed), out / "data"
    save(data, {f"{clinic}.csv": content for clinic, content in clinics.items()})
    save(out, {"SYNTHETIC.txt": f"{LABEL}.\n".encode()})
    result = fedcd.validate(
        {clinic: data / f"{clinic}.csv" for clinic in clinics},
        study=STUDY,
        target=TARGET,
        score=score,
        folds=folds,
        seed=seed,
        out=out,
        overwrite=overwrite,
    )
    print(f"{LABEL}\n")
    figures(out, LABEL)
    true = set(map(frozenset, TRUE_EDGES))
    together = sum({edge.source, edge.target} in true for edge in result.edges)
    alone = max(
        sum({edge["from"], edge["to"]} in true for edge in graph["edges"])
        for graph in single_sources(result)
    )
    print(
        f"Of the {len(true)} pairs that the cohort's model links, the federation finds {together}, "
        f"and the best single clinic {alone}."
    )


if __name__ == "__main__":
    run(command)
