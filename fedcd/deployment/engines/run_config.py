"""The run config that the ServerApp reads."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedcd.deployment.engines.jobs import JOBS, Job, prepare_for_flower, privacy_cost
from fedcd.federation.checkpoint import Checkpoint
from fedcd.report.folder import check_folder
from fedcd.site.policy import LEAST_MASKED_SITES
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, note
from fedcd.study.paths import user_path
from fedcd.study.settings import PAPER_SETTINGS, Declared, Settings, choose
from fedcd.study.study_file import Study, StudySource, load_study
from fedcd.study.text import listing, name_key
from fedcd.study.toml_files import load_toml, problems

MOST_PATIENCE = 6 * 3600
"""Seconds. Flower lets a message expire after twelve hours."""


class FlowerOptions(Declared):
    """How to run any job on Flower. docs/settings.md explains each key."""

    model_config = ConfigDict(strict=True, extra="ignore", coerce_numbers_to_str=False)

    job: str = ""
    study: str = ""
    out: str = ""
    overwrite: bool = False
    sites: int | str = 0
    masking: Literal["auto", "on", "off"] = "auto"
    checkpoint: str = ""
    patience: float = Field(default=600, gt=0, le=MOST_PATIENCE)


_SETTINGS = {
    key: value for job in JOBS.values() for key, value in job.settings.default_run_config().items()
}
DEFAULTS: dict[str, Any] = _SETTINGS | FlowerOptions.default_run_config()
"""Every key, with its default. pyproject.toml declares the same."""


class RosterFile(BaseModel):
    """The sites that are registered with a SuperLink."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    nodes: dict[str, int] = {}
    """Each site's node id, which the file holds as text."""


@dataclass(frozen=True)
class RunConfig:
    study: Study
    settings: Declared
    sites: int | Mapping[int, str]
    """How many nodes take part, or the site at each node id."""
    out: Path | None
    overwrite: bool
    masking: str
    checkpoint: Checkpoint | None
    patience: float
    notices: list[Notice]

    @classmethod
    def parse(cls, config: Mapping[str, Any], source: StudySource = None) -> Self:
        """Check a run config. A study that is given as `source` replaces the one that it names."""
        plain = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in config.items()}
        try:
            keys = FlowerOptions.model_validate(plain)
        except ValidationError as error:
            raise InputError(
                "\n  ".join(["Bad run config:", *problems(error, FlowerOptions)])
            ) from None
        study = load_study(source or keys.study or None)
        changed = _changed_settings(plain)
        job = _job(keys.job, changed)
        settings = job.check(job.settings.from_run_config(plain), study)
        notices = _ignored_notices(job, changed, plain)
        out = user_path(keys.out).absolute() if keys.out else None
        if out is not None:
            check_folder(out, keys.overwrite, job.result)
        prepare_for_flower(settings)
        sites: int | Mapping[int, str]
        if isinstance(keys.sites, str):
            sites = {
                n: name for name, n in load_toml(RosterFile, Path(keys.sites), 1).nodes.items()
            }
        else:
            sites = keys.sites
        checkpoint = (
            Checkpoint(user_path(keys.checkpoint).absolute(), study, settings)
            if keys.checkpoint
            else None
        )
        return cls(
            study,
            settings,
            sites,
            out,
            keys.overwrite,
            keys.masking,
            checkpoint,
            keys.patience,
            notices,
        )

    def masks(self, sites: int, simulated: bool) -> bool:
        """Whether a run at this many sites uses secure aggregation."""
        if self.masking == "on" and sites < LEAST_MASKED_SITES:
            raise InputError(
                f"Secure aggregation needs {LEAST_MASKED_SITES} sites or more, and there are "
                f'{sites}. Set masking = "off".'
            )
        # Simulated sites have nothing to hide, but only under masks can they share noise.
        useful = not simulated or privacy_cost(self.settings) is not None
        automatic = self.masking == "auto" and useful and sites >= LEAST_MASKED_SITES
        return automatic or self.masking == "on"


def _changed_settings(config: Mapping[str, Any]) -> list[str]:
    return [key for key, default in _SETTINGS.items() if config.get(key, default) != default]


def _job(name: str, changed: list[str]) -> Job:
    """A run config that names no job is the one that its settings imply."""
    learning = Settings.default_run_config()
    implied = "learn" if all(key in learning for key in changed) else "effect"
    if implied == "effect" and "treatment" not in changed and {"terms", "by"} & set(changed):
        implied = "regress" if "outcome" in changed else "describe"
    return JOBS[choose("job", name or implied, JOBS)]


def _ignored_notices(job: Job, changed: list[str], config: Mapping[str, Any]) -> list[Notice]:
    used = job.settings.default_run_config()
    ignored = [key for key in changed if key not in used and config[key] != PAPER_SETTINGS.get(key)]
    # To ignore these would leave a user believing in a guarantee.
    if "epsilon" in ignored or (
        "strategy" in ignored and name_key(str(config["strategy"])) == "fed-dp"
    ):
        raise InputError(
            "Only a graph can be learned with differential privacy. fed-dp has no effect "
            "estimate, so leave out --epsilon and --strategy."
        )
    text = f"This job has no use for {listing(ignored)}, which it ignored."
    return [note("ignored-setting", text)] if ignored else []
