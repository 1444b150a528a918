"""Turn pydantic's findings into sentences for the person who wrote the file."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fedcd.core.text import suggestion

_SHAPES = {
    "tuple_type": "must be a list in square brackets",
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "string_type": "must be text in quotes",
    "missing": "is missing",
}


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _keys_at(model: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    for step in place:
        if step in model.model_fields:
            model = next(_models(model.model_fields[str(step)].annotation), model)
    return list(model.model_fields)


def problems(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """One line for each finding, led by its place. A mistyped key gets a suggestion."""
    lines = []
    for finding in error.errors():
        place = finding["loc"]
        where = "".join(f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in place).lstrip(".")
        if finding["type"] == "extra_forbidden":
            keys = _keys_at(model, place[:-1])
            hint = suggestion(str(place[-1]), keys) or f" The keys are: {', '.join(keys)}."
            what = f"unknown key.{hint}"
        else:
            what = _SHAPES.get(finding["type"], finding["msg"].removeprefix("Value error, "))
        lines += [f"{where}: {line}" if where else line for line in what.splitlines()]
    return lines
