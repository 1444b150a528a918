"""What the results of all jobs have in common: notices, and a JSON file with a version."""

import json
import os
from typing import Any, ClassVar, Self

from pydantic import Field, computed_field

from fedcd.model.sections import Section, SiteSize
from fedcd.model.upgrades import upgrade_notices
from fedcd.study.errors import InputError
from fedcd.study.flow import FlowStep
from fedcd.study.notices import Notice
from fedcd.study.paths import user_path
from fedcd.study.text import name_key

_NAMING = ("treatment", "outcome", "time", "variable", "name", "by", "adjust", "auxiliary")
"""The keys of a result whose text is the name of a variable."""


class StoredResult(Section):
    file_name: ClassVar[str]

    format_version: int = 1
    settings: dict[str, Any]
    """As the run had them. A setting that a later release added is absent, and not its default."""
    study: dict[str, Any] = Field(default_factory=dict)
    versions: dict[str, str]
    total_seconds: float | None = None
    """The whole run, from reading the files to the result."""
    notice_details: tuple[Notice, ...] = ()
    flow: tuple[FlowStep, ...] = ()
    """Who was left out, and why. It is empty under differential privacy."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notices(self) -> tuple[str, ...]:
        """The text of each notice, with the warnings first."""
        return tuple(map(str, self.notice_details))

    def summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary()}>"

    def __str__(self) -> str:
        return self.summary()

    def with_notices(self, *notices: Notice) -> Self:
        return self.model_copy(update={"notice_details": (*self.notice_details, *notices)})

    def with_flow_from(self, start: tuple[FlowStep, ...]) -> Self:
        """With the steps that lead from the rows read to the eligible patients, if there are
        any."""
        return self.model_copy(update={"flow": (*start, *self.flow[1:]) if start else self.flow})

    def with_settings(self, **settings: Any) -> Self:
        return self.model_copy(update={"settings": {**self.settings, **settings}})

    def with_total_seconds(self, seconds: float) -> Self:
        return self.model_copy(update={"total_seconds": seconds})

    def to_dict(self) -> dict[str, Any]:
        """The content of the JSON file."""
        return self.model_dump(mode="json", by_alias=True)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the JSON file, the report and the other files into the folder `out`."""
        # This import points up the layout, so it waits until a user asks for a report.
        from fedcd.report.saving import save

        save(self, user_path(out), overwrite)

    @classmethod
    def upgrade(cls, content: dict[str, Any]) -> dict[str, Any]:
        """The content of a file from any release, with what this release adds filled in."""
        return upgrade_notices(content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a result's folder, or the JSON file in it."""
        file = user_path(path)
        file = file / cls.file_name if file.is_dir() else file
        known = cls.model_fields["format_version"].default
        try:
            content = json.loads(file.read_bytes())
            if (version := content["format_version"]) == known:
                return cls.model_validate(cls.upgrade(content))
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{file} is not a result. Name a folder that fedcd wrote.") from None
        raise InputError(
            f"{file} has format_version {version!r}, and this fedcd reads {known}. Upgrade fedcd."
        )

    @classmethod
    def of(cls, source: "Self | str | os.PathLike[str]") -> Self:
        """The result itself, or the one that was saved at this path."""
        return cls.load(source) if isinstance(source, str | os.PathLike) else source


class AnalysisResult(StoredResult):
    """The result of `describe`, `regress` or `effect`."""

    sites: list[SiteSize]
    patients: int
    labels: dict[str, str] = Field(default_factory=dict)
    """By the name of each variable that the study file gives a label."""

    def labelled(self) -> Self:
        """The same with each variable's label in place of its name, as a report shows it."""
        labels = {name_key(name): label for name, label in self.labels.items()}

        def relabel(value: Any, key: str = "") -> Any:
            if isinstance(value, Section):
                return value.model_copy(update={k: relabel(item, k) for k, item in value})
            if isinstance(value, list):
                return [relabel(item, key) for item in value]
            return (
                labels.get(name_key(value), value)
                if isinstance(value, str) and key in _NAMING
                else value
            )

        relabelled: Self = relabel(self)
        return relabelled
