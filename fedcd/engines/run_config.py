"""The run config that the ServerApp reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedcd.core.errors import InputError
from fedcd.core.native import load_kernels
from fedcd.core.settings import Settings
from fedcd.core.study import Study, load_study
from fedcd.plans.registry import method, resolve
from fedcd.report.folder import check_folder

_OWN_KEYS = {
    "study": "",
    "out": "",
    "overwrite": False,
    "sites": 0,
    "masking": "auto",
    "checkpoint": "",
    "patience": 600,
}
DEFAULTS: dict[str, Any] = {**Settings().run_config(), **_OWN_KEYS}
"""Every key, with its default. pyproject.toml declares the same."""


@dataclass(frozen=True)
class RunConfig:
    study: Study
    settings: Settings
    sites: int
    out: Path | None
    overwrite: bool

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        values = {**DEFAULTS, **config}
        for key, default in _OWN_KEYS.items():
            if type(values[key]) is not type(default):
                raise InputError(
                    f"`{key}` in the run config must be of type {type(default).__name__}."
                )
        study = load_study(values["study"] or None)
        out = Path(values["out"]).absolute() if values["out"] else None
        if out is not None:
            check_folder(out, values["overwrite"])
        settings = resolve(Settings.from_run_config(values), study)
        prepare_for_flower(settings)
        return cls(study, settings, values["sites"], out, values["overwrite"])


def prepare_for_flower(settings: Settings) -> None:
    """Refuse a strategy that Flower cannot carry, and compile once what every worker needs."""
    chosen = method(settings.strategy)
    if chosen.local_only:
        raise InputError(
            f"The strategy {settings.strategy} needs thousands of rounds, so it runs only on the "
            "local engine. Use that, or the strategy fed-lim."
        )
    load_kernels(chosen.modules)
