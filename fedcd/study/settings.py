"""The settings of a run.

Each is declared here once. Its flag, its run-config key and its Python argument are made from
that declaration, and its description is the help text of all three.
"""

import csv
import io
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from inspect import Parameter
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fedcd.study.errors import InputError
from fedcd.study.limits import DEFAULT_DELTA, LEAST_EPSILON, MOST_DELTA, MOST_EPSILON
from fedcd.study.text import name_key, suggestion
from fedcd.study.toml_files import problems

UNSET = -1
"""Stands for None in a run config, which has no such value."""
PAPER_SETTINGS = {"strategy": "fed-hc-aipw", "mixture": "LS"}
"""The choices of Zanga et al. (2025). A run config declares them whatever its job, so no run says
that it ignored them."""


def choose(setting: str, value: str, choices: Collection[str]) -> str:
    """The choice that `value` names, in any letter case."""
    for choice in choices:
        if name_key(choice) == name_key(value):
            return choice
    raise InputError(
        f"Unknown {setting} {value!r}.{suggestion(value, choices)} "
        f"Choose from: {', '.join(choices)}."
    )


def flag_name(setting: str) -> str:
    """A setting as the command line and a run config spell it."""
    return setting.replace("_", "-")


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default=default, description=description, **limits)


class Declared(BaseModel):
    """A group of settings, from which flags, run-config keys and Python arguments follow."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Settings from the values that are not None."""
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            raise InputError("\n  ".join(["Bad settings:", *problems(error, cls)])) from None

    @classmethod
    def from_run_config(cls, config: Mapping[str, object]) -> Self:
        values = {name: config.get(flag_name(name)) for name in cls.model_fields}
        optional = {name for name, field in cls.model_fields.items() if field.default is None}
        return cls.checked(
            **{k: v for k, v in values.items() if not (k in optional and v == UNSET)}
        )

    @classmethod
    def default_run_config(cls) -> dict[str, Any]:
        return cls.model_construct().run_config()

    def run_config(self) -> dict[str, Any]:
        return {flag_name(key): UNSET if value is None else value for key, value in self}


def keyword_parameters(
    models: Collection[type[Declared]], leave_out: Collection[str] = ()
) -> list[tuple[Parameter, str]]:
    """The models' settings as keyword parameters of a function, each with its description."""
    fields = ChainMap(*(model.model_fields for model in models))
    names = dict.fromkeys(name for model in models for name in model.model_fields)
    return [
        (
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=fields[name].default,
                annotation=fields[name].annotation,
            ),
            fields[name].description or "",
        )
        for name in names
        if name not in leave_out
    ]


class LearningSettings(Declared):
    """The settings that `learn` takes. A `Method` lists those of them that it has a use for."""

    strategy: str = _setting(
        "",
        "fed-em, fed-hc-aipw, fed-hc-ipw, fed-hc-pw, lim, fed-lim or fed-dp. By default fed-em, or "
        "fed-hc-aipw if a mixture is named or a score that only the hill climbs have.",
    )
    score: str = _setting(
        "", "For a hill climb, bic, aic, aicc, bicc or hqc. Each strategy has its own default."
    )
    mixture: str = _setting("", "How a hill climb combines the sites: LS (default), GS, GW or LW.")
    site_effects: str = _setting(
        "",
        "With on, any variable may have its own intercept at each site. By default it is off for "
        "the hill climbs, and on for fed-em, fed-lim and fed-dp.",
    )
    seed: int = _setting(0, "Seeds the resamples, the folds and every other draw.", ge=0, lt=2**63)
    max_parents: int | None = _setting(None, "The most parents that a variable may have.", ge=0)
    alpha: float = _setting(
        0.01, "The level of the tests that find the causes of missingness.", gt=0, lt=1
    )
    max_conditioning: int = _setting(3, "The most variables that those tests condition on.", ge=0)
    lim_l1: float = _setting(0.1, "The weight of the L1 term in Phase I of LiM.", ge=0)
    lim_threshold: float = _setting(0.1, "Phase I of LiM drops smaller coefficients.", ge=0)
    lim_tolerance: float = _setting(1e-8, "How far from acyclic Phase I of LiM may stop.", gt=0)
    lim_phases: int = _setting(2, "With 1, LiM stops after Phase I.", ge=1, le=2)
    epsilon: float | None = _setting(
        None,
        "The privacy loss that a run of fed-dp may have. Less gives more privacy, and more noise.",
        ge=LEAST_EPSILON,
        le=MOST_EPSILON,
    )
    delta: float = _setting(
        DEFAULT_DELTA, "The slack in that guarantee. Keep it far below 1/rows.", gt=0, le=MOST_DELTA
    )
    bootstrap: int = _setting(
        0, "The number of resamples behind each edge's strength.", ge=0, le=1_000
    )

    @field_validator("site_effects", mode="before")
    @classmethod
    def _on_or_off(cls, value: object) -> object:
        return ("on" if value else "off") if isinstance(value, bool) else value


