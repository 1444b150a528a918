"""The offline commands with which a site prepares its file: `init` and `check`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fedcd.cli.running import say
from fedcd.deployment.progress import never_silent
from fedcd.study.errors import InputError
from fedcd.study.notices import labelled, ranked
from fedcd.study.paths import write_atomically
from fedcd.study.text import counted, printable

if TYPE_CHECKING:
    from fedcd.site.data import SiteData


def _open(
    file: Path | None, study: Path | None, site: str | None, site_file: Path | None
) -> "SiteData":
    from fedcd.site.config import SiteConfig
    from fedcd.site.data import SiteData
    from fedcd.site.policy import OPEN
    from fedcd.site.sources import FileSource
    from fedcd.study.study_file import load_study

    config = SiteConfig.load(site_file) if site_file else None
    if file is None and config is None:
        raise InputError("Name the file to check, or pass --site-file.")
    path = file or (config.data if config else Path())
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if config is None:
        data = SiteData(site or path.stem, FileSource(path), OPEN, load_study(study), {})
    else:
        source = config.model_copy(update={"data": path})
        data = SiteData(site or config.name, source, config.policy, load_study(study), {})
    try:
        with never_silent(say, f"Reading {path.name}"):
            data.profiles  # noqa: B018  (reads the file)
    except InputError as error:
        raise InputError(_with_values(error)) from None
    return data


def _with_values(error: InputError) -> str:
    return "\n    ".join([str(error), *error.private.splitlines()])


def _is_private(strategy: str) -> bool:
    if not strategy:  # This spares the import of every method.
        return False
    from fedcd.discovery.registry import STRATEGIES
    from fedcd.study.settings import choose

    return choose("strategy", strategy, STRATEGIES) == "fed-dp"


def init(
    file: Annotated[Path, Argument(help="One site's file.")],
    out: Annotated[Path, Option(help="Where to write the draft. `-` prints it.")] = Path(
        "study.toml"
    ),
    study: Annotated[
        Path | None, Option(help="A study whose [file] table says how to read.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
    strategy: Annotated[str, Option(help="With fed-dp, the draft declares every bin.")] = "",
) -> None:
    """Draft a commented study file from one site's file."""
    from fedcd.site.data import SiteData
    from fedcd.site.draft import draft
    from fedcd.site.private.draft import private_draft
    from fedcd.site.sources import TableSource
    from fedcd.study.study_file import Study

    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or pass --overwrite.")
    read = _open(file, study, None, None)
    plain = Study(file=read.study.file_options(read.name))
    write: Callable[[SiteData], str] = private_draft if _is_private(strategy) else draft
    text = write(SiteData(read.name, TableSource(read.table), read.policy, plain, {}))
    if str(out) == "-":
        print(printable(text), end="")
        return
    try:
        write_atomically({out: text.encode()})
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    print(f"Wrote {out}. Edit it, then try it with `fedcd check FILE --study {out}`.")


def check(
    file: Annotated[Path | None, Argument(help="One site's file.")] = None,
    study: Annotated[Path | None, Option(help="The study file.")] = None,
    site: Annotated[str | None, Option(help="The site's name in the study's [sites.NAME].")] = None,
    site_file: Annotated[
        Path | None, Option(help="Take file, name and policy from site.toml.")
    ] = None,
) -> None:
    """Check one site's file against a study, offline, and summarise what is missing."""
    from fedcd.site.description import file_problems, problems
    from fedcd.site.review import doubts, layout, missingness, remarks

    data = _open(file, study, site, site_file)
    warnings = list(doubts(data))
    notes = ranked([*warnings, *remarks(data)])
    print(printable("\n".join([*layout(data), *missingness(data), *map(labelled, notes)])))
    if errors := [*file_problems(data), *problems(data)]:
        raise InputError(
            "\n".join([f"{counted(len(errors), 'problem')}:", *map(_with_values, errors)])
        )
    unsettled = "Settle each warning first. Depending on how its column is used, it can stop a run."
    print(unsettled if warnings else "No problem found.")
