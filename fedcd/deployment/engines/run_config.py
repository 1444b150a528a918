"""The run config that the ServerApp reads."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedcd.deployment.engines.kernels import load_kernels
from fedcd.discovery.registry import method, resolve
from fedcd.estimation.question import adjustment
from fedcd.federation.checkpoint import Checkpoint
from fedcd.report.folder import check_folder
from fedcd.site.policy import LEAST_MASKED_SITES
from fedcd.study.errors import InputError
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study, StudySource, load_study
from fedcd.study.toml_files import load_toml, problems

MOST_PATIENCE = 6 * 3600
"""Seconds. Flower lets a message expire after twelve hours."""


class _Keys(BaseModel):
    """The keys beside the settings of `fedcd.learn`."""

    model_config = ConfigDict(strict=True)

    study: str = ""
    out: str = ""
    overwrite: bool = False
    sites: int | str = 0
    masking: Literal["auto", "on", "off"] = "auto"
    checkpoint: str = ""
    patience: float = Field(default=600, gt=0, le=MOST_PATIENCE)


DEFAULTS: dict[str, Any] = {**Settings().run_config(), **dict(_Keys())}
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
    settings: Settings
    sites: int | Mapping[int, str]
    """How many nodes take part, or the site at each node id."""
    out: Path | None
    overwrite: bool
    masking: str
    checkpoint: Checkpoint | None
    patience: float

    @classmethod
    def parse(cls, config: Mapping[str, Any], source: StudySource = None) -> Self:
        """Check a run config. A study that is given as `source` replaces the one that it names."""
        plain = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in config.items()}
        try:
            keys = _Keys.model_validate(plain)
        except ValidationError as error:
            raise InputError("\n  ".join(["Bad run config:", *problems(error, _Keys)])) from None
        study = load_study(source or keys.study or None)
        settings = resolve(Settings.from_run_config(config), study)
        out = Path(keys.out).expanduser().absolute() if keys.out else None
        if out is not None:
            check_folder(out, keys.overwrite, effect=bool(settings.treatment))
        if settings.treatment:
            adjustment(study, settings)  # A wrong graph or covariate is refused before any round.
        prepare_for_flower(settings)
        sites: int | Mapping[int, str]
        if isinstance(keys.sites, str):
            sites = {
                n: name for name, n in load_toml(RosterFile, Path(keys.sites), 1).nodes.items()
            }
        else:
            sites = keys.sites
        checkpoint = (
            Checkpoint(Path(keys.checkpoint).expanduser().absolute(), study, settings)
            if keys.checkpoint
            else None
        )
        return cls(
            study, settings, sites, out, keys.overwrite, keys.masking, checkpoint, keys.patience
        )

    def masks(self, sites: int, simulated: bool) -> bool:
        """Whether a run at this many sites uses secure aggregation."""
        if self.masking == "on" and sites < LEAST_MASKED_SITES:
            raise InputError(
                f"Secure aggregation needs {LEAST_MASKED_SITES} sites or more, and there are "
                f'{sites}. Set masking = "off".'
            )
        # Simulated sites have nothing to hide, but only under masks can they share noise.
        useful = not simulated or self.settings.epsilon is not None
        automatic = self.masking == "auto" and useful and sites >= LEAST_MASKED_SITES
        return automatic or self.masking == "on"


def prepare_for_flower(settings: Settings) -> None:
    """Refuse a strategy that Flower cannot carry, and compile once what every worker needs."""
    chosen = method(settings.strategy)
    if chosen.local_only:
        raise InputError(
            f"The strategy {settings.strategy} needs more rounds than a deployment can afford, "
            "so it runs only on the local engine. Use that, or the strategy fed-lim."
        )
    load_kernels(chosen)
