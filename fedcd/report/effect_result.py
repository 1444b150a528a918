"""A finished estimate of an effect, as users see it and as it is saved."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from fedcd.model.effects import EFFECT_FILE, EFFECT_FORMAT, Effect, EffectRecord
from fedcd.model.record import read_stored
from fedcd.report.effect_page import MEASURES, effect_page, figure, outcome_words
from fedcd.report.folder import csv_bytes, spreadsheet_text, write_folder
from fedcd.report.wording import p_value
from fedcd.study.text import counted


class EffectResult(EffectRecord):
    """The content of effect.json, as attributes. `result["risk_ratio"]` gives one measure."""

    def __getitem__(self, measure: str) -> Effect:
        return {str(effect.measure): effect for effect in self.effects}[measure]

    def __repr__(self) -> str:
        return f"<EffectResult: {self.summary()}>"

    def __str__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The question, the estimates and what they rest on, in a few lines."""
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield (
            f"{self.treatment} = {self.treated.level} against {self.control.level}, on "
            f"{outcome_words(self)} (95% intervals)"
        )
        for name, arm in (("treated", self.treated), ("control", self.control)):
            yield f"  {name:18}{figure(self, arm.outcome)}"
        for effect in self.effects:
            text = f"{figure(self, effect)}, p {p_value(effect.p_value)}"
            yield f"  {MEASURES[effect.measure].lower():18}{text}"
        others = (
            f"{k} {figure(self, own, False)}" for k, own in list(self.estimators.items())[:-1]
        )
        yield f"The difference is doubly robust. Beside it: {', '.join(others)}"
        from_graph = bool(self.settings.get("graph"))
        names = [own.name + f" ({own.reason})" * from_graph for own in self.adjust]
        names = ["the site"] * (len(self.sites) > 1) + names
        yield f"Adjusted for: {', '.join(names) or 'nothing'}"
        yield (
            f"From {counted(self.patients, 'patient')} at {counted(len(self.sites), 'site')}, in "
            f"{counted(self.rounds, 'round')}"
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of effect.json."""
        return {"format_version": self.format_version, **self.model_dump(mode="json")}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write effect.json, effects.csv, baseline.csv and report.html into the folder `out`."""
        columns = ("measure", "estimate", "low", "high", "p_value")
        baseline = (
            (
                spreadsheet_text(b.variable),
                spreadsheet_text(b.level or ""),
                *b.means,
                *b.deviations,
                b.before,
                b.after,
            )
            for b in self.baseline
        )
        by_arm = (f"{figure}_{arm}" for figure in ("mean", "sd") for arm in ("control", "treated"))
        files = {
            "effects.csv": csv_bytes(
                columns, ([getattr(e, c) for c in columns] for e in self.effects)
            ),
            "baseline.csv": csv_bytes(
                ("variable", "level", *by_arm, "smd_before", "smd_after"), baseline
            ),
            "report.html": effect_page(self),
            EFFECT_FILE: self.to_json().encode(),
        }
        write_folder(Path(out).expanduser(), files, overwrite, effect=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read the folder of an effect, or its effect.json."""
        return read_stored(cls, path, EFFECT_FILE, EFFECT_FORMAT)


def effect_result(record: EffectRecord, engine: str, masked: bool = False) -> EffectResult:
    settings = {**record.settings, "engine": engine, "masked": masked}
    return EffectResult.model_validate({**dict(record), "settings": settings})
