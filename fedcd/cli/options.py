"""The options that `fedcd learn` and `fedcd validate` share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[Path], Argument(help="One file a site, or one file and --site-column.")]
Out = Annotated[Path, Option(help="The folder for the result.")]
Study = Annotated[Path | None, Option(help="A study file: levels, bins, tiers, edges.")]
Bootstrap = Annotated[int, Option(help="The resamples behind each edge's strength.")]
Engine = Annotated[str, Option(help="local, or ray for a Flower simulation.")]
Seed = Annotated[int, Option(help="Seeds resamples, folds, and the strategies that need it.")]
MaxParents = Annotated[int | None, Option(help="A cap on each variable's parents.")]
Alpha = Annotated[float, Option(help="The level of the tests for causes of missingness.")]
MaxConditioning = Annotated[int, Option(help="The most variables those tests condition on.")]
LimL1 = Annotated[float, Option(help="The weight of LiM's L1 term.")]
LimThreshold = Annotated[float, Option(help="LiM drops smaller coefficients.")]
LimTolerance = Annotated[float, Option(help="LiM's tolerance for cycles.")]
LimPhases = Annotated[int, Option(help="1 stops LiM after Phase I.")]
SiteVariable = Annotated[str | None, Option(help="Add the site as a variable of this name.")]
SiteColumn = Annotated[str | None, Option(help="Split one table by this column.")]
BlankSite = Annotated[str | None, Option(help="The site of rows that name none.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
