"""Wording that the readers share."""

from collections.abc import Sequence

from fedcd.study.text import listing


def places(unit: str, numbers: Sequence[object]) -> str:
    """`line 3`, or `lines 3, 5, 8`."""
    return f"{unit}{'s' if len(numbers) > 1 else ''} {listing(numbers)}"


def named_columns(names: Sequence[str]) -> str:
    """`column 'age'`, or `columns 'age', 'sex'`."""
    return places("column", list(map(repr, names)))


def setting(*choices: str) -> str:
    """The advice to give one of these settings, to be used inside a sentence."""
    quoted = " or ".join(f"`{choice}`" for choice in choices)
    return f"set {quoted} under [file] in the study file"


NAME_THE_ENCODING = setting('encoding = "NAME"')
