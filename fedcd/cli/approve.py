"""`fedcd approve`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedcd.study.errors import InputError
from fedcd.study.text import counted, printable


def approve(
    study: Annotated[Path, Option(help="The study file that the coordinator sent.")],
    folder: Annotated[
        Path, Argument(help="The site's folder from the kit, or the site.toml in it.")
    ] = Path(),
    yes: Annotated[bool, Option("--yes", help="Approve without being asked.")] = False,
) -> None:
    """Show what a study would use at this site, and let the site's node answer it."""
    from fedcd.site.approval import differences, explanation
    from fedcd.site.config import SiteConfig
    from fedcd.site.data import SiteData
    from fedcd.site.history import History
    from fedcd.study.study_file import load_study

    config = SiteConfig.load(folder / "site.toml" if folder.is_dir() else folder)
    asked, earlier = load_study(study), config.study_files()
    data = SiteData(config.name, config, config.policy, asked, {})
    lines = [f"At this site, {study}:", *(f"  {line}" for line in explanation(data))]
    if earlier:
        changes = differences(load_study(earlier[-1]), asked, config.name) or ["Nothing differs."]
        lines += [f"Compared with {earlier[-1]}:", *(f"  {line}" for line in changes)]
    history = History(config.audit_log, data.table)
    if changed := history.changed_rows():
        lines.append(
            f"Warning: the rows differ by only {counted(changed, 'row')} from those of an earlier "
            "run. The coordinator could compare the two runs, and learn about those patients."
        )
    print(printable("\n".join(lines)))
    try:
        agreed = yes or typer.confirm("Approve it?")
    except typer.Abort:  # There is no terminal, or the operator pressed Ctrl-C.
        agreed = False
    if not agreed:
        raise InputError("The study was not approved. To approve it unasked, pass --yes.")
    stored = config.approve(study)
    if changed:
        history.record()
    print(f"Approved, from the next run on. To withdraw that, delete {stored}.")