GRID_SETTINGS = {"strategy": "grid_strategies", "score": "grid_scores", "mixture": "grid_mixtures"}
"""`validate` takes several values of these three, and keeps them under the second name."""


class Settings(LearningSettings):
    """The settings of learning, and of the validation that may follow it."""

    validation: bool = _setting(False, "Cross-validate the graph, as `fedcd validate` does.")
    folds: int = _setting(10, "The folds of the cross-validation.", ge=2, le=100)
    target: str = _setting("", "The variable to predict. Without one there is no AUC.")
    leave_site_out: bool = _setting(False, "Also predict each site from the others alone.")
    grid_strategies: str = _setting("", "The strategies to compare, with commas between them.")
    grid_scores: str = _setting("", "The scores to compare. By default, all.")
    grid_mixtures: str = _setting("", "The mixtures to compare. By default, all four.")

    @field_validator("grid_strategies", "grid_scores", "grid_mixtures", mode="before")
    @classmethod
    def _with_commas(cls, names: object) -> object:
        return ",".join(map(str, names)) if isinstance(names, list | tuple) else names

    @model_validator(mode="after")
    def _check(self) -> Self:
        grid = self.grid_strategies or self.grid_scores or self.grid_mixtures
        if (self.target or grid or self.leave_site_out) and not self.validation:
            raise ValueError("a target, a grid or leave-site-out needs validation = true.")
        return self


NONE = "none"
"""Stands for no column, where a setting could also name one."""
Estimand = Literal["all", "treated", "overlap"]


def names_in(setting: str) -> list[str]:
    """The names in a list with commas. One that holds a comma is in double quotes, as in CSV."""
    (names,) = csv.reader([" ".join(setting.splitlines())], skipinitialspace=True)
    return [name.strip() for name in names if name.strip()]


def _as_csv_line(names: object) -> object:
    if isinstance(names, str) or not isinstance(names, Iterable):
        return str(names)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


class OutcomeSettings(Declared):
    """What `effect` and `regress` share: the outcome, and the imputation of missing values."""

    outcome: str = _setting("", "A measurement, a yes or no, or with `time` the event.")
    event: str = _setting("", "The outcome's level whose risk is wanted, if it is not obvious.")
    ordered: bool = _setting(False, "The outcome's levels are in order, as the study lists them.")
    time: str = _setting("", "The follow-up time. The outcome is then the event's indicator.")
    censored: str = _setting(
        "", "The outcome's level that means censored. Any other but the event then competes."
    )
    competing: str = _setting("", f"The column of a competing event, or {NONE}.")
    auxiliary: str = _setting(
        "", f"Columns that help to predict missing values, or {NONE}. By default, any that do."
    )
    imputations: int | None = _setting(
        None, "How many times missing values are drawn. By default, 5 to 20.", ge=2, le=100
    )
    seed: int = _setting(0, "Seeds every draw.", ge=0, lt=2**63)

    _as_text = field_validator("event", "censored", "auxiliary", mode="before")(_as_csv_line)

    @model_validator(mode="after")
    def _check_outcome(self) -> Self:
        if (self.censored or self.competing) and not self.time:
            raise ValueError("--censored and --competing go with --time.")
        if self.ordered and (self.event or self.time):
            raise ValueError("--ordered goes with neither --event nor --time.")
        return self


