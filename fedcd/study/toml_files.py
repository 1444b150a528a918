"""Read TOML files into models, with findings in sentences for the person who wrote them."""

import logging
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from fedcd.study.decoding import decode
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice
from fedcd.study.paths import user_path
from fedcd.study.text import suggestion

M = TypeVar("M", bound=BaseModel)

_LOG = logging.getLogger("fedcd")

_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){30}""")
"""The parser's memory grows with the square of the number of parts in a dotted key."""

_PLAIN_WORDING = {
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
            what = _PLAIN_WORDING.get(finding["type"], finding["msg"].removeprefix("Value error, "))
        lines += [f"{where}: {line}" if where else line for line in what.splitlines()]
    return lines


def validated(model: type[M], content: Mapping[str, Any], origin: str, version: int) -> M:
    """`content` as a model. A missing `format_version` means the first."""
    if (stated := content.get("format_version", 1)) not in range(1, version + 1):
        raise InputError(
            f"{origin} has format_version {stated!r}, and this fedcd reads up to {version}. "
            "Correct it, or upgrade fedcd."
        )
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise InputError("\n  ".join([f"{origin}:", *problems(error, model)])) from None


def load_toml(model: type[M], path: Path, version: int) -> M:
    return validated(model, read_toml(path), str(path), version)


def read_toml(path: Path, notify: Callable[[Notice], None] = _LOG.warning) -> dict[str, Any]:
    """Parse a TOML file. `notify` is told if it is not UTF-8, as a Windows editor may save it."""
    try:
        decoded = decode(user_path(path).read_bytes())
        if not decoded.whole:
            raise InputError(
                f"{path} is not text in an encoding that fedcd knows. Save it as UTF-8."
            )
        for notice in decoded.notices(path.name, "save it as UTF-8"):
            notify(notice)
        if _LONG_KEY.search(decoded.text):
            raise RecursionError
        return tomllib.loads(decoded.text.replace("\r\n", "\n").replace("\r", "\n"))
    except RecursionError:
        raise InputError(
            f"{path} nests its keys or lists far deeper than any file of fedcd. Check that it is "
            "the right file."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text and names with spaces need straight quotes."
        ) from None
