"""The settings of a run. Flags, run-config keys and arguments of `learn` share these names."""

from collections.abc import Collection, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fedcd.core.errors import InputError
from fedcd.core.text import name_key, suggestion
from fedcd.core.validation import problems

UNSET = -1
"""Stands for None in a run config, which has no such value."""


def choose(setting: str, value: str, choices: Collection[str]) -> str:
    """The choice that `value` names, in any letter case."""
    for choice in choices:
        if name_key(choice) == name_key(value):
            return choice
    raise InputError(
        f"Unknown {setting} {value!r}.{suggestion(value, choices)} "
        f"Choose from: {', '.join(choices)}."
    )


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    strategy: str = "fed-hc-aipw"
    score: str = ""
    """Empty for the strategy's own default."""
    mixture: str = "LS"
    seed: int = Field(default=0, ge=0, lt=2**63)
    max_parents: int | None = Field(default=None, ge=0)
    alpha: float = Field(default=0.01, gt=0, lt=1)
    max_conditioning: int = Field(default=3, ge=0)
    lim_l1: float = Field(default=0.1, ge=0, allow_inf_nan=False)
    lim_threshold: float = Field(default=0.1, ge=0, allow_inf_nan=False)
    lim_tolerance: float = Field(default=1e-8, gt=0, allow_inf_nan=False)
    lim_phases: int = Field(default=2, ge=1, le=2)
    bootstrap: int = Field(default=0, ge=0, le=1_000)
    validation: bool = False
    folds: int = Field(default=10, ge=2, le=100)
    target: str = ""
    grid_strategies: str = ""
    """Names with commas between, as are the next two. Empty for the grid of the paper."""
    grid_scores: str = ""
    grid_mixtures: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        grid = self.grid_strategies or self.grid_scores or self.grid_mixtures
        if (self.target or grid) and not self.validation:
            raise ValueError("a target or a grid needs validation = true.")
        return self

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Settings from the values that are not None."""
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            raise InputError("\n  ".join(["Bad settings:", *problems(error, cls)])) from None

    @classmethod
    def from_run_config(cls, config: Mapping[str, object]) -> Self:
        values = {name: config.get(name.replace("_", "-")) for name in cls.model_fields}
        optional = {name for name, field in cls.model_fields.items() if field.default is None}
        return cls.checked(
            **{k: v for k, v in values.items() if not (k in optional and v == UNSET)}
        )

    def run_config(self) -> dict[str, Any]:
        return {key.replace("_", "-"): UNSET if value is None else value for key, value in self}