class EffectSettings(OutcomeSettings):
    """The settings that `effect` takes. A run that names a treatment learns no graph."""

    treatment: str = _setting("", "The variable whose effect is wanted.")
    adjust: str = _setting("", "The confounders, with commas between them.")
    graph: str = _setting("", "A learned result, from which to take the confounders.")
    randomised: bool = _setting(False, "The treatment was randomised within each site.")
    treated: str = _setting("", "The treated arm's level. Needless for 0/1, no/yes and the like.")
    control: str = _setting("", "The control arm's level.")
    estimand: str = _setting("all", "Whose average effect is wanted: all, treated or overlap.")
    by: str = _setting("", "The variables whose levels are subgroups, with commas between them.")
    horizon: float | None = _setting(None, "The time by which the risks are taken.", gt=0)
    knots: int | None = _setting(
        None,
        "Of each measurement's spline: 3 to 5, or 0 for a line. By default, as the rows allow.",
    )

    _as_texts = field_validator("adjust", "by", "treated", "control", mode="before")(_as_csv_line)

    @field_validator("estimand")
    @classmethod
    def _known_estimand(cls, name: str) -> str:
        return choose("estimand", name, get_args(Estimand))

    @model_validator(mode="after")
    def _check_effect(self) -> Self:
        if not self.treatment or not self.outcome:
            raise ValueError("an effect needs a treatment and an outcome.")
        if self.graph and (self.adjust or self.randomised):
            raise ValueError("--graph goes with neither --adjust nor --randomised. Choose one.")
        if self.horizon is not None and not self.time:
            raise ValueError("--horizon goes with --time, which names the follow-up time.")
        if self.knots not in (None, 0, 3, 4, 5):
            raise ValueError("--knots is 3, 4 or 5, or 0 for straight lines.")
        return self


class RegressSettings(OutcomeSettings):
    """The settings that `regress` takes."""

    terms: str = _setting("", "The variables of the model or the table, with commas between them.")

    _as_texts = field_validator("terms", mode="before")(_as_csv_line)

    @model_validator(mode="after")
    def _check_regression(self) -> Self:
        if not self.outcome or not self.terms:
            raise ValueError("a regression needs an outcome and terms.")
        return self


class DescribeSettings(Declared):
    """The settings that `describe` takes."""

    by: str = _setting("", "The variable whose levels are the table's groups.")
    terms: str = _setting(
        "", "The variables of the table, with commas between them. By default, all."
    )

    _as_texts = field_validator("by", "terms", mode="before")(_as_csv_line)


class LocalOptions(Declared):
    """How to run any job on files that are all on this machine."""

    engine: str = _setting("local", "local, or ray for a Flower simulation.")
    policy: Path | None = _setting(None, "A site file whose policy every site applies.")
    site_variable: str | None = _setting(
        None, "Add the site as a variable of this name.", strict=True
    )
    site_column: str | None = _setting(None, "Split one table into sites by this column.")
    blank_site: str | None = _setting(None, "The site of the rows in which that column is empty.")
    out: Path | None = _setting(None, "The folder for the result.")
    overwrite: bool = _setting(False, "Replace an earlier result in that folder.")


JOB_SETTINGS: tuple[type[Declared], ...] = (
    Settings,
    EffectSettings,
    RegressSettings,
    DescribeSettings,
)
"""`submit` and `rehearse` have a flag for every setting of these."""
